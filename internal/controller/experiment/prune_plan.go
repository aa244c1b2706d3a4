package experiment

import (
	"slices"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/text/indexset"
	"github.com/regatta-ml/regatta/search"
)

// planOutputs returns the status.outputs that is stored together with status, so no stored status names a best trial that it prunes.
func planOutputs(
	observed observedState, trials []*cachedTrial, status v1beta1.ExperimentStatus, render trialtemplate.Config,
) (outputs v1beta1.OutputsStatus) {
	e, stored := *observed.experiment, observed.experiment.Status.Outputs
	e.Status = status
	hasOutput := func(trial *cachedTrial) bool { return trial.Spec.Output != nil }
	if !render.RunsLocally && (trialtemplate.IsPBT(&e) || slices.ContainsFunc(trials, hasOutput)) {
		outputs.HelperImage = render.Image
	}
	canPrune := e.Spec.Outputs.GetKeepBest() > 0 || trialtemplate.IsPBT(&e)
	if !canPrune && stored.PrunedIndexes == "" {
		return outputs
	}
	wasPruned, wasPending := indexset.ParseOrEmpty(stored.PrunedIndexes), indexset.ParseOrEmpty(stored.PendingIndexes)
	var pruned, pending []int
	var candidates []*cachedTrial
	for _, trial := range trials {
		switch index := int(trial.Spec.Index); {
		case trial.isActive || !hasOutput(trial): // An active trial whose index was pruned replaces one that kubectl deleted.
		case wasPending.Has(index) && !observed.removedIndexes.Has(index):
			pruned, pending = append(pruned, index), append(pending, index)
		case wasPruned.Has(index):
			pruned = append(pruned, index)
		default:
			candidates = append(candidates, trial)
		}
	}
	if canPrune && status.TrialsRereading == 0 {
		selected := selectPrunedTrials(&e, trials, candidates)
		for _, trial := range selected[:min(len(selected), indexset.MaxCount-len(pruned))] {
			pruned, pending = append(pruned, int(trial.Spec.Index)), append(pending, int(trial.Spec.Index))
		}
	}
	outputs.PrunedIndexes, outputs.PendingIndexes = indexset.New(pruned).String(), indexset.New(pending).String()
	return outputs
}

// selectPrunedTrials returns those of candidates whose directories are no longer needed. It keeps the directory of a trial that
// is not ranked, unless that has diverged: it may explain a failure, or be ranked after another edit.
func selectPrunedTrials(e *v1beta1.Experiment, trials, candidates []*cachedTrial) (selected []*cachedTrial) {
	var ranked []*cachedTrial
	for _, trial := range candidates {
		switch {
		case trial.Spec.Index < 1 || e.IsOutdated(trial.Trial):
		case trial.hasDiverged:
			selected = append(selected, trial)
		case e.GetScores(trial.Trial) != nil:
			ranked = append(ranked, trial)
		}
	}
	slices.SortStableFunc(ranked, func(a, b *cachedTrial) int { return e.Spec.Objective.CompareScores(a.scores, b.scores) })
	keptCount := max(int(e.Spec.Outputs.GetKeepBest()), 1)
	selected = append(selected, ranked[min(keptCount, len(ranked)):]...)
	if len(selected) == 0 {
		return nil
	}
	isPossibleParent := findPossibleParents(e, trials)
	return slices.DeleteFunc(selected, func(trial *cachedTrial) bool {
		isBest := trial.Name == e.Status.CurrentOptimalTrial.BestTrialName || slices.Contains(e.Status.ParetoTrialList, trial.Name)
		return isBest || isPossibleParent(trial)
	})
}

// findPossibleParents returns a function that reports whether a trial may still start from a copy of another's directory.
func findPossibleParents(e *v1beta1.Experiment, trials []*cachedTrial) func(*cachedTrial) bool {
	// A point that has run again is represented by its latest trial.
	latestByPoint := map[string]*cachedTrial{}
	for _, deleted := range e.Spec.DeletedTrials {
		if deleted.Lineage != nil && !deleted.IsUncounted {
			trial := newDeletedTrial(deleted)
			latestByPoint[trial.pointKey] = trial
		}
	}
	isNeeded := map[string]bool{}
	for _, trial := range trials {
		if trial.Spec.Lineage == nil {
			continue
		}
		if trial.isActive {
			isNeeded[trial.Spec.Lineage.Parent] = true
		}
		if !e.IsOutdated(trial.Trial) {
			latestByPoint[trial.pointKey] = trial
		}
	}
	if len(latestByPoint) == 0 {
		return func(trial *cachedTrial) bool { return isNeeded[trial.Name] }
	}
	var lineages []search.Lineage
	for _, trial := range latestByPoint {
		lineages = append(lineages, getSearchLineage(trial))
		if trial.scores == nil && !trial.hasDiverged { // Its point can run again, from the same parent.
			isNeeded[trial.Spec.Lineage.Parent] = true
		}
	}
	study, err := e.Spec.NewStudy(0)
	if err != nil {
		return func(*cachedTrial) bool { return true }
	}
	canBeChosen := study.FindPossibleParents(lineages)
	return func(trial *cachedTrial) bool {
		return isNeeded[trial.Name] || trial.Spec.Lineage != nil && canBeChosen(getSearchLineage(trial))
	}
}

func getSearchLineage(trial *cachedTrial) search.Lineage {
	return search.Lineage{Round: int(trial.Spec.Lineage.Round), Place: int(trial.Spec.Lineage.Place)}
}
