package experiment

import (
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// experimentPlan holds the actions of one reconcile, and the summary of the Trials from which computeStatus continues.
type experimentPlan struct {
	// newIndexes are those of the Trials to create.
	newIndexes   []int32
	requeueAfter time.Duration

	// experiment is a shallow copy whose status has every field that does not depend on the actions.
	experiment *v1beta1.Experiment
	// trials excludes those that the spec records as deleted.
	trials    []*cachedTrial
	selection trialSelection
	counts    trialCounts
	// isStatusFinal is true if the conditions do not change in this reconcile.
	isStatusFinal bool
	// isNew is true if no status is stored, and hadSucceeded while an Experiment that had succeeded is evaluated again.
	isNew, hadSucceeded bool
}

// planExperiment takes the results of observe. observeErr is nil, a BlockedError or an InvalidSpecError.
func planExperiment(observed observedState, observeErr error, now time.Time) experimentPlan {
	stored, trials := observed.experiment, excludeDeleted(observed.experiment, observed.trials)
	e := newPlannedExperiment(observed, trials, now)
	status := &e.Status
	plan := experimentPlan{
		experiment: e, trials: trials, selection: selectTrials(e, trials, observed.inherited),
		isNew: stored.Status.StartTime == nil, hadSucceeded: condition.IsTrue(stored.Status.Conditions, v1beta1.ConditionSucceeded),
	}
	setTrialLists(status, trials)
	status.TrialsRereading, status.Baseline = plan.selection.rereadingCount, plan.selection.baseline
	status.TrialsOutdated, status.TrialsUncounted = plan.selection.outdatedCount, plan.selection.uncountedCount
	if e.Finished() && isResultFinal(stored.Status, *status) {
		return experimentPlan{experiment: stored, trials: trials, isStatusFinal: true}
	}
	plan.counts = countOutcomes(status, plan.selection)
	plan.counts.isOutOfTime, plan.requeueAfter = advanceClock(e, observed, now)
	if status.TrialsRereading > 0 { // The trials' values cannot be compared until they have been read again.
		plan.isStatusFinal = true
		return plan
	}
	rankTrials(e, plan.selection.modelled, observed.inherited, &plan.counts)

	isEnding := e.Finished() || plan.getTerminalCondition(observeErr, false).state != ""
	if !isEnding && !e.Spec.Suspend && !allTrialsFailedToStart(e, plan.counts) {
		parallelism := ptr.Deref(e.Spec.ParallelTrialCount, v1beta1.DefaultParallelTrialCount)
		count := min(parallelism, getMaxTrialCount(e)-plan.counts.finished) - plan.counts.active
		plan.newIndexes = findFreeIndexes(trials, e.Spec.DeletedTrials, count)
	}
	return plan
}

// newPlannedExperiment returns a shallow copy of the Experiment with the part of the next status on which the rest depends.
func newPlannedExperiment(observed observedState, trials []*cachedTrial, now time.Time) *v1beta1.Experiment {
	e, stored := *observed.experiment, observed.experiment.Status
	e.Status = v1beta1.ExperimentStatus{
		StartTime: stored.StartTime, CompletionTime: stored.CompletionTime, Conditions: slices.Clone(stored.Conditions),
		Clock: stored.Clock.DeepCopy(), FailureCause: stored.FailureCause, RestartedAfter: stored.RestartedAfter, CodeDigest: stored.CodeDigest,
		Rerun: max(e.Spec.Rerun, stored.Rerun), TrialsDeleted: int32(len(e.Spec.DeletedTrials)),
	}
	status := &e.Status
	if status.StartTime == nil {
		status.StartTime = &metav1.Time{Time: now}
		condition.Set(&status.Conditions, v1beta1.ConditionCreated, true, v1beta1.ReasonExperimentCreated, createdMessage, now)
	}
	if e.Finished() && observed.experiment.IsRestartPending() {
		status.CompletionTime, status.FailureCause = nil, ""
		if len(trials) > 0 {
			status.RestartedAfter = max(trials[len(trials)-1].Spec.Index, 1) // Katib's trials have the index 0.
		}
		condition.Remove(&status.Conditions, v1beta1.ConditionSucceeded)
		condition.Remove(&status.Conditions, v1beta1.ConditionFailed)
		condition.Set(&status.Conditions, v1beta1.ConditionRestarting, true, v1beta1.ReasonExperimentRestarting, "Experiment is restarted", now)
	}
	if !e.Finished() {
		status.CodeDigest = getCurrentCodeDigest(&e, trials, observed.changedCode)
	}
	// Newly submitted code gets the whole time budget, as it gets the whole trial budget.
	hasNewCode := e.Spec.Code != nil && e.Spec.Code.AcceptedThrough == 0 && stored.CodeDigest != status.CodeDigest
	if hasNewCode && status.Rerun > stored.Rerun {
		status.Clock = nil
	}
	return &e
}

// getCurrentCodeDigest returns the digest of changedCode if it is set. Otherwise it returns that of the code that the
// latest trial ran or, if none has been created since the last submission, of the submitted code.
func getCurrentCodeDigest(e *v1beta1.Experiment, trials []*cachedTrial, changedCode *v1beta1.CodeVersion) string {
	switch {
	case e.Spec.Code == nil:
		return ""
	case changedCode != nil:
		return changedCode.Digest
	case len(trials) > 0:
		latest := trials[len(trials)-1]
		if digest := latest.GetCode().Digest; digest != "" && latest.Spec.Index > e.Spec.Code.SubmittedAfter {
			return digest
		}
	}
	return e.Spec.Code.Digest
}

// isResultFinal reports whether a finished Experiment keeps its stored status. A result of Regatta's or of Katib's
// stays as it is whatever happens to its Trials, unless the spec records one as deleted.
func isResultFinal(stored, planned v1beta1.ExperimentStatus) bool {
	unsettledCount := stored.TrialsPending + stored.TrialsRunning + stored.TrialsRereading + planned.TrialsPending + planned.TrialsRunning
	return unsettledCount == 0 && planned.Trials <= stored.Trials && planned.TrialsDeleted == stored.TrialsDeleted
}

func getMaxTrialCount(e *v1beta1.Experiment) int32 {
	return ptr.Deref(e.Spec.MaxTrialCount, math.MaxInt32)
}

// findFreeIndexes returns the count lowest indexes that no trial has, and that no deleted trial had.
func findFreeIndexes(trials []*cachedTrial, deleted []v1beta1.DeletedTrial, count int32) (free []int32) {
	for index := int32(1); int32(len(free)) < count; index++ {
		for len(trials) > 0 && trials[0].Spec.Index < index {
			trials = trials[1:]
		}
		isTaken := len(trials) > 0 && trials[0].Spec.Index == index
		if !isTaken && !slices.ContainsFunc(deleted, func(trial v1beta1.DeletedTrial) bool { return trial.Index == index }) {
			free = append(free, index)
		}
	}
	return free
}

// getTrialsToKill returns the active trials of an Experiment whose stored status is finished.
func getTrialsToKill(e *v1beta1.Experiment, trials []*cachedTrial) []*cachedTrial {
	if !e.Finished() || e.Spec.KeepRunningTrials || e.Status.TrialsRereading > 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(trials), func(trial *cachedTrial) bool { return !trial.isActive || trial.Spec.Kill })
}

