package jobexecutor

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

// listPods returns the pods that have trial's label, oldest first. The cache may lag, so it asks the API server if the pods
// that ended the job are missing, or if a kill would take the job for one that never started and lose its log.
func (x *Executor) listPods(ctx context.Context, trial *v1beta1.Trial, observed observedJob) ([]corev1.Pod, error) {
	pods, err := trialpod.List(ctx, x.client, trial)
	hasStartedPod := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.StartTime != nil })
	isKilledBeforeStart := trial.Spec.Kill && observed.job != nil && !hasStartedPod
	lacksFinalPods := observed.result.Phase.HasEnded() && !podsMatchJobStatus(pods, observed.job)
	if isKilledBeforeStart || lacksFinalPods {
		var list corev1.PodList
		err = x.apiReader.List(ctx, &list, client.InNamespace(trial.Namespace), client.MatchingLabels{v1beta1.LabelTrial: trial.Name})
		pods = list.Items
	}
	slices.SortStableFunc(pods, comparePods)
	return pods, err
}

// comparePods orders pods oldest first. Within one second, a pod that has failed precedes the one that may have replaced it.
func comparePods(a, b corev1.Pod) int {
	order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	switch hasAFailed, hasBFailed := a.Status.Phase == corev1.PodFailed, b.Status.Phase == corev1.PodFailed; {
	case order != 0 || hasAFailed == hasBFailed:
		return order
	case hasAFailed:
		return -1
	}
	return 1
}

// podsMatchJobStatus reports whether pods are all that a finished batch Job has counted, each in a terminal phase. That saves
// a list request, whose cost to the server grows with the number of pods in the namespace.
func podsMatchJobStatus(pods []corev1.Pod, object client.Object) bool {
	job, isBatch := object.(*batchv1.Job)
	if !isBatch || podstatus.GetJobFinishedCondition(job).Type == "" {
		return false
	}
	for i := range pods {
		if !metav1.IsControlledBy(&pods[i], job) || !podstatus.IsTerminal(&pods[i]) {
			return false
		}
	}
	return len(pods) > 0 && len(pods) == int(job.Status.Succeeded+job.Status.Failed)
}

// trackPods adds a tracker for each new primary pod and, under the Push collector, each other pod that reports.
// It then updates all trackers.
func (x *Executor) trackPods(ctx context.Context, trial *v1beta1.Trial, state *trialState, pods []corev1.Pod, now time.Time) error {
	job, metrics := state.latest.job, &state.metrics
	for i := range pods {
		pod := &pods[i]
		if job == nil || slices.ContainsFunc(metrics.pods, func(t *podTracker) bool { return t.UID == pod.UID }) {
			continue
		}
		_, hasPushed := metrics.getPushedSource(pod)
		isPrimary, isReporter := trialpod.IsPrimary(trial, pod), hasPushed && trialpod.CanAnyPodPush(trial)
		if !isPrimary && !isReporter {
			continue
		}
		isOwned, err := trialpod.IsTransitivelyOwnedBy(ctx, x.apiReader, pod, job)
		if err != nil {
			return err
		}
		if isOwned {
			metrics.pods = append(metrics.pods, &podTracker{
				Pod: pod, jobUID: job.GetUID(), isSecondary: !isPrimary,
				container: trialpod.GetMainContainer(trial, pod), pushingContainer: trialpod.GetPushingContainer(trial, pod),
			})
		}
	}
	metrics.update(pods, now)
	return nil
}

// podSearch is the state of the search for the pods of a job that creates them without the Trial's label.
type podSearch struct {
	lastAt, nextAt time.Time
	jobVersion     string
	unownedPodUIDs map[types.UID]bool
	// unlabelledPods holds the results until Sync has labelled them.
	unlabelledPods []client.Object
}

// findUnlabelledPods lists the pods whose metrics count whenever the job changes, and periodically. A watch for them would
// receive the events of every pod.
func (x *Executor) findUnlabelledPods(ctx context.Context, trial *v1beta1.Trial, state *trialState, now time.Time) error {
	if !trialpod.MayLackLabel(x.config.Render.Scheme, trial) {
		return nil
	}
	job, search := state.latest.job, &state.search
	interval := store.GetWriteInterval(now.Sub(job.GetCreationTimestamp().Time))
	search.nextAt = search.lastAt.Add(interval)
	if now.Before(search.nextAt) && search.jobVersion == job.GetResourceVersion() {
		return nil
	}
	podLabels := trial.Spec.PrimaryPodLabels
	if trialpod.CanAnyPodPush(trial) {
		podLabels = nil
	}
	lacksLabel, _ := labels.NewRequirement(v1beta1.LabelTrial, selection.DoesNotExist, nil)
	selector := client.MatchingLabelsSelector{Selector: labels.SelectorFromValidatedSet(podLabels).Add(*lacksLabel)}
	var pods metav1.PartialObjectMetadataList
	pods.SetGroupVersionKind(podKind)
	if err := x.apiReader.List(ctx, &pods, client.InNamespace(trial.Namespace), selector); err != nil {
		return err
	}
	next := podSearch{lastAt: now, nextAt: now.Add(interval), jobVersion: job.GetResourceVersion(), unownedPodUIDs: map[types.UID]bool{}}
	for _, pod := range pods.Items {
		if pod.CreationTimestamp.Time.Before(job.GetCreationTimestamp().Time) {
			continue
		}
		if search.unownedPodUIDs[pod.UID] {
			next.unownedPodUIDs[pod.UID] = true
			continue
		}
		isOwned, err := trialpod.IsTransitivelyOwnedBy(ctx, x.apiReader, &pod, job)
		if err != nil {
			return err
		}
		next.unownedPodUIDs[pod.UID] = !isOwned
		if isOwned {
			pod.SetGroupVersionKind(podKind)
			next.unlabelledPods = append(next.unlabelledPods, &pod)
		}
	}
	*search = next
	return nil
}

// listUnlabelled returns the job and the pods that lack the label by which they are watched.
func (s *trialState) listUnlabelled(trial *v1beta1.Trial) []client.Object {
	if job := s.latest.job; job != nil && !hasTrialLabel(job, trial) {
		return append([]client.Object{job}, s.search.unlabelledPods...)
	}
	return s.search.unlabelledPods
}

// Sync adds the Trial's label to the job and the pods that lack it, and terminates the stuck pods.
func (x *Executor) Sync(ctx context.Context, trial *v1beta1.Trial) error {
	state := x.getState(trial)
	for _, object := range state.listUnlabelled(trial) {
		if err := x.addTrialLabels(ctx, object, trial); err != nil {
			return err
		}
	}
	state.search.unlabelledPods = nil
	return x.terminatePods(ctx, state.latest.stuckPods)
}

func hasTrialLabel(object client.Object, trial *v1beta1.Trial) bool {
	return object.GetLabels()[v1beta1.LabelTrial] == trial.Name
}

func (x *Executor) addTrialLabels(ctx context.Context, object client.Object, trial *v1beta1.Trial) error {
	_, inherited := kueue.SplitLabels(trial.Labels) // Kueue does not let a running object join a queue.
	desired := labels.Merge(labels.Merge(inherited, object.GetLabels()), labels.Set{v1beta1.LabelTrial: trial.Name})
	return x.patch(ctx, object, map[string]any{"metadata": map[string]any{"labels": desired}})
}
