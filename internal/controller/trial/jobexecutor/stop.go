package jobexecutor

import (
	"cmp"
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const (
	// startStatusDelay is how long a pod's status may take to show that it has started.
	startStatusDelay = 3 * time.Second
	// The job of a Trial that is killed or has timed out is deleted once its logs are open, which is checked
	// at logOpenInterval until logOpenTimeout.
	logOpenInterval, logOpenTimeout = 100 * time.Millisecond, 15 * time.Second
)

// Stop terminates the pods of a batch Job that is to be retained, which keeps their logs, and deletes any other job.
func (x *Executor) Stop(ctx context.Context, trial *v1beta1.Trial) (requeueAfter time.Duration, err error) {
	state, now := x.getState(trial), x.config.Clock.Now()
	observed := state.latest
	state.stopRequestedAt = cmp.Or(state.stopRequestedAt, now)
	_, isBatch := observed.job.(*batchv1.Job)
	isQueued := observed.result.Phase == trialcontroller.PhaseQueued // A retained Job would keep its position in the queue.
	hasLogsToRetain := trial.Spec.RetainRun && len(observed.currentPods) > 0
	retainsJob := isBatch && hasLogsToRetain && !isQueued
	var activePods []*corev1.Pod
	for _, pod := range observed.currentPods {
		if !pod.isActive() {
			continue
		}
		activePods = append(activePods, pod.Pod)
		if pod.Status.StartTime == nil { // A deadline stops only a pod that has started, but the status may lag.
			requeueAfter = max(pod.CreationTimestamp.Add(startStatusDelay).Sub(now), 0)
			retainsJob = retainsJob && requeueAfter > 0
		}
	}
	if retainsJob {
		return requeueAfter, x.terminateJob(ctx, observed.job, activePods)
	}
	mayPrecedeLogs := trial.Spec.Kill || trial.Spec.MaxDurationSeconds != nil // Early stopping follows from what has been read.
	awaitsLogs := mayPrecedeLogs && slices.ContainsFunc(observed.currentPods, (*podTracker).hasUnopenedLog)
	if observed.job != nil && awaitsLogs && now.Sub(state.stopRequestedAt) < logOpenTimeout {
		return logOpenInterval, nil
	}
	return requeueAfter, x.Delete(ctx, trial)
}

// terminateJob terminates pods, and keeps a batch Job from replacing them.
func (x *Executor) terminateJob(ctx context.Context, job client.Object, pods []*corev1.Pod) error {
	if batchJob, isBatch := job.(*batchv1.Job); isBatch && ptr.Deref(batchJob.Spec.BackoffLimit, 1) != 0 {
		if err := x.patch(ctx, job, map[string]any{"spec": map[string]any{"backoffLimit": 0}}); err != nil {
			return err
		}
	}
	return x.terminatePods(ctx, pods)
}

func (x *Executor) terminatePods(ctx context.Context, pods []*corev1.Pod) error {
	for _, pod := range pods {
		if podstatus.IsTerminatedByController(pod) {
			continue
		}
		if err := podstatus.TerminateByDeadline(ctx, x.client, client.ObjectKeyFromObject(pod), pod.UID); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// Cleanup deletes the job or, if it is retained, terminates its remaining pods and sets its deferred cleanup fields.
func (x *Executor) Cleanup(ctx context.Context, trial *v1beta1.Trial) error {
	state := x.getState(trial)
	state.metrics.stopStreams()
	var job client.Object
	if spec := trial.Spec.RunSpec; spec != nil && x.config.Render.CheckKind(spec.GroupVersionKind()) == nil {
		err := x.watchKind(ctx, spec.GroupVersionKind(), trial.Namespace)
		if err == nil {
			job, err = x.getJob(ctx, x.getCache(spec.GroupVersionKind()), trial)
		}
		if err != nil && !meta.IsNoMatchError(err) {
			return err
		}
	}
	if job != nil && !trial.Spec.RetainRun { // The state keeps the expectation of the deletion until the cache shows it.
		state.latest = observedJob{job: job}
		return x.Delete(ctx, trial)
	}
	x.Forget(client.ObjectKeyFromObject(trial))
	if job == nil {
		return nil
	}
	return x.retainJob(ctx, trial, job)
}

func (x *Executor) retainJob(ctx context.Context, trial *v1beta1.Trial, job client.Object) error {
	pods, err := trialpod.List(ctx, x.client, trial)
	if err != nil {
		return err
	}
	wasStopped := trial.Spec.Kill || trial.Status.StopReason != ""
	var remainingPods []*corev1.Pod
	for i := range pods {
		pod := podTracker{container: trial.Spec.PrimaryContainerName}
		pod.update(&pods[i], x.config.Clock.Now())
		shouldHaveEnded := wasStopped || pod.hasRunningSidecar()
		isRunning := pod.isActive() && !podstatus.IsTerminatedByController(pod.Pod)
		if shouldHaveEnded && isRunning && metav1.IsControlledBy(pod.Pod, job) {
			remainingPods = append(remainingPods, pod.Pod)
		}
	}
	if len(remainingPods) > 0 {
		if err := x.terminateJob(ctx, job, remainingPods); err != nil {
			return err
		}
	}
	patch, err := trialtemplate.GetDeferredCleanupPatch(trial, job)
	if err != nil || len(patch) == 0 {
		return err
	}
	return x.patch(ctx, job, patch)
}
