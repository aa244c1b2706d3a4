package jobexecutor

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
	"github.com/regatta-ml/regatta/internal/kube/katib"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
)

const (
	// sidecarExitTimeout is how long the other containers of a pod get to exit after the primary one.
	sidecarExitTimeout = 3 * time.Second
	// labelEventTimeout is how long Observe waits for the event that follows Sync's addition of a label.
	labelEventTimeout = time.Second
)

// Observe reads the job and its pods, and keeps a stream open to each log that holds metrics.
func (x *Executor) Observe(
	ctx context.Context, trial *v1beta1.Trial, options *trialcontroller.MetricsOptions,
) (trialcontroller.Execution, error) {
	state, now := x.getState(trial), x.config.Clock.Now()
	state.latest = observedJob{}
	if state.validatedGeneration != trial.Generation { // Whoever may edit a Trial could otherwise replace its job with any object.
		if problems := x.config.Render.CheckTrial(trial); len(problems) > 0 {
			return trialcontroller.Execution{}, reconcileerror.InvalidSpecError{Message: problems.String()}
		}
		if err := x.watchKind(ctx, trial.Spec.RunSpec.GroupVersionKind(), trial.Namespace); err != nil {
			return trialcontroller.Execution{}, reconcileerror.BlockedError{Message: err.Error()}
		}
		state.validatedGeneration = trial.Generation
	}
	if err := x.observeJob(ctx, trial, state, now); err != nil {
		return trialcontroller.Execution{}, err
	}
	if job := state.latest.job; job != nil && len(state.listUnlabelled(trial)) > 0 {
		return trialcontroller.Execution{
			ID: string(job.GetUID()), Phase: trialcontroller.PhaseUnknown, NeedsSync: true, RequeueAfter: labelEventTimeout,
		}, nil
	}
	state.configureMetrics(trial, options, now)
	if err := x.observePods(ctx, trial, state, now); err != nil {
		return trialcontroller.Execution{}, err
	}
	state.latest.currentPods = state.metrics.getCurrentPods(state.latest.job)
	return state.newExecution(trial, now), nil
}

func (x *Executor) observeJob(ctx context.Context, trial *v1beta1.Trial, state *trialState, now time.Time) error {
	job, err := x.getJob(ctx, x.getCache(trial.Spec.RunSpec.GroupVersionKind()), trial)
	if job == nil && err == nil && katib.HasCreated(trial) { // A job of Katib's lacks the label that the cache selects.
		job, err = x.getJob(ctx, x.apiReader, trial)
	}
	if job == nil {
		state.search = podSearch{}
		return err
	}
	state.latest.job = job
	state.latest.result, err = getJobResult(trial, job)
	if err != nil {
		return err
	}
	return x.findUnlabelledPods(ctx, trial, state, now)
}

func (x *Executor) observePods(ctx context.Context, trial *v1beta1.Trial, state *trialState, now time.Time) error {
	pods, err := x.listPods(ctx, trial, state.latest)
	if err != nil {
		return err
	}
	state.latest.pods = pods
	if err := x.trackPods(ctx, trial, state, pods, now); err != nil {
		return err
	}
	// The state of the pods decides whether to read the pushed metrics, which in turn can name more pods to track.
	if isRefreshed, err := x.refreshPushed(ctx, trial, state); err != nil || !isRefreshed {
		return err
	}
	return x.trackPods(ctx, trial, state, pods, now)
}

// newExecution describes s.latest, and records its stuck pods.
func (s *trialState) newExecution(trial *v1beta1.Trial, now time.Time) trialcontroller.Execution {
	observed := &s.latest
	execution := observed.result
	var pollInterval time.Duration
	for _, pod := range s.metrics.pods {
		attempt := pod.newAttempt()
		attempt.IsCurrent = slices.Contains(observed.currentPods, pod)
		execution.Attempts = append(execution.Attempts, attempt)
		awaitsTimeout := pod.isPushed || s.metrics.collector.HasSidecar()
		if awaitsTimeout && !pod.isRead {
			pollInterval = sidecarExitTimeout
		}
	}
	execution.Histories, execution.HistoryVersion = s.metrics.exportHistories()
	if trial.Spec.MaxDurationSeconds != nil {
		execution.RunIntervals = s.listRunIntervals(observed.pods, now)
	}
	observed.applyPrimaryContainers(trial, &execution, now)
	if observed.job != nil {
		execution.ID = string(observed.job.GetUID())
	}
	execution.IsDisrupted = execution.Phase.HasEnded() && observed.isDisrupted(trial, execution)
	execution.NeedsSync = len(observed.stuckPods) > 0
	execution.RequeueAfter = cmp.Or(execution.RequeueAfter, pollInterval, max(s.search.nextAt.Sub(now), 0))
	return execution
}

