package trial

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

// action is the transition of an unfinished Trial in one reconcile.
type action int

const (
	actionNone   action = iota
	actionStart         // The workload is created.
	actionStop          // The workload is stopped, because of spec.kill, early stopping or the timeout.
	actionRetry         // The workload is recorded as disrupted, and then deleted.
	actionDelete        // A workload that is recorded as disrupted is deleted.
	actionFinish        // The workload has ended and its metrics are complete.
)

// planAction takes the results of observe. observeErr is nil, a BlockedError or an InvalidSpecError.
func planAction(observed observedState, observeErr error) action {
	trial, execution := observed.trial, observed.execution
	isStopRequested := trial.Spec.Kill || observed.getStopReason() != ""
	endedByItself := execution.Phase.HasEnded() && !observed.hasAttempt(func(a Attempt) bool { return a.IsInterrupted })
	switch {
	case observed.isLost():
		return actionDelete
	case reconcileerror.IsInvalidSpec(observeErr), execution.Phase == PhaseUnknown:
		return actionNone
	case isStopRequested && !endedByItself:
		return actionStop
	case execution.Phase == PhaseNotStarted && observeErr == nil:
		return actionStart
	case !execution.Phase.HasEnded(), observed.hasAttempt(func(a Attempt) bool { return !a.IsRead }):
		return actionNone
	case execution.IsDisrupted && len(trial.Status.LostJobs) < wellknown.MaxLostJobs:
		return actionRetry
	}
	return actionFinish
}

// getStopReason returns why early stopping or the timeout ends the Trial, or "". Neither stops a workload that has already ended.
func (o observedState) getStopReason() string {
	switch {
	case o.execution.Phase.HasEnded():
		return o.trial.Status.StopReason
	case o.isTimingOut():
		return formatTimeoutReason(o.trial)
	}
	return cmp.Or(o.trial.Status.StopReason, o.earlyStopping.stopReason)
}

// isTimingOut reports whether the timeout becomes the reason to stop the Trial in this reconcile.
func (o observedState) isTimingOut() bool {
	return o.timeout.isExpired && !o.execution.Phase.HasEnded() && o.earlyStopping.stopReason == ""
}

const (
	runningMessage      = "Trial is running"
	succeededMessage    = "Trial has succeeded"
	earlyStoppedMessage = "Trial was stopped early: "
)

// statusBuilder computes the next status of an unfinished Trial.
type statusBuilder struct {
	observedState
	status v1beta1.TrialStatus
}

// computeStatus returns the status that follows action. statusErr is nil, or the BlockedError or InvalidSpecError of
// the observation or of the action.
func computeStatus(observed observedState, action action, statusErr error) v1beta1.TrialStatus {
	b := &statusBuilder{observed, *observed.trial.Status.DeepCopy()}
	trial, execution, status, now := b.trial, b.execution, &b.status, b.now
	if status.StartTime == nil {
		status.StartTime = &metav1.Time{Time: now}
		condition.Set(&status.Conditions, v1beta1.ConditionCreated, true, v1beta1.ReasonTrialCreated, "Trial is created", now)
	}
	if status.Reread != trial.Spec.Reread {
		status.Reread, status.Observation = trial.Spec.Reread, nil
	}
	if action == actionDelete || execution.Phase == PhaseUnknown {
		return *status
	}
	b.recordAttempts()

	switch {
	case reconcileerror.IsInvalidSpec(statusErr):
		status.LastFailure = &v1beta1.Failure{Reason: "JobRefused", Message: podstatus.TruncateMessage(statusErr.Error())}
		b.finish(v1beta1.ConditionFailed, v1beta1.ReasonTrialFailed, "Trial has failed: "+status.LastFailure.Message)
	case action == actionStop:
		b.setStoppedCondition()
	case action == actionRetry:
		status.LostJobs = append(status.LostJobs, execution.ID)
	case action == actionFinish:
		b.setTerminalCondition()
	case statusErr != nil:
		b.setRunning(false, v1beta1.ReasonTrialWaiting, podstatus.TruncateMessage(statusErr.Error()))
	case execution.Phase == PhaseQueued:
		b.setRunning(false, v1beta1.ReasonTrialWaiting, execution.Message)
	default:
		b.setRunningCondition()
	}
	return *status
}

// recordAttempts copies the code version, the failures, the metrics, the milestones and the run time into the status.
func (b *statusBuilder) recordAttempts() {
	status := &b.status
	if b.code != nil {
		status.Code = nil
		if b.code.Digest != b.trial.Spec.Code.Digest {
			status.Code = b.code
		}
	}
	if count, latest := b.execution.CountFailures(); count > status.FailedAttempts {
		status.FailedAttempts, status.LastFailure = count, latest
	}
	if len(b.ranked) > 0 {
		b.recordMetrics()
	}
	if b.earlyStopping.hasStaleMilestones {
		status.Milestones = nil
	}
	status.Milestones = append(status.Milestones, b.earlyStopping.milestones...)
	status.MilestonesOf = cmp.Or(b.earlyStopping.attemptID, status.MilestonesOf)
	status.StopReason, status.TimedOut = b.getStopReason(), status.TimedOut || b.isTimingOut()
	status.RunTime = cmp.Or(b.timeout.runTime, status.RunTime)
}

