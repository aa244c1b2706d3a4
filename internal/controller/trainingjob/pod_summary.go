package trainingjob

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// podSummary is all that the controller keeps of a pod. It is immutable and comparable.
type podSummary struct {
	podstatus.Outcome
	name, roleLabel     string
	uid, ownerUID       types.UID // uid is empty in the placeholder of an expected pod.
	nodeName, subdomain string
	index               int
	attempt, gangSize   int32

	phase         corev1.PodPhase
	pendingReason blockedReason
	failure       podFailure
	// deletionDeadline is the end of the grace period, or zero if the pod is not being deleted.
	deletionDeadline time.Time
	restartCount     int32
	// exitCode is the main container's. It is valid if hasExited is true, which means that the container will not restart.
	exitCode              int32
	hasStarted, hasExited bool
	// hasRunningSidecar is true while another ordinary container runs after the main container has exited.
	hasRunningSidecar bool
	// awaitsRestart is true while a container has failed and has not been started again.
	awaitsRestart bool
	isDeleted     bool
}

// podFailure is a pod's latest failure. The zero value means none.
type podFailure struct {
	v1.ReplicaFailure
	finishedAt time.Time
	// resourceVersion is the pod's when the failure was first observed. It orders the failures within one second.
	resourceVersion string
}

func compareFailures(a, b *podSummary) int {
	versionOrder, _ := resourceversion.CompareResourceVersion(a.failure.resourceVersion, b.failure.resourceVersion)
	return cmp.Or(a.failure.finishedAt.Compare(b.failure.finishedAt), versionOrder, cmp.Compare(a.name, b.name))
}

func (p *podSummary) getKey() trainingpod.ChildKey {
	return trainingpod.ChildKey{GroupVersionKind: podKind, Name: p.name}
}

func (p *podSummary) hasTerminalPhase() bool {
	return p.phase == corev1.PodSucceeded || p.phase == corev1.PodFailed
}

// isActive reports whether a container of the pod may still run, which is possible after HasEnded has become true.
func (p *podSummary) isActive() bool { return !p.isDeleted && !p.hasTerminalPhase() }

func (p *podSummary) isTerminating() bool { return !p.deletionDeadline.IsZero() }

func (p *podSummary) isDisrupted() bool { return p.DisruptionReason != "" }

func (p *podSummary) hasFailure() bool { return p.failure.Pod != "" }

func getControllerUID(object metav1.Object) types.UID {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		return ref.UID
	}
	return ""
}

func summarizePod(pod *corev1.Pod, framework *v1.Framework) *podSummary {
	p := &podSummary{
		name: pod.Name, uid: pod.UID, ownerUID: getControllerUID(pod), roleLabel: pod.Labels[v1.ReplicaTypeLabel],
		nodeName: pod.Spec.NodeName, subdomain: pod.Spec.Subdomain, phase: cmp.Or(pod.Status.Phase, corev1.PodPending),
		attempt: getIntAnnotation(pod, trainingpod.AnnotationAttempt, "0"), gangSize: getIntAnnotation(pod, wellknown.AnnotationGangSize, "1"),
	}
	p.index, _ = strconv.Atoi(pod.Labels[v1.ReplicaIndexLabel])
	p.hasStarted = p.phase != corev1.PodPending
	p.pendingReason.reason, p.pendingReason.message = podstatus.GetPendingReason(pod)
	if pod.DeletionTimestamp != nil {
		p.deletionDeadline = pod.DeletionTimestamp.Time
	}
	mainName := ""
	if main := framework.MainContainer(&pod.Spec); main != nil {
		mainName = main.Name
		p.readContainerStatuses(pod, mainName)
	}
	p.Outcome = podstatus.ObserveOutcome(pod, mainName)
	return p
}

func getIntAnnotation(pod *corev1.Pod, name, defaultText string) int32 {
	value, _ := strconv.ParseInt(cmp.Or(pod.Annotations[name], defaultText), 10, 32)
	return int32(value)
}

func (p *podSummary) readContainerStatuses(pod *corev1.Pod, mainName string) {
	finalPhase, hasRunningContainer := corev1.PodSucceeded, false
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if podstatus.IsSidecar(pod, status.Name) {
			continue
		}
		p.restartCount += status.RestartCount
		exit, isMain, isFinal := status.State.Terminated, status.Name == mainName, podstatus.IsFinalExit(pod, status)
		if !isFinal {
			hasRunningContainer = true
		} else if exit.ExitCode != 0 {
			finalPhase = corev1.PodFailed
		}
		if isFinal && isMain {
			p.hasExited, p.exitCode = true, exit.ExitCode
		}

		isCompleted := exit != nil && exit.ExitCode == 0
		if exit == nil || isCompleted {
			exit = status.LastTerminationState.Terminated
		}
		if exit == nil || exit.ExitCode == 0 {
			continue
		}
		if !isFinal && !isCompleted && status.State.Running == nil {
			p.awaitsRestart = true
		}
		if !p.hasFailure() || isMain {
			p.failure = podFailure{v1.ReplicaFailure{
				Pod: p.name, Container: status.Name, ExitCode: exit.ExitCode, Reason: exit.Reason, Message: podstatus.TruncateMessage(exit.Message),
			}, exit.FinishedAt.Time, pod.ResourceVersion}
		}
	}
	p.hasRunningSidecar = p.hasExited && hasRunningContainer && p.isActive()
	// A kubelet changes the phase a second after the last exit. That is awaited only in Pending, where Kubeflow's SDK reads no log.
	if p.hasExited && !hasRunningContainer && p.phase == corev1.PodRunning {
		p.phase = finalPhase
	}
	isPodLevelFailure := !p.hasFailure() || pod.Status.Reason != ""
	if p.phase == corev1.PodFailed && isPodLevelFailure {
		p.failure.Pod, p.failure.resourceVersion = p.name, pod.ResourceVersion
		p.failure.Reason, p.failure.Message = pod.Status.Reason, podstatus.TruncateMessage(pod.Status.Message)
	}
}

// mergePreviousState returns a copy of p with the facts that only the pod's previous summary shows. previous may be nil.
func (p *podSummary) mergePreviousState(previous *podSummary, isDeleted bool) *podSummary {
	merged := *p
	merged.isDeleted = isDeleted
	if previous == nil || previous.uid != p.uid {
		merged.Outcome = podstatus.Classify(podstatus.Outcome{}, p.Outcome, isDeleted)
		return &merged
	}
	merged.Outcome = podstatus.Classify(previous.Outcome, p.Outcome, isDeleted)
	// The cleanup policy also terminates a pod whose main container has ended, and must observe that it has done so.
	merged.IsTerminatedByController = p.IsTerminatedByController
	if merged.isDisrupted() {
		merged.hasStarted = previous.hasStarted
	}
	if previous.failure.ReplicaFailure == p.failure.ReplicaFailure && previous.failure.finishedAt.Equal(p.failure.finishedAt) {
		merged.failure = previous.failure
	}
	return &merged
}
