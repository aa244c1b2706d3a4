package podstatus

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// Failures describes the failures of a pod's own program.
type Failures struct {
	Count int32
	// Latest is nil if there are none. It prefers the main container, and has no LastLines.
	Latest *v1beta1.Failure
	// IsCurrent is true if Latest belongs to the container's current state, and false if the container has restarted or will.
	IsCurrent bool
}

// GetFailures counts the failures of a pod. If isInterrupted is true, its current exit is not one of them.
func GetFailures(pod *corev1.Pod, mainContainer string, isInterrupted bool) Failures {
	failures := Failures{IsCurrent: !isInterrupted && pod.Status.Phase == corev1.PodFailed}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if IsSidecar(pod, status.Name) {
			continue
		}
		failures.Count += status.RestartCount
		exit, isMain := status.LastTerminationState.Terminated, status.Name == mainContainer
		if exit != nil && status.State.Waiting != nil {
			failures.Count++ // RestartCount does not include the pending restart.
		}
		isOwnExit := !isInterrupted && (isMain || !IsTerminatedByController(pod))
		if current := status.State.Terminated; current != nil && current.ExitCode != 0 && isOwnExit {
			exit, failures.IsCurrent = current, true
		}
		if exit != nil && (failures.Latest == nil || isMain) {
			failures.Latest = &v1beta1.Failure{
				Pod: pod.Name, Container: status.Name, ExitCode: exit.ExitCode, Reason: exit.Reason, Message: TruncateMessage(exit.Message),
			}
		}
	}
	if failures.IsCurrent {
		failures.Count++
		failures.Latest = cmp.Or(failures.Latest, &v1beta1.Failure{Pod: pod.Name})
		if pod.Status.Reason != "" && !IsTerminatedByController(pod) {
			failures.Latest.Reason, failures.Latest.Message = pod.Status.Reason, TruncateMessage(pod.Status.Message)
		}
	}
	return failures
}

// GetLatestFailure returns the latest failure that one version of a pod shows, or nil.
func GetLatestFailure(pod *corev1.Pod) *v1beta1.Failure { return GetFailures(pod, "", false).Latest }
