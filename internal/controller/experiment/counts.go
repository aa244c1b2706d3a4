package experiment

import (
	"slices"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/search"
)

// trialCounts summarises the outcomes of an Experiment's trials.
type trialCounts struct {
	active, finished, failed, failedToStart, withoutMetric int32

	best, firstWithoutResult, firstWithoutMetric, firstAmbiguous *cachedTrial

	hasOwnResult, isBestInherited, hasSeenObjectives, isOutOfTime bool
}

// setTrialLists sets the counts and the lists of status, which cover every Trial.
func setTrialLists(status *v1beta1.ExperimentStatus, trials []*cachedTrial) {
	for _, trial := range slices.Backward(trials) {
		count, list := getStateFields(status, trial.state)
		*count++
		if len(*list) < v1beta1.MaxListedTrials {
			*list = append(*list, trial.Name)
		}
		if trial.hasDiverged {
			status.TrialsDiverged++
		}
	}
	for _, list := range [][]string{
		status.PendingTrialList, status.RunningTrialList, status.SucceededTrialList, status.FailedTrialList,
		status.KilledTrialList, status.EarlyStoppedTrialList, status.MetricsUnavailableTrialList,
	} {
		slices.Reverse(list)
	}
	status.Trials = int32(len(trials))
}

// countOutcomes counts the outcomes of the trials that the search models. status must have its counts.
func countOutcomes(status *v1beta1.ExperimentStatus, selection trialSelection) trialCounts {
	counts := trialCounts{
		active: status.TrialsPending + status.TrialsRunning, finished: status.GetSpentTrialCount(), failed: selection.disruptedCount,
	}
	for _, trial := range slices.Backward(selection.modelled) {
		counts.hasSeenObjectives = counts.hasSeenObjectives || trial.hasObjectives
		if trial.isActive || trial.state == v1beta1.ConditionKilled {
			continue
		}
		if trial.scores != nil || trial.hasTextObjective {
			counts.hasOwnResult = true
			continue
		}
		counts.firstWithoutResult = trial
		if selection.space.excludesTrial(trial) { // Narrowing a range is a way to fix failures.
			continue
		}
		switch trial.state {
		case v1beta1.ConditionFailed:
			counts.failed++
			if failure := trial.Status.LastFailure; failure != nil && podstatus.IsStartFailure(failure.ExitCode, failure.Reason) {
				counts.failedToStart++
			}
		case v1beta1.ConditionMetricsUnavailable:
			counts.failed++
			counts.withoutMetric++
			counts.firstWithoutMetric = trial
			if trial.isAmbiguous {
				counts.firstAmbiguous = trial
			}
		}
	}
	return counts
}

// rankTrials puts the best trial and the Pareto set into the Experiment's status and counts.
func rankTrials(e *v1beta1.Experiment, trials []*cachedTrial, inherited []inheritedResult, counts *trialCounts) {
	objective := e.Spec.Objective
	ranked := make([]*cachedTrial, 0, len(trials)+len(inherited))
	for _, trial := range trials {
		if trial.scores != nil {
			ranked = append(ranked, trial)
		} else if trial.hasTextObjective {
			counts.best = trial // The latest text is the best while no trial has a number.
		}
	}
	ownCount := len(ranked)
	for _, result := range inherited {
		if result.isComparable(e) {
			ranked = append(ranked, result.cachedTrial)
		}
	}
	for i, trial := range ranked {
		if i == 0 || objective.CompareScores(trial.scores, counts.best.scores) < 0 {
			counts.best, counts.isBestInherited = trial, i >= ownCount
		}
	}
	e.Status.ParetoTrialList = getParetoSet(objective, ranked)
	if best := counts.best; best != nil {
		e.Status.CurrentOptimalTrial = *(&v1beta1.OptimalTrial{
			BestTrialName: best.Name, ParameterAssignments: e.Spec.GetReportedAssignments(best.Spec.ParameterAssignments),
			Observation: *best.Status.Observation, Inherited: counts.isBestInherited,
		}).DeepCopy()
	}
}

func getStateFields(status *v1beta1.ExperimentStatus, state v1beta1.ConditionType) (count *int32, list *[]string) {
	switch state {
	case v1beta1.ConditionSucceeded:
		return &status.TrialsSucceeded, &status.SucceededTrialList
	case v1beta1.ConditionFailed:
		return &status.TrialsFailed, &status.FailedTrialList
	case v1beta1.ConditionKilled:
		return &status.TrialsKilled, &status.KilledTrialList
	case v1beta1.ConditionEarlyStopped:
		return &status.TrialsEarlyStopped, &status.EarlyStoppedTrialList
	case v1beta1.ConditionMetricsUnavailable:
		return &status.TrialMetricsUnavailable, &status.MetricsUnavailableTrialList
	case v1beta1.ConditionRunning:
		return &status.TrialsRunning, &status.RunningTrialList
	default:
		return &status.TrialsPending, &status.PendingTrialList
	}
}

// getParetoSet names the non-dominated trials, ordered by the first objective. It samples them evenly above MaxListedTrials.
func getParetoSet(objective *v1beta1.ObjectiveSpec, trials []*cachedTrial) (names []string) {
	if objective == nil || len(objective.AdditionalObjectives) == 0 {
		return nil
	}
	objectives := objective.Objectives()
	trials = slices.DeleteFunc(slices.Clone(trials), func(t *cachedTrial) bool { return len(t.scores) != len(objectives) })
	losses := make([][]float64, len(trials))
	for i, trial := range trials {
		for k, score := range trial.scores {
			losses[i] = append(losses[i], objectives[k].Type.Direction().Loss(score))
		}
	}
	set := search.ParetoSet(losses)
	count := min(len(set), v1beta1.MaxListedTrials)
	for i := range count {
		names = append(names, trials[set[i*(len(set)-1)/max(count-1, 1)]].Name)
	}
	return names
}
