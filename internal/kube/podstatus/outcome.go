package podstatus

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// ReasonDeleted is the DisruptionReason of a pod that was deleted while its program ran.
const ReasonDeleted = "deleted"

// Outcome is how a pod ended, or is ending. It is comparable, and the zero value describes a running pod.
type Outcome struct {
	// HasEnded is true once the main container has exited and will not restart, or the pod is terminal or gone.
	HasEnded bool
	// DisruptionReason is set if the cluster or a deletion ended the pod before its program did.
	DisruptionReason string
	// IsForced is true if the deletion had no grace period.
	IsForced bool
	// IsTerminatedByController is true if one of Regatta's controllers stopped the pod before its program ended.
	IsTerminatedByController bool
}

// IsInterrupted reports whether something other than the pod's own program ended it.
func (o Outcome) IsInterrupted() bool { return o.DisruptionReason != "" || o.IsTerminatedByController }

// GetContainerStatus returns the status of a pod's container or init container, or the zero status.
func GetContainerStatus(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == name }); i >= 0 {
			return statuses[i]
		}
	}
	return corev1.ContainerStatus{}
}

// IsFinalExit reports whether a container has exited and will not restart.
func IsFinalExit(pod *corev1.Pod, status corev1.ContainerStatus) bool {
	exit := status.State.Terminated
	if exit == nil {
		return false
	}
	isCompleted := pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure && exit.ExitCode == 0
	return IsTerminal(pod) || pod.Spec.RestartPolicy == corev1.RestartPolicyNever || isCompleted
}

// ObserveOutcome returns what one version of a pod shows. Classify combines it with the earlier versions.
func ObserveOutcome(pod *corev1.Pod, mainContainer string) Outcome {
	outcome := Outcome{
		HasEnded:         IsTerminal(pod) || IsFinalExit(pod, GetContainerStatus(pod, mainContainer)),
		DisruptionReason: GetDisruptionTargetReason(pod), IsTerminatedByController: IsTerminatedByController(pod),
	}
	// The API server gives no grace period to a pod that is deleted after it has ended.
	hasGracePeriod := ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
	wasRunning := !outcome.HasEnded || hasGracePeriod
	if outcome.DisruptionReason == "" && pod.DeletionTimestamp != nil && wasRunning {
		outcome.DisruptionReason, outcome.IsForced = ReasonDeleted, !hasGracePeriod
	}
	return outcome
}

// Classify returns the outcome of a pod, given its previous outcome and its current version. The first cause wins, because
// the last version of a pod does not show whether it ended and was then deleted, or the reverse.
func Classify(previous, current Outcome, isGone bool) Outcome {
	if previous.HasEnded {
		return previous
	}
	if previous.DisruptionReason != "" {
		current.DisruptionReason, current.IsForced = previous.DisruptionReason, previous.IsForced
	}
	if isGone && !current.HasEnded && current.DisruptionReason == "" {
		current.DisruptionReason, current.IsForced = ReasonDeleted, true
	}
	current.HasEnded = current.HasEnded || isGone
	return current
}
