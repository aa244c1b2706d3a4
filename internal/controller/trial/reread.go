package trial

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/statuswriter"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// rereadMetrics parses a finished Trial's metrics again under its current spec, and stores them with the resulting condition.
func (r *reconciler) rereadMetrics(ctx context.Context, trial *v1beta1.Trial, state *trialState) error {
	status, now := *trial.Status.DeepCopy(), r.Clock.Now()
	if len(trial.Validate()) == 0 {
		logs, isComplete, err := r.loadLogs(ctx, trial)
		if err == nil && isComplete {
			err = r.store.SaveLogs(ctx, trial, logs)
		}
		if err == nil {
			status, err = computeRereadStatus(trial, logs, isComplete, now)
		}
		if err != nil {
			return err
		}
	}
	status.Reread = trial.Spec.Reread
	update := statuswriter.Update[*v1beta1.Trial, v1beta1.TrialStatus]{Object: trial, GetStatus: getStatus, Status: status}
	_, err := state.statusWriter.Write(ctx, r.client.Status(), update, now)
	return client.IgnoreNotFound(err)
}

// loadLogs returns a log for each attempt of a finished Trial. If the output itself is not available, isComplete
// is false, and the logs have only the metrics that were stored the first time.
func (r *reconciler) loadLogs(ctx context.Context, trial *v1beta1.Trial) (logs []store.Log, isComplete bool, err error) {
	stored, err := r.store.GetCurves(ctx, trial)
	if err != nil {
		return nil, false, err
	}
	if len(stored.Pushed) == 0 || len(stored.Sources) > 0 {
		logs, err = r.Executor.ReadLogs(ctx, trial)
		if err != nil || len(logs) > 0 {
			return logs, true, err
		}
	}
	format, err := observation.NewFormat(trial)
	if err != nil {
		return nil, false, err
	}
	for _, source := range stored.Counted(trial.Status.Pods) {
		log := parse.NewLog(format)
		if err := log.Restore(source); err == nil {
			logs = append(logs, store.Log{Log: log})
		}
	}
	return logs, false, nil
}

// computeRereadStatus returns the status of a finished Trial, given the results of loadLogs.
func computeRereadStatus(trial *v1beta1.Trial, logs []store.Log, isComplete bool, now time.Time) (v1beta1.TrialStatus, error) {
	status, state, objective := *trial.Status.DeepCopy(), trial.State(), trial.Spec.Objective
	if state == v1beta1.ConditionFailed && !trial.HasTimedOut() || state == v1beta1.ConditionKilled {
		return status, nil
	}
	summaries := make([]parse.Summary, len(logs))
	for i, log := range logs {
		summaries[i] = log.GetSummary()
	}
	if isComplete {
		status.Reading = observation.NewReading(objective, summaries)
		status.Resumed = slices.ContainsFunc(logs, func(log store.Log) bool { return log.IsResumed })
	}
	metrics := observation.FromSummaries(objective, summaries)
	if len(logs) == 0 {
		metrics = getMatchingMetrics(trial)
	}
	missing := observation.GetMissingObjective(objective, metrics)
	if isComplete || missing == "" { // Otherwise the earlier values are all that remains of the trial.
		status.Observation = metrics
	}
	if trial.Spec.EarlyStopping != nil && len(logs) > 0 {
		stopper, err := trial.Spec.EarlyStopping.NewStopper(objective)
		if err != nil {
			return status, err
		}
		status.Milestones = nil
		if i := slices.IndexFunc(summaries, observation.HasObjective); i >= 0 {
			status.Milestones, _ = computeMilestones(trial, stopper, 0, logs[i].GetObjectiveCurve(), nil)
		}
	}

	replaceState := func(newState v1beta1.ConditionType, reason, message string) {
		condition.Remove(&status.Conditions, state)
		condition.SetFinal(&status.Conditions, newState, reason, message, now)
	}
	hasWholeOutput := isComplete && state != v1beta1.ConditionEarlyStopped
	switch {
	case trial.HasTimedOut() && (isComplete || missing == ""):
		newState, message := classifyTimeout(objective, &status, summaries)
		replaceState(newState, v1beta1.ReasonTrialTimedOut, message)
	case state == v1beta1.ConditionFailed: // It has timed out, and would do so again.
	case missing != "" && !hasWholeOutput:
		replaceState(v1beta1.ConditionMetricsUnavailable, v1beta1.ReasonLogUnavailable,
			"The objective has changed since the trial ran, and its log does not give the new one, so its point runs again")
	case missing != "":
		reason, message := observation.ExplainMissingMetric(trial, missing, summaries, false)
		replaceState(v1beta1.ConditionMetricsUnavailable, reason, message)
	case state == v1beta1.ConditionMetricsUnavailable && status.StopReason != "":
		replaceState(v1beta1.ConditionEarlyStopped, v1beta1.ReasonTrialEarlyStopped, earlyStoppedMessage+status.StopReason)
	case state == v1beta1.ConditionMetricsUnavailable:
		replaceState(v1beta1.ConditionSucceeded, v1beta1.ReasonTrialSucceeded, succeededMessage)
	}
	return status, nil
}

// getMatchingMetrics returns the part of trial's observation that has the labels in its spec.
func getMatchingMetrics(trial *v1beta1.Trial) *v1beta1.Observation {
	matching := trial.Status.Observation.DeepCopy()
	if matching == nil {
		return nil
	}
	matching.Metrics = slices.DeleteFunc(matching.Metrics, func(metric v1beta1.Metric) bool {
		expected := trial.Spec.MetricLabels[metric.Name]
		return expected != "" && expected != metric.GetLabel()
	})
	return matching
}
