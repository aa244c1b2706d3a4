package node

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

const statusCheckpointFile = "status.json"

func isTerminal(status corev1.PodStatus) bool {
	return status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed
}

// newWaitingStatus returns a Pending status in which every container waits for reason, and keeps its restart count.
func newWaitingStatus(pod *corev1.Pod, reason, message string) corev1.PodStatus {
	newStatuses := func(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
		for _, c := range containers {
			statuses = append(statuses, corev1.ContainerStatus{
				Name: c.Name, Image: c.Image, Started: new(false), RestartCount: podstatus.GetContainerStatus(pod, c.Name).RestartCount,
				State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
			})
		}
		return statuses
	}
	initStatuses, mainStatuses := newStatuses(pod.Spec.InitContainers), newStatuses(pod.Spec.Containers)
	return corev1.PodStatus{Phase: corev1.PodPending, InitContainerStatuses: initStatuses, ContainerStatuses: mainStatuses}
}

// newPendingStatus returns the status of a pod that has not started, and that nothing blocks.
func newPendingStatus(pod *corev1.Pod) corev1.PodStatus {
	return newWaitingStatus(pod, "ContainerCreating", "")
}

// newRejectedStatus returns the status of a pod that has failed before any container started.
func newRejectedStatus(pod *corev1.Pod, reason, message string) corev1.PodStatus {
	status := newPendingStatus(pod)
	status.Phase, status.Reason, status.Message = corev1.PodFailed, reason, message
	return status
}

// updatePodStatus writes the node's part of a pod's status, unless that is unchanged or the pod has gone.
func (n *Node) updatePodStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	pods, uid := n.Client.CoreV1().Pods(pod.Namespace), pod.UID
	for pod.UID == uid {
		updated := mergeStatus(pod, *status.DeepCopy())
		if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
			break
		}
		_, err := pods.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) {
			pod, err = pods.Get(ctx, pod.Name, metav1.GetOptions{})
			if err == nil {
				continue
			}
		}
		if err != nil && !apierrors.IsNotFound(err) {
			klog.ErrorS(err, "Failed to update a pod's status", "pod", klog.KObj(updated))
			return err
		}
		break
	}
	return nil
}

// mergeStatus returns a copy of pod with the node's part of its status replaced. It modifies the slices of status.
func mergeStatus(pod *corev1.Pod, status corev1.PodStatus) *corev1.Pod {
	updated := pod.DeepCopy()
	merged := &updated.Status
	keepFinalExits(pod, merged.InitContainerStatuses, status.InitContainerStatuses)
	keepFinalExits(pod, merged.ContainerStatuses, status.ContainerStatuses)
	merged.InitContainerStatuses, merged.ContainerStatuses = status.InitContainerStatuses, status.ContainerStatuses
	merged.Phase, merged.Reason, merged.Message, merged.StartTime = status.Phase, status.Reason, status.Message, status.StartTime
	merged.HostIP, merged.PodIP = podconfig.NodeIP, podconfig.NodeIP

	hasUnreadyContainer := slices.ContainsFunc(merged.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	isReady := merged.Phase == corev1.PodRunning && !hasUnreadyContainer
	setCondition(merged, corev1.PodScheduled, true)
	setCondition(merged, corev1.PodInitialized, merged.Phase != corev1.PodPending)
	setCondition(merged, corev1.ContainersReady, isReady)
	setCondition(merged, corev1.PodReady, isReady)
	return updated
}

// keepFinalExits copies to desired the stored status of each container that will not restart, as the API server requires.
func keepFinalExits(pod *corev1.Pod, stored, desired []corev1.ContainerStatus) {
	for i, status := range stored[:min(len(stored), len(desired))] {
		exit := status.State.Terminated
		if exit != nil && desired[i].State.Terminated == nil && !shouldRestart(pod, status.Name, exit.ExitCode) {
			desired[i] = status
		}
	}
}

func setCondition(status *corev1.PodStatus, conditionType corev1.PodConditionType, isTrue bool) {
	condition := corev1.PodCondition{Type: conditionType, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if isTrue {
		condition.Status = corev1.ConditionTrue
	}
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType }); i < 0 {
		status.Conditions = append(status.Conditions, condition)
	} else if status.Conditions[i].Status != condition.Status {
		status.Conditions[i] = condition
	}
}

// saveStatusCheckpoint puts a terminal status on disk before the API has it, so that a kill in between does not rerun the pod.
func (n *Node) saveStatusCheckpoint(pod *corev1.Pod, status corev1.PodStatus) {
	data, err := json.Marshal(status)
	if err == nil {
		err = podconfig.WriteFile(filepath.Join(n.host.GetPodDir(pod), statusCheckpointFile), data, 0o700, 0o600)
	}
	if err != nil {
		klog.ErrorS(err, "Failed to save a pod's status checkpoint", "pod", klog.KObj(pod))
	}
}

// loadStatusCheckpoint returns the zero status if the checkpoint is missing or truncated.
func (n *Node) loadStatusCheckpoint(pod *corev1.Pod) (status corev1.PodStatus) {
	data, err := os.ReadFile(filepath.Join(n.host.GetPodDir(pod), statusCheckpointFile))
	if err != nil || json.Unmarshal(data, &status) != nil {
		return corev1.PodStatus{}
	}
	return status
}