func (b *statusBuilder) recordMetrics() {
	status := &b.status
	if findAttempt(b.ranked, status.MilestonesOf) < 0 && status.StopReason == "" {
		status.Milestones, status.MilestonesOf = nil, ""
	}
	status.Observation = observation.FromSummaries(b.trial.Spec.Objective, b.getSummaries())
	status.Pods, status.EarlierPods, status.Resumed = nil, nil, false
	hasGap := false
	for _, attempt := range b.ranked[:min(len(b.ranked), v1beta1.MaxListedTrials)] {
		status.Pods = append(status.Pods, attempt.Name)
		hasGap, status.Resumed = hasGap || attempt.Metrics.Gap, status.Resumed || attempt.Log.IsResumed
		if len(attempt.EarlierPods) > 0 {
			if status.EarlierPods == nil {
				status.EarlierPods = map[string][]string{}
			}
			status.EarlierPods[attempt.Name] = attempt.EarlierPods
		}
	}
	if hasGap {
		b.setMetricsIncomplete("Part of the log was rotated away or could not be read, or a report was cut short, so some points may be missing")
	} else {
		condition.Remove(&status.Conditions, v1beta1.ConditionMetricsIncomplete)
	}
}

func (b *statusBuilder) getSummaries() []parse.Summary {
	summaries := make([]parse.Summary, len(b.ranked))
	for i, attempt := range b.ranked {
		summaries[i] = attempt.Metrics
	}
	return summaries
}

// setRunningCondition gives the reason of a pending attempt, so that clients can distinguish a waiting Trial from a running one.
func (b *statusBuilder) setRunningCondition() {
	reason, message := v1beta1.ReasonTrialRunning, runningMessage
	if i := slices.IndexFunc(b.current, func(a Attempt) bool { return a.PendingMessage != "" }); i >= 0 {
		reason, message = cmp.Or(b.current[i].PendingReason, v1beta1.ReasonTrialWaiting), b.current[i].PendingMessage
	} else if failure := b.status.LastFailure; failure != nil {
		message += fmt.Sprintf(". Attempt %d failed: %s", b.status.FailedAttempts, failure.Summary())
	}
	b.setRunning(true, reason, message)
}

// setStoppedCondition finishes a Trial that is being stopped, once its attempts have ended and their metrics are read.
func (b *statusBuilder) setStoppedCondition() {
	if b.hasAttempt(func(a Attempt) bool { return a.IsActive || !a.IsRead }) {
		return
	}
	b.status.Reading = observation.NewReading(b.trial.Spec.Objective, b.getSummaries())
	switch {
	case b.status.TimedOut:
		state, message := classifyTimeout(b.trial.Spec.Objective, &b.status, b.getSummaries())
		b.finish(state, v1beta1.ReasonTrialTimedOut, message)
	case b.status.StopReason != "":
		b.finish(v1beta1.ConditionEarlyStopped, v1beta1.ReasonTrialEarlyStopped, earlyStoppedMessage+b.status.StopReason)
	default:
		b.finish(v1beta1.ConditionKilled, v1beta1.ReasonTrialKilled, "Trial was stopped before it finished")
	}
}

// setTerminalCondition finishes a Trial whose workload has ended by itself. The suffixes have Katib's wording.
func (b *statusBuilder) setTerminalCondition() {
	status, objective, summaries := &b.status, b.trial.Spec.Objective, b.getSummaries()
	var reasonSuffix, messageSuffix string
	if b.execution.Reason != "" {
		reasonSuffix = ". Job reason: " + podstatus.TruncateMessage(b.execution.Reason)
	}
	if b.execution.Message != "" {
		messageSuffix = ". Job message: " + podstatus.TruncateMessage(b.execution.Message)
	}
	status.Reading = observation.NewReading(objective, summaries)
	b.setRunning(true, v1beta1.ReasonTrialRunning, runningMessage)
	if b.execution.Phase == PhaseFailed {
		if status.LastFailure != nil {
			messageSuffix = ": " + status.LastFailure.Summary() + messageSuffix
		}
		status.LastFailure = cmp.Or(status.LastFailure, b.execution.Failure)
		b.finish(v1beta1.ConditionFailed, v1beta1.ReasonTrialFailed+reasonSuffix, "Trial has failed"+messageSuffix)
		return
	}
	if len(b.ranked) == 0 && status.Observation != nil {
		b.setMetricsIncomplete("The pod was deleted before its log had been read to the end")
	}
	if missing := observation.GetMissingObjective(objective, status.Observation); missing != "" {
		isPushed := slices.ContainsFunc(b.ranked, func(a Attempt) bool { return a.IsPushed })
		reason, message := observation.ExplainMissingMetric(b.trial, missing, summaries, isPushed)
		b.finish(v1beta1.ConditionMetricsUnavailable, reason, message)
		return
	}
	b.finish(v1beta1.ConditionSucceeded, v1beta1.ReasonTrialSucceeded+reasonSuffix, succeededMessage+messageSuffix)
}

func (b *statusBuilder) setRunning(isRunning bool, reason, message string) {
	condition.Set(&b.status.Conditions, v1beta1.ConditionRunning, isRunning, reason, message, b.now)
}

func (b *statusBuilder) setMetricsIncomplete(message string) {
	condition.Set(&b.status.Conditions, v1beta1.ConditionMetricsIncomplete, true, v1beta1.ReasonLogGap, message, b.now)
}

func (b *statusBuilder) finish(state v1beta1.ConditionType, reason, message string) {
	b.status.CompletionTime = &metav1.Time{Time: b.now}
	condition.SetFinal(&b.status.Conditions, state, reason, message, b.now)
}