// advanceClock updates e.Status.Clock for an Experiment with a time budget. The clock stops while the Experiment is suspended
// or its pods may not run. It is stored periodically, since such a pause can begin without an event.
func advanceClock(e *v1beta1.Experiment, observed observedState, now time.Time) (isOutOfTime bool, requeueAfter time.Duration) {
	if e.Spec.MaxDurationSeconds == nil || e.Finished() {
		if e.Status.Clock != nil {
			e.Status.Clock.Since = nil
		}
		return false, 0
	}
	if e.Status.Clock == nil {
		e.Status.Clock = &v1beta1.Clock{}
	}
	clock, budget := e.Status.Clock, time.Duration(min(*e.Spec.MaxDurationSeconds, 1<<32))*time.Second
	wasRunning, isRunning := clock.Since != nil, !e.Spec.Suspend && !observed.isPaused
	var unstored time.Duration
	if wasRunning && !observed.isPaused {
		unstored = max(min(now.Sub(clock.Since.Time), now.Sub(observed.runnableSince)), 0)
	}
	storeInterval, remaining := min(max(budget/20, time.Second), time.Minute), budget-clock.Elapsed.Duration-unstored
	if unstored >= storeInterval || isRunning != wasRunning || remaining <= 0 {
		clock.Elapsed.Duration += unstored
		clock.Since, unstored = nil, 0
		if isRunning && remaining > 0 {
			clock.Since = new(metav1.NewMicroTime(now.Truncate(time.Microsecond)))
		}
	}
	if isRunning && remaining > 0 {
		requeueAfter = min(remaining, storeInterval-unstored)
	}
	return remaining <= 0, requeueAfter
}
