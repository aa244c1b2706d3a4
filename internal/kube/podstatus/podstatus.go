// Package podstatus interprets the status of pods and Jobs: why a pod is pending, how it ended and how it failed.
// It also terminates a pod without losing its log.
package podstatus

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// IsTerminal reports whether the phase of a pod is Succeeded or Failed.
func IsTerminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// GetDisruptionTargetReason returns why the cluster is evicting or preempting a pod, or "".
func GetDisruptionTargetReason(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue {
			return cmp.Or(c.Reason, string(c.Type))
		}
	}
	return ""
}

// GetPendingReason returns why a pod cannot be scheduled or started. Both results are "" for a pod that is starting normally.
func GetPendingReason(pod *corev1.Pod) (reason, message string) {
	if pod.Status.Phase != corev1.PodPending {
		return "", ""
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Reason, TruncateMessage(cmp.Or(c.Message, c.Reason))
		}
	}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := s.State.Waiting; w != nil && w.Message != "" {
			return w.Reason, TruncateMessage(w.Message)
		}
	}
	return "", ""
}

// IsSidecar reports whether a container is an init container that runs beside the others.
func IsSidecar(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
	})
}

// IsStartFailure reports whether a failure came before the program ran: the shell's 126 and 127, the
// runtime's StartError, or a rejection by the API server or the node.
func IsStartFailure(exitCode int32, reason string) bool {
	isShellError := exitCode == 126 || exitCode == 127
	isRejected := exitCode == 0 && reason != "DeadlineExceeded"
	return isShellError || isRejected || reason == "StartError"
}

// TruncateMessage limits a message to a length that suits a status.
func TruncateMessage(message string) string { return fmt.Sprintf("%.1000s", message) }

// GetJobFinishedCondition returns the Complete or Failed condition of a Job, or the zero condition.
func GetJobFinishedCondition(job *batchv1.Job) batchv1.JobCondition {
	for _, c := range job.Status.Conditions {
		isTerminal := c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed
		if isTerminal && c.Status == corev1.ConditionTrue {
			return c
		}
	}
	return batchv1.JobCondition{}
}
