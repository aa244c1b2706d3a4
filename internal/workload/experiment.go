package workload

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// ExperimentKind is exported for the commands that apply only to Experiments.
var ExperimentKind = Kind{
	GroupVersionKind: v1beta1.ExperimentKind, QueueMode: QueueChildren, Controller: wellknown.OperatorName,
	NameLabel: v1beta1.LabelExperiment, HasTrials: true, HasEditableSpec: true,
}

type experimentAdapter struct{ Defaults[*v1beta1.Experiment] }

// continueHints is keyed by the reason of the Succeeded condition.
var continueHints = map[string]string{
	v1beta1.ReasonMaxTrialsReached:   "a higher --trials (maxTrialCount) continues it",
	v1beta1.ReasonMaxDurationReached: "a longer --timeout (maxDurationSeconds) continues it",
}

func (a experimentAdapter) GetStatus() Status {
	e, stored := a.Object, a.Object.Status
	last, succeeded := condition.Last(stored.Conditions), condition.Find(stored.Conditions, v1beta1.ConditionSucceeded)
	status := Status{
		State: string(cmp.Or(last.Type, v1beta1.ConditionCreated)), Progress: formatBudget(int(stored.GetSpentTrialCount()), e) + " trials",
		IsDone: isExperimentDone(e), IsSucceeded: succeeded.IsTrue(), IsUnobserved: last.Type == "",
		ContinueHint: continueHints[succeeded.Reason],
		IsSuspended:  e.Spec.Suspend, HasActiveTrials: stored.TrialsPending+stored.TrialsRunning > 0,
	}
	_, status.Message = a.describeState()
	switch last.Reason {
	case v1beta1.ReasonExperimentWaiting:
		status.State = "Waiting"
	case v1beta1.ReasonExperimentSuspended:
		status.State = stateSuspended
	}
	if best := stored.CurrentOptimalTrial; best.BestTrialName != "" {
		status.Result = formatObjectives(e.Spec.Objective, &best.Observation)
	}
	return status
}

func isExperimentDone(e *v1beta1.Experiment) bool {
	unsettledCount := e.Status.TrialsPending + e.Status.TrialsRunning + e.Status.TrialsRereading
	return e.Finished() && !e.IsRestartPending() && unsettledCount == 0
}

const metricFix = "Correct the metric's name, or give --metric-regex, and run the command again. " +
	"The finished trials are not trained again.\n"

// failureFixes describes how a failed Experiment can continue with its results.
var failureFixes = map[v1beta1.FailureCause]string{
	v1beta1.CauseMetricMissing:   metricFix,
	v1beta1.CauseMetricAmbiguous: metricFix,
	v1beta1.CauseMaxFailedTrials: "To continue, fix the cause and run regatta retry NAME, " +
		"or run the command again with a higher --max-failed (maxFailedTrialCount).\n",
	v1beta1.CauseTrialsCannotStart: "To continue, fix the cause and run regatta retry NAME.\n",
	v1beta1.CauseMaxDuration:       "To continue, run the command again with a longer --timeout (maxDurationSeconds).\n",
	v1beta1.CauseCodeUnstable:      "If the trials rewrite a file that the code names, run the command again with --keep-results.\n",
}

func (a experimentAdapter) Describe() string {
	status := a.Object.Status
	counts := formatCounts(append([]labeledCount{
		{status.TrialsSucceeded, "succeeded"}, {status.TrialsEarlyStopped, "stopped early"}, {status.TrialsFailed, "failed"},
		{status.TrialMetricsUnavailable, "without the metric"}, {status.TrialsKilled, "killed"},
	}, getActiveCounts(a.Object, status.TrialsRunning, status.TrialsPending)...))
	if status.TrialsDiverged+status.TrialsOutdated > 0 {
		unranked := []labeledCount{{status.TrialsDiverged, "diverged"}, {status.TrialsOutdated, "outdated by a change to the code"}}
		counts += "; not ranked: " + formatCounts(unranked)
	}
	header := GetTitle(a.Object) + " " + describeInterruption(a.Object, strings.TrimSuffix(joinLines(a.describeState()), "\n")) + "\n"
	return header + "Trials: " + counts + "\n" + DescribeBestTrial(a.Object) + describeFix(a.Object)
}