// applyPrimaryContainers lets the primary container decide the result of a Job of one pod that has the default conditions.
// The Job would report the same seconds later, or never if another container does not exit.
func (o *observedJob) applyPrimaryContainers(trial *v1beta1.Trial, execution *trialcontroller.Execution, now time.Time) {
	job, isBatch := o.job.(*batchv1.Job)
	if !isBatch || execution.Phase.HasEnded() {
		return
	}
	hasOnePod := ptr.Deref(job.Spec.Completions, 1) == 1 && ptr.Deref(job.Spec.Parallelism, 1) == 1
	hasDefaultConditions := trial.Spec.SuccessCondition == v1beta1.JobSuccessCondition &&
		trial.Spec.FailureCondition == v1beta1.JobFailureCondition
	for _, pod := range o.currentPods {
		hasFailedContainer := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
			return s.State.Terminated != nil && s.State.Terminated.ExitCode != 0
		})
		isSuccessful := pod.hasSucceeded() && pod.Status.Phase != corev1.PodFailed && !hasFailedContainer
		isStuck := pod.hasRunningSidecar() && !isSuccessful
		switch remaining := pod.endedAt.Add(sidecarExitTimeout).Sub(now); {
		case pod.hasRunningSidecar() && remaining > 0:
			execution.RequeueAfter = remaining
		case isSuccessful && hasOnePod && hasDefaultConditions:
			execution.Phase, execution.Message = trialcontroller.PhaseSucceeded, ""
			return
		case isStuck && pod.isRead && !podstatus.IsTerminatedByController(pod.Pod):
			o.stuckPods = append(o.stuckPods, pod.Pod) // The Job counts the failure only once the pod has ended.
		}
	}
}

// isDisrupted reports whether a job has ended as it did only because its pods were evicted or deleted.
func (o *observedJob) isDisrupted(trial *v1beta1.Trial, execution trialcontroller.Execution) bool {
	failureCount, _ := execution.CountFailures()
	failureCount = max(failureCount, trial.Status.FailedAttempts)
	job, isBatch := o.job.(*batchv1.Job)
	switch {
	case !isBatch: // The job's own controller may delete pods, so only the cluster's DisruptionTarget condition counts.
		return execution.Phase == trialcontroller.PhaseFailed && failureCount == 0 &&
			slices.ContainsFunc(o.currentPods, func(pod *podTracker) bool { return podstatus.GetDisruptionTargetReason(pod.Pod) != "" })
	case execution.Phase == trialcontroller.PhaseSucceeded: // A program may exit with 0 on SIGTERM.
		return len(o.currentPods) > 0 && !slices.ContainsFunc(o.currentPods, func(pod *podTracker) bool { return !pod.outcome.IsInterrupted() })
	}
	const defaultBackoffLimit = 6
	maxFailures := ptr.Deref(job.Spec.BackoffLimit, defaultBackoffLimit) + 1
	if job.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyOnFailure {
		maxFailures = max(maxFailures-1, 1)
	}
	return execution.Reason == batchv1.JobReasonBackoffLimitExceeded && failureCount < maxFailures && len(trial.Spec.PrimaryPodLabels) == 0
}

// getJobResult returns the state of job according to trial's successCondition and failureCondition, without its attempts.
func getJobResult(trial *v1beta1.Trial, job client.Object) (trialcontroller.Execution, error) {
	data, err := json.Marshal(job)
	if err != nil {
		return trialcontroller.Execution{}, err
	}
	result := trialcontroller.Execution{Phase: trialcontroller.PhaseFailed}
	match, hasEnded := matchCondition(data, trial.Spec.FailureCondition)
	if !hasEnded {
		result.Phase = trialcontroller.PhaseSucceeded
		match, hasEnded = matchCondition(data, trial.Spec.SuccessCondition)
	}
	if !hasEnded {
		result.Phase = trialcontroller.PhaseRunning
		if gjson.GetBytes(data, "spec.suspend").Bool() || gjson.GetBytes(data, "spec.runPolicy.suspend").Bool() {
			result.Phase, result.Message = trialcontroller.PhaseQueued, "its job "+kueue.DescribeSuspension(kueue.GetQueueName(job))
		}
		return result, nil
	}
	result.Reason, result.Message = match.Get("reason").String(), match.Get("message").String()
	if trainingJob, isTraining := job.(v1.Job); isTraining {
		result = addReplicaStates(result, trial, trainingJob)
	}
	return result, nil
}

// matchCondition follows Katib: a condition holds if it finds an object or a non-empty array.
func matchCondition(job []byte, condition string) (gjson.Result, bool) {
	match := gjson.GetBytes(job, condition)
	if match.IsArray() {
		first := match.Get("0")
		return first, first.Exists()
	}
	return match, match.IsObject()
}

// addReplicaStates adjusts the terminal result of a training job for the replicas other than its leader.
func addReplicaStates(result trialcontroller.Execution, trial *v1beta1.Trial, job v1.Job) trialcontroller.Execution {
	parts := job.Parts()
	status := parts.Status
	if first := status.FirstFailure; first != nil && result.Phase == trialcontroller.PhaseFailed { // It need not be in a primary pod.
		result.Failure = &v1beta1.Failure{
			Pod: first.Pod, Container: first.Container, ExitCode: first.ExitCode, Reason: first.Reason, Message: first.Message,
		}
	}
	if awaited := status.DescribeAwaitedReplicas(); awaited != "" && parts.RunPolicy.StopReplicasAfterSeconds != nil {
		if !trial.Spec.Kill {
			return trialcontroller.Execution{Phase: trialcontroller.PhaseRunning}
		}
		result.Message += " " + awaited + " had not finished."
	}
	if stopped := status.DescribeStoppedReplicas(); stopped != "" {
		result.Message += " " + stopped + " had not finished when stopped."
	}
	if failed := status.DescribeFailedReplicas(); failed != "" {
		result.Message += " " + failed + " failed, although the lead replica succeeded."
	}
	return result
}
