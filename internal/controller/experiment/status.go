package experiment

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
)

const (
	// maxCodeChanges ends a search whose trials rewrite one of its own source files, and so outdate one another.
	maxCodeChanges = 4
	// maxStartFailures is how many trials may fail to start, with none that did start, before an Experiment without a
	// maxFailedTrialCount fails. It is above one because the program may itself be a parameter.
	maxStartFailures = 10

	createdMessage = "Experiment is created"
)

// computeStatus returns the status that follows the actions of plan. statusErr is nil, or the BlockedError or
// InvalidSpecError of the observation or of the actions.
func computeStatus(plan experimentPlan, result createResult, statusErr error, now time.Time) v1beta1.ExperimentStatus {
	e, status := plan.experiment, plan.experiment.Status
	if plan.isStatusFinal || e.Finished() {
		return status
	}
	status.Conditions = slices.Clone(status.Conditions)
	if plan.isNew && len(result.notices) > 0 {
		message := createdMessage + ". " + strings.Join(result.notices, ". ")
		condition.Set(&status.Conditions, v1beta1.ConditionCreated, true, v1beta1.ReasonExperimentCreated, message, now)
	}
	if createdCount := int32(len(result.trialNames)); createdCount > 0 {
		status.Trials, status.TrialsPending = status.Trials+createdCount, status.TrialsPending+createdCount
		pending := slices.Concat(status.PendingTrialList, result.trialNames)
		status.PendingTrialList = pending[max(len(pending)-v1beta1.MaxListedTrials, 0):]
	}
	terminal := plan.getTerminalCondition(statusErr, result.isExhausted)
	switch conditions := &status.Conditions; {
	case terminal.state != "":
		status.CompletionTime, status.FailureCause = &metav1.Time{Time: now}, terminal.cause
		condition.SetFinal(conditions, terminal.state, terminal.reason, terminal.message, now)
	case e.Spec.Suspend:
		condition.Set(conditions, v1beta1.ConditionRunning, false, v1beta1.ReasonExperimentSuspended, "Experiment is suspended", now)
	case statusErr != nil:
		condition.Set(conditions, v1beta1.ConditionRunning, false, v1beta1.ReasonExperimentWaiting, statusErr.Error(), now)
	case status.Trials > 0:
		condition.Set(conditions, v1beta1.ConditionRunning, true, v1beta1.ReasonExperimentRunning, "Experiment is running", now)
	}
	return status
}

// terminalCondition is the condition that ends an Experiment. The zero value means that it continues.
type terminalCondition struct {
	state           v1beta1.ConditionType
	reason, message string
	cause           v1beta1.FailureCause
}

func newSuccess(reason, explanation string) terminalCondition {
	return terminalCondition{state: v1beta1.ConditionSucceeded, reason: reason, message: "Experiment has succeeded because " + explanation}
}

// newFailure adds what happened to an example trial, which may be nil.
func newFailure(cause v1beta1.FailureCause, explanation string, example *cachedTrial) terminalCondition {
	message := "Experiment has failed because " + explanation + describeUnrankedTrial(example)
	return terminalCondition{v1beta1.ConditionFailed, v1beta1.ReasonExperimentFailed, message, cause}
}

