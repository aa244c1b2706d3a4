package trial

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

const (
	// initialStatusDelay postpones a Trial's Running status, so that the status of a short trial is written only once.
	initialStatusDelay = 400 * time.Millisecond
	// ExitStatusDelay is how long a node may take to report an exit. A trial's first metrics, which are often its last,
	// are not written for that long, and an Executor can postpone following its log.
	ExitStatusDelay = 1500 * time.Millisecond
	// curvesIntervalFactor is the ratio of the write interval of the curves to that of the status.
	curvesIntervalFactor = 5
	// unknownStepCount marks stored curves that predate the current MetricsOptions, and must be written again.
	unknownStepCount = -1
)

// warningReasons maps the states that are worth the write of an Event to its reason.
var warningReasons = map[v1beta1.ConditionType]string{
	v1beta1.ConditionFailed:             "JobFailed",
	v1beta1.ConditionMetricsUnavailable: v1beta1.ReasonMetricsUnavailable,
}

// skipsThrottle reports whether status has a change on which an action or another Trial depends.
func skipsThrottle(stored, status v1beta1.TrialStatus) bool {
	hasNewAttemptResult := status.FailedAttempts != stored.FailedAttempts || len(status.LostJobs) != len(stored.LostJobs)
	hasNewProgress := len(status.Milestones) != len(stored.Milestones) || status.Reread != stored.Reread
	return status.CompletionTime != nil || status.StopReason != stored.StopReason || hasNewAttemptResult || hasNewProgress
}

// hasNewRunTime reports whether status has so much more run time that losing it in a restart would extend the timeout.
func hasNewRunTime(stored, status v1beta1.TrialStatus) bool {
	getElapsed := func(s v1beta1.TrialStatus) time.Duration {
		return cmp.Or(s.RunTime, &v1beta1.RunTime{}).Elapsed.Duration
	}
	return getElapsed(status)-getElapsed(stored) >= minRunTimeStoreInterval
}

// applyInitialDelay returns notBefore or the end of initialStatusDelay, whichever is later.
func (s *trialState) applyInitialDelay(notBefore time.Time) time.Time {
	if earliest := s.firstSeenAt.Add(initialStatusDelay); notBefore.Before(earliest) {
		return earliest
	}
	return notBefore
}

// saveCurves stores the curves that were parsed from logs, if they have changed and the write is due. A trial that
// reports each metric once needs none, since its status holds the values, unless a later attempt may continue them.
func (r *reconciler) saveCurves(ctx context.Context, observed observedState, state *trialState, status v1beta1.TrialStatus) error {
	var logs []store.Log
	var stepCount int64
	histories, historyVersion := observed.execution.Histories, observed.execution.HistoryVersion
	willRunAgain := status.CompletionTime == nil && status.StopReason == "" && !observed.trial.Spec.Kill
	hasNewHistory := willRunAgain && historyVersion != state.storedHistoryVersion
	if status.CompletionTime != nil {
		histories = nil
	}
	needsCurves := state.storedStepCount != 0 || state.storedHistoryVersion != "" || hasNewHistory
	for _, attempt := range observed.ranked {
		if attempt.IsPushed || attempt.Log.Log == nil {
			continue
		}
		logs = append(logs, attempt.Log)
		for _, metric := range attempt.Metrics.Metrics {
			stepCount += metric.Latest.Step
			needsCurves = needsCurves || metric.Latest.Step > 1
		}
	}
	hasChanged := stepCount != state.storedStepCount || status.CompletionTime != nil || hasNewHistory
	if len(observed.ranked) == 0 || !needsCurves || !hasChanged {
		return nil
	}
	interval := curvesIntervalFactor * store.GetWriteInterval(observed.now.Sub(status.StartTime.Time))
	notBefore := state.applyInitialDelay(state.curvesWrittenAt.Add(interval))
	if observed.now.Before(notBefore) && !hasNewHistory && !skipsThrottle(observed.trial.Status, status) {
		r.queue.AddAfter(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(observed.trial)}, notBefore.Sub(observed.now))
		return nil
	}
	if err := r.store.SaveLogs(ctx, observed.trial, logs, histories...); err != nil {
		return err
	}
	state.curvesWrittenAt, state.storedStepCount, state.storedHistoryVersion = observed.now, stepCount, historyVersion
	return nil
}

// updateStatus writes status if it has changed and the write is due.
func (r *reconciler) updateStatus(ctx context.Context, observed observedState, state *trialState, status v1beta1.TrialStatus) error {
	trial, now := observed.trial, observed.now
	var notBefore time.Time
	switch {
	case !equality.Semantic.DeepEqual(trial.Status.Conditions, status.Conditions): // Only initialStatusDelay applies.
	case trial.Status.Observation == nil && status.Observation != nil:
		state.firstMetricAt = cmp.Or(state.firstMetricAt, now)
		notBefore = state.firstMetricAt.Add(ExitStatusDelay)
	default:
		notBefore = state.statusWriter.LastWriteAt.Add(store.GetWriteInterval(now.Sub(status.StartTime.Time)))
	}
	result, err := state.statusWriter.Write(ctx, r.client.Status(), statuswriter.Update[*v1beta1.Trial, v1beta1.TrialStatus]{
		Object: trial, GetStatus: getStatus, Status: status,
		NotBefore: state.applyInitialDelay(notBefore), SkipThrottle: skipsThrottle(trial.Status, status) || hasNewRunTime(trial.Status, status),
	}, now)
	if result.RequeueAfter > 0 {
		r.queue.AddAfter(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(trial)}, result.RequeueAfter)
	}
	if reason := warningReasons[result.Object.State()]; reason != "" && result.IsWritten {
		r.events.Eventf(result.Object, nil, "Warning", reason, "Run", "%.900s", condition.Last(status.Conditions).Message)
	}
	return err
}

func getStatus(trial *v1beta1.Trial) *v1beta1.TrialStatus { return &trial.Status }