// statePhrases is keyed by the condition reasons that need no message.
var statePhrases = map[string]string{
	v1beta1.ReasonExperimentRunning:    "is running",
	v1beta1.ReasonExperimentSuspended:  "is suspended",
	v1beta1.ReasonExperimentRestarting: "is restarted",
	v1beta1.ReasonGoalReached:          "has succeeded because its goal was reached",
	v1beta1.ReasonMaxTrialsReached:     "has succeeded because maxTrialCount was reached",
	v1beta1.ReasonMaxDurationReached:   "has succeeded because maxDurationSeconds was reached",
}

// describeState returns the end of a sentence about the Experiment, and the value of Status.Message.
func (a experimentAdapter) describeState() (phrase, message string) {
	switch last := condition.Last(a.Object.Status.Conditions); {
	case last.Type == "":
		return "has not started", ""
	case last.Reason == v1beta1.ReasonExperimentWaiting:
		return "is waiting: " + last.Message, ""
	case statePhrases[last.Reason] != "":
		return statePhrases[last.Reason], ""
	default:
		return describeConditionType(last.Type), last.Message
	}
}

func (a experimentAdapter) GetPodLabels() client.MatchingLabels {
	return client.MatchingLabels{v1beta1.LabelExperiment: a.Object.Name}
}

// FilterPods keeps every pod, because the jobs of the Trials control them.
func (experimentAdapter) FilterPods(pods []corev1.Pod) []corev1.Pod { return pods }

func (a experimentAdapter) ListLogSources(ctx context.Context, c *Client, _ bool) (sources []LogSource, err error) {
	trials, err := c.ListTrials(ctx, a.Object)
	for _, trial := range trials {
		sources = append(sources, ListTrialLogSources(trial, trial.Name)...)
	}
	return sources, err
}

// ExplainResult returns nothing, because the tracker has reported the failed trials.
func (experimentAdapter) ExplainResult(context.Context, *Client, LogReader) ([]string, error) {
	return nil, nil
}

func (a experimentAdapter) Diagnose(ctx context.Context, c *Client, d Diagnoser) {
	e, status := a.Object, a.Object.Status
	last := condition.Last(status.Conditions)
	// An earlier release stored no cause. Only an invalid spec failed its Experiments before their first trial.
	hasUnknownCause := last.Type == v1beta1.ConditionFailed && status.FailureCause == ""
	switch {
	case last.Reason == v1beta1.ReasonExperimentWaiting:
		d.ReportWaiting(e, last.Reason, DescribeWaiting(e.Name, last.Message))
	case last.Reason == v1beta1.ReasonExperimentSuspended:
		d.ReportSuspended(ctx, e)
	case status.FailureCause == v1beta1.CauseInvalidSpec, hasUnknownCause && status.Trials == 0:
		d.ReportInvalidSpec(last.Message)
	case hasUnknownCause:
		d.Add(Finding{Reason: v1beta1.ReasonExperimentFailed, Cause: last.Message, Fix: "Fix the cause above, and run the command again."})
	}
	trials, err := c.GetTrials(ctx, e, sampleTrialNames(status))
	d.RecordError(err)
	for _, trial := range trials {
		if trial.DisplayState(e) != v1beta1.StateOutdated { // The current code may have fixed an outdated trial's failure.
			diagnoseTrial(ctx, c, d, trial)
		}
	}
	if status.TrialsDiverged > 0 {
		cause := "The objective of " + formatTrialCount(int(status.TrialsDiverged)) + " ended as nan or inf, which cannot be ranked"
		d.Add(Finding{Reason: "NotFinite", Cause: cause, Fix: divergenceFix})
	}
	if status.TrialsOutdated > 0 {
		cause := formatTrialCount(int(status.TrialsOutdated)) + " ran an earlier version of the code, and such trials are not ranked"
		d.Add(Finding{Reason: "Outdated", Cause: cause, Fix: outdatedFix})
	}
}

// sampleTrialNames returns a few trials of each state that may need a diagnosis. The others nearly always share their cause.
func sampleTrialNames(status v1beta1.ExperimentStatus) (names []string) {
	const maxNamesPerState = 3
	newestRunning := status.RunningTrialList[max(len(status.RunningTrialList)-1, 0):]
	lists := [][]string{
		status.PendingTrialList, status.RunningTrialList, newestRunning, status.FailedTrialList, status.MetricsUnavailableTrialList,
	}
	if status.CurrentOptimalTrial.BestTrialName == "" {
		lists = append(lists, status.SucceededTrialList, status.KilledTrialList)
	}
	for _, list := range lists {
		names = append(names, list[:min(len(list), maxNamesPerState)]...)
	}
	return names
}
