package podstatus

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// terminationDeadlineSeconds is the activeDeadlineSeconds that stops a pod gracefully and keeps its log.
const terminationDeadlineSeconds = 1

// annotationTerminationReason marks a pod that a controller has terminated, since a user may set the same deadline.
const annotationTerminationReason = "regatta.run/halted"

const (
	reasonNotNeeded = "NotNeeded"
	reasonCrashLoop = "CrashLoop"
)

// TerminateByDeadline stops a pod whose work is no longer needed. Unlike a deletion, it keeps the pod's log.
func TerminateByDeadline(ctx context.Context, c client.Writer, key client.ObjectKey, uid types.UID) error {
	return terminateWithReason(ctx, c, key, uid, reasonNotNeeded)
}

// TerminateCrashLoop stops a pod that has failed and whose container would otherwise keep restarting.
func TerminateCrashLoop(ctx context.Context, c client.Writer, key client.ObjectKey, uid types.UID) error {
	return terminateWithReason(ctx, c, key, uid, reasonCrashLoop)
}

func terminateWithReason(ctx context.Context, c client.Writer, key client.ObjectKey, uid types.UID, reason string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}},"spec":{"activeDeadlineSeconds":%d}}`,
		uid, annotationTerminationReason, reason, terminationDeadlineSeconds)
	return c.Patch(ctx, &corev1.Pod{Namespace: key.Namespace, Name: key.Name}, client.RawPatch(types.MergePatchType, patch))
}

// IsTerminatedByController reports whether a controller has set the termination deadline of a pod.
func IsTerminatedByController(pod *corev1.Pod) bool {
	if ptr.Deref(pod.Spec.ActiveDeadlineSeconds, 0) != terminationDeadlineSeconds {
		return false
	}
	// The first release set only the deadline. A generation above 1 shows that the spec was changed after the pod's creation.
	return pod.Annotations[annotationTerminationReason] != "" || pod.Generation > 1
}

// maxInterruptedRun is the longest that a container runs between a restart and the termination that the restart causes.
const maxInterruptedRun = 5 * time.Second

// IsTerminatedInCrashLoop reports whether a pod was stopped because it had failed. Its last run may have been interrupted.
func IsTerminatedInCrashLoop(pod *corev1.Pod) bool {
	if !IsTerminatedByController(pod) {
		return false
	}
	if reason := pod.Annotations[annotationTerminationReason]; reason != "" {
		return reason == reasonCrashLoop
	}
	for _, status := range pod.Status.ContainerStatuses { // The first release recorded no reason.
		previous, last := status.LastTerminationState.Terminated, status.State.Terminated
		isLastRunInterrupted := last == nil || last.FinishedAt.Sub(last.StartedAt.Time) <= maxInterruptedRun
		if previous != nil && previous.ExitCode != 0 && isLastRunInterrupted {
			return true
		}
	}
	return false
}
