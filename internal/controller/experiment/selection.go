package experiment

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/search"
)

// maxOutdatedReruns is how many of the best outdated points run first under new code.
const maxOutdatedReruns = 3

// trialSelection classifies an Experiment's trials by their effect on its search and its budget.
type trialSelection struct {
	// modelled holds the trials that the search models: those that are active, and those whose own program decided their outcome.
	modelled []*cachedTrial
	// excluded holds the points that the search does not model and that do not run again.
	excluded []search.Params
	// reruns holds the points that run before any new one.
	reruns []trialtemplate.Point
	// rereads holds the trials whose spec must be changed to read their metrics as the Experiment now does.
	rereads      []*cachedTrial
	metricLabels map[string]string

	space currentSpace
	// startPointKey is the key of the first point to try, if there is one, and baseline describes its trial.
	startPointKey string
	baseline      *v1beta1.Baseline

	disruptedCount, outdatedCount, uncountedCount, rereadingCount int32
	// codeVersionCount is how many versions of the code have been outdated since the last submission.
	codeVersionCount int
}

// selectTrials expects the Experiment's status to have the planned CodeDigest and RestartedAfter, and sets its MetricLabels.
func selectTrials(e *v1beta1.Experiment, trials []*cachedTrial, inherited []inheritedResult) trialSelection {
	selection := trialSelection{space: newCurrentSpace(e)}
	var outdated []*cachedTrial
	current := make([]*cachedTrial, 0, len(trials))
	for _, trial := range trials {
		switch {
		case !trial.isActive && e.IsOutdated(trial.Trial):
			outdated = append(outdated, trial)
		case !trial.isActive && e.IsCancelled(trial.Trial):
			selection.reruns = append(selection.reruns, getPoint(trial.Trial))
		default:
			current = append(current, trial)
			continue
		}
		if !e.UsesBudget(trial.Trial) {
			selection.uncountedCount++
		}
	}
	selection.codeVersionCount = countRecentCodeVersions(e, outdated)
	selection.outdatedCount = int32(len(outdated))
	selection.planRereads(e, current)
	e.Status.MetricLabels = selection.metricLabels // They determine which inherited results are outdated.
	selection.addModelled(e, current)
	selection.selectBaseline(e, current)
	selection.reruns = append(selection.reruns, getRetriedPoints(e, outdated)...)
	selection.reruns = append(selection.reruns, selection.getBestOutdatedPoints(e, outdated, inherited)...)
	selection.dropCompletedReruns()
	selection.resolveReruns(current)
	return selection
}

// addModelled leaves out the trials that a user or the machine ended. A trial of a schedule stays, as one with
// no result, since the schedule counts its members.
func (s *trialSelection) addModelled(e *v1beta1.Experiment, current []*cachedTrial) {
	s.modelled = make([]*cachedTrial, 0, len(current))
	for _, trial := range current {
		isDisrupted := trial.state == v1beta1.ConditionFailed && len(trial.Status.LostJobs) >= wellknown.MaxLostJobs &&
			trial.Status.FailedAttempts == 0
		isInterrupted := isDisrupted || trial.state == v1beta1.ConditionKilled
		if !isInterrupted || trial.Spec.Lineage != nil {
			s.modelled = append(s.modelled, trial)
			continue
		}
		s.excluded = append(s.excluded, v1beta1.Params(trial.Spec.ParameterAssignments))
		if isDisrupted {
			s.disruptedCount++
		}
	}
	for _, deleted := range e.Spec.DeletedTrials {
		if deleted.IsUncounted { // It was outdated or cancelled, so its point is still to be tried.
			s.uncountedCount++
			continue
		}
		if deleted.Lineage == nil {
			s.excluded = append(s.excluded, v1beta1.Params(deleted.ParameterAssignments))
			continue
		}
		placeholder := newDeletedTrial(deleted)
		index, _ := findTrial(s.modelled, placeholder.Trial)
		s.modelled = slices.Insert(s.modelled, index, placeholder)
	}
}

// newDeletedTrial represents a deleted trial as one that was killed.
func newDeletedTrial(deleted v1beta1.DeletedTrial) *cachedTrial {
	trial := &v1beta1.Trial{Name: deleted.Name, UID: types.UID(deleted.Name)}
	trial.Spec = v1beta1.TrialSpec{Index: deleted.Index, ParameterAssignments: deleted.ParameterAssignments, Lineage: deleted.Lineage}
	condition.Set(&trial.Status.Conditions, v1beta1.ConditionKilled, true, "", "", time.Time{})
	return newCachedTrial(trial)
}

func countRecentCodeVersions(e *v1beta1.Experiment, outdated []*cachedTrial) int {
	digests := map[string]bool{}
	for _, trial := range outdated {
		if trial.Spec.Index > e.Spec.Code.SubmittedAfter {
			digests[trial.GetCode().Digest] = true
		}
	}
	return len(digests)
}

// getRetriedPoints returns the points of the retried trials among outdated, apart from those that have run again since.
func getRetriedPoints(e *v1beta1.Experiment, outdated []*cachedTrial) (points []trialtemplate.Point) {
	hasRunLater := map[string]bool{}
	for _, trial := range slices.Backward(outdated) {
		if !hasRunLater[trial.pointKey] && trial.Spec.Lineage == nil && e.IsRetried(trial.Trial) {
			points = append(points, getPoint(trial.Trial))
		}
		hasRunLater[trial.pointKey] = true
	}
	slices.Reverse(points)
	return points
}

// getBestOutdatedPoints returns the points of the current space that did best under earlier code.
func (s *trialSelection) getBestOutdatedPoints(
	e *v1beta1.Experiment, outdated []*cachedTrial, inherited []inheritedResult,
) []trialtemplate.Point {
	for _, result := range inherited {
		if !result.isComparable(e) {
			outdated = append(outdated, result.cachedTrial)
		}
	}
	ranked := slices.DeleteFunc(outdated, func(trial *cachedTrial) bool { return trial.scores == nil || trial.Spec.Lineage != nil })
	slices.SortStableFunc(ranked, func(a, b *cachedTrial) int { return e.Spec.Objective.CompareScores(a.scores, b.scores) })
	var points []trialtemplate.Point
	for _, trial := range ranked {
		if len(points) < maxOutdatedReruns && !s.space.excludesTrial(trial) {
			points = append(points, getPoint(trial.Trial))
		}
	}
	return points
}

// dropCompletedReruns removes the duplicates, and the points that a later trial has run.
func (s *trialSelection) dropCompletedReruns() {
	if len(s.reruns) == 0 {
		return
	}
	isTaken := make(map[string]bool, len(s.modelled))
	for _, trial := range s.modelled {
		isTaken[trial.pointKey] = true
	}
	for _, params := range s.excluded {
		isTaken[getPointKey(trialtemplate.Point{Params: params})] = true
	}
	var pending []trialtemplate.Point
	for _, rerun := range s.reruns {
		if key := getPointKey(rerun); !isTaken[key] {
			isTaken[key] = true
			pending = append(pending, rerun)
		}
	}
	s.reruns = pending
}

// excludeDeleted drops the Trials that the spec records as deleted, which the cache may still hold.
func excludeDeleted(e *v1beta1.Experiment, trials []*cachedTrial) []*cachedTrial {
	if len(e.Spec.DeletedTrials) == 0 {
		return trials
	}
	deletedNames := map[string]bool{}
	for _, deleted := range e.Spec.DeletedTrials {
		deletedNames[deleted.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(trials), func(trial *cachedTrial) bool { return deletedNames[trial.Name] })
}