// getTerminalCondition returns the condition for statusErr and the trials' outcomes. isExhausted is true if the search has no more points.
func (p experimentPlan) getTerminalCondition(statusErr error, isExhausted bool) terminalCondition {
	spec, counts := &p.experiment.Spec, p.counts
	isBudgetSpent, isSpaceSpent := counts.finished >= getMaxTrialCount(p.experiment), isExhausted && counts.active == 0
	isOver := isBudgetSpent || isSpaceSpent || counts.isOutOfTime
	hasScore := counts.best != nil && !counts.best.hasTextObjective
	hasTooManyFailures := spec.MaxFailedTrialCount != nil && counts.failed >= max(*spec.MaxFailedTrialCount, 1)
	// A lower limit on failures does not undo a result, and a missing metric is the more useful cause.
	keepsSuccess := p.hadSucceeded && isOver
	onlyLacksMetric := isOver && counts.withoutMetric == counts.failed && !counts.hasSeenObjectives
	maxWithoutMetric := spec.MaxInitialTrialsWithoutMetric
	switch {
	case reconcileerror.IsInvalidSpec(statusErr):
		return newFailure(v1beta1.CauseInvalidSpec, "its spec is invalid: "+statusErr.Error(), counts.firstWithoutResult)
	case hasScore && spec.Objective.Goal != nil && !spec.Objective.Better(*spec.Objective.Goal, counts.best.scores[0]):
		return newSuccess(v1beta1.ReasonGoalReached, "its goal was reached")
	case counts.firstAmbiguous != nil:
		return newFailure(v1beta1.CauseMetricAmbiguous, "the name of its objective is ambiguous", counts.firstAmbiguous)
	case maxWithoutMetric != nil && counts.withoutMetric >= *maxWithoutMetric && !counts.hasSeenObjectives:
		explanation := fmt.Sprintf("its first %d trials ended without the objective", counts.withoutMetric)
		return newFailure(v1beta1.CauseMetricMissing, explanation, counts.firstWithoutMetric)
	case p.selection.codeVersionCount >= maxCodeChanges:
		explanation := fmt.Sprintf("its code has changed %d times while it ran, so its trials cannot be compared", p.selection.codeVersionCount)
		return newFailure(v1beta1.CauseCodeUnstable, explanation, nil)
	case hasTooManyFailures && !keepsSuccess && !onlyLacksMetric:
		return newFailure(v1beta1.CauseMaxFailedTrials, "maxFailedTrialCount was reached", counts.firstWithoutResult)
	case allTrialsFailedToStart(p.experiment, counts) && counts.active == 0:
		return newFailure(v1beta1.CauseTrialsCannotStart, "none of its trials can start", counts.firstWithoutResult)
	case !isOver:
		return terminalCondition{}
	}
	return p.getConditionAtLimit(isBudgetSpent)
}

// getConditionAtLimit returns the condition of an Experiment that has used up its trials, its time or its space.
func (p experimentPlan) getConditionAtLimit(isBudgetSpent bool) terminalCondition {
	counts := p.counts
	// An inherited result does not hide that every trial of this Experiment has failed.
	hasInheritedResult := counts.best != nil && counts.firstWithoutResult == nil
	hasResult := counts.hasOwnResult || hasInheritedResult
	switch {
	case !hasResult && counts.isOutOfTime:
		return newFailure(v1beta1.CauseMaxDuration, "maxDurationSeconds was reached before any trial had a result", counts.firstWithoutResult)
	case !hasResult && counts.withoutMetric > 0 && !counts.hasSeenObjectives:
		return newFailure(v1beta1.CauseMetricMissing, "no trial reported its objective", counts.firstWithoutMetric)
	case !hasResult:
		name := p.experiment.Spec.Objective.ObjectiveMetricName
		return newFailure(v1beta1.CauseNoResult, "no trial succeeded with a finite value of "+name, counts.firstWithoutResult)
	case isBudgetSpent:
		return newSuccess(v1beta1.ReasonMaxTrialsReached, "maxTrialCount was reached")
	case counts.isOutOfTime:
		return newSuccess(v1beta1.ReasonMaxDurationReached, "maxDurationSeconds was reached")
	case counts.best.Spec.Lineage != nil && !counts.isBestInherited:
		return newSuccess(v1beta1.ReasonSuggestionEndReached, "its schedule has run to its end")
	case len(p.selection.excluded) > 0:
		return newSuccess(v1beta1.ReasonSuggestionEndReached, "no point of its space is left, apart from those of killed or deleted trials")
	default:
		return newSuccess(v1beta1.ReasonSuggestionEndReached, "every point of its space was tried")
	}
}

func allTrialsFailedToStart(e *v1beta1.Experiment, counts trialCounts) bool {
	hasOnlyStartFailures := counts.failedToStart == counts.failed && !counts.hasOwnResult
	return e.Spec.MaxFailedTrialCount == nil && counts.failedToStart >= maxStartFailures && hasOnlyStartFailures
}

// describeUnrankedTrial returns a sentence about a trial that has no result.
func describeUnrankedTrial(trial *cachedTrial) string {
	switch {
	case trial == nil:
		return ""
	case trial.hasDiverged:
		return fmt.Sprintf(". %s has diverged: its objective ended as nan or inf", trial.Name)
	case trial.state == v1beta1.ConditionSucceeded:
		objective := trial.Spec.Objective
		return fmt.Sprintf(". %s reported %.100s", trial.Name, objective.Value(trial.Status.Observation, objective.ObjectiveMetricName))
	}
	return fmt.Sprintf(". %s: %s", trial.Name, condition.Find(trial.Status.Conditions, trial.state).Message)
}
