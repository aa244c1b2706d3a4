// Package trialpod finds the pods of a Trial, and the container in each that reports its metrics.
package trialpod

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/katib"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
)

// IndexName names the cache index of pods that List needs.
const IndexName = "trial"

// GetIndexKeys is the function of that index.
func GetIndexKeys(pod client.Object) []string { return []string{pod.GetLabels()[v1beta1.LabelTrial]} }

// List returns the cached pods that have trial's label. The caller must not modify them.
func List(ctx context.Context, cache client.Reader, trial *v1beta1.Trial) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := cache.List(ctx, &pods,
		client.InNamespace(trial.Namespace), client.MatchingFields{IndexName: trial.Name}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

// MayLackLabel reports whether trial's pods may be created without its label: by a third-party controller, or by
// a job that relied on Katib's webhook.
func MayLackLabel(scheme *runtime.Scheme, trial *v1beta1.Trial) bool {
	isThirdParty := trial.Spec.RunSpec != nil && !scheme.Recognizes(trial.Spec.RunSpec.GroupVersionKind())
	return isThirdParty || katib.HasCreated(trial)
}

// IsTransitivelyOwnedBy reports whether owner UIDs lead from object to ancestor. A label proves nothing, since anyone can set one.
func IsTransitivelyOwnedBy(ctx context.Context, apiReader client.Reader, object, ancestor metav1.Object) (bool, error) {
	if metav1.IsControlledBy(object, ancestor) {
		return true, nil
	}
	for owner, err := range (apiobject.OwnerResolver{APIReader: apiReader}).WalkOwners(ctx, object) {
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || meta.IsNoMatchError(err) {
			break
		}
		if err != nil || metav1.IsControlledBy(owner, ancestor) {
			return err == nil, err
		}
	}
	return false, nil
}

// GetMainContainer returns the name of the primary container or, if pod lacks it, of its first container.
func GetMainContainer(trial *v1beta1.Trial, pod *corev1.Pod) string {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == trial.Spec.PrimaryContainerName })
	return pod.Spec.Containers[max(i, 0)].Name
}

// IsPrimary reports whether pod has trial's primary container and primaryPodLabels.
func IsPrimary(trial *v1beta1.Trial, pod *corev1.Pod) bool {
	return GetMainContainer(trial, pod) == trial.Spec.PrimaryContainerName &&
		labels.SelectorFromValidatedSet(trial.Spec.PrimaryPodLabels).Matches(labels.Set(pod.Labels))
}

// CanAnyPodPush reports whether the metrics of every pod count, and not only those of the primary pods.
func CanAnyPodPush(trial *v1beta1.Trial) bool {
	collector := trial.Spec.MetricsCollector.Collector
	return collector != nil && collector.Kind == v1beta1.PushCollector
}

// GetPushingContainer returns the name of the container that pushes pod's metrics, or "" if they are in a log.
func GetPushingContainer(trial *v1beta1.Trial, pod *corev1.Pod) string {
	collector := trial.Spec.MetricsCollector.Collector
	for _, c := range pod.Spec.Containers {
		isCustomCollector := collector != nil && collector.Kind == v1beta1.CustomCollector && c.Name == collector.CustomCollector.Name
		if isCustomCollector || isKatibSidecar(c) {
			return c.Name
		}
	}
	if CanAnyPodPush(trial) {
		return GetMainContainer(trial, pod)
	}
	return ""
}

// isKatibSidecar reports whether Katib's webhook added a container. It pushes the pod's metrics once training has ended.
func isKatibSidecar(c corev1.Container) bool {
	hasKatibName := c.Name == "metrics-logger-and-collector" || c.Name == "metrics-collector"
	return hasKatibName && slices.Contains(c.Args, "-s-db")
}

// GetLatestRun returns the ID of the container's run whose log the API serves now, or "", and whether that run has ended.
func GetLatestRun(pod *corev1.Pod, container string) (containerID string, hasEnded bool) {
	switch status := podstatus.GetContainerStatus(pod, container); {
	case status.State.Running != nil:
		return status.ContainerID, podstatus.IsTerminal(pod)
	case status.State.Terminated != nil:
		return cmp.Or(status.State.Terminated.ContainerID, status.ContainerID), true
	case status.LastTerminationState.Terminated != nil:
		return status.LastTerminationState.Terminated.ContainerID, true
	}
	return "", podstatus.IsTerminal(pod)
}
