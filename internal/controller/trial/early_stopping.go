package trial

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/search"
)

// earlyStoppingResult holds the milestones that the attempt attemptID has newly reached.
type earlyStoppingResult struct {
	attemptID  types.UID
	milestones []v1beta1.Milestone
	// stopReason is set if the Trial is to stop at one of them.
	stopReason string
	// hasStaleMilestones is true if the stored milestones are of another label than the objective now has.
	hasStaleMilestones bool
}

// evaluateEarlyStopping compares a Trial with its peers in index. stopper is nil if the Trial has no early stopping.
func evaluateEarlyStopping(observed observedState, stopper *search.Stopper, index *milestoneIndex) (result earlyStoppingResult) {
	trial, candidates := observed.trial, observed.ranked
	if stopper == nil || trial.Status.StopReason != "" {
		return result
	}
	// All milestones come from one attempt. If that attempt is no longer ranked, has restarted, or reports another label,
	// they start again.
	var lastStep int64
	if stored, i := trial.Status.Milestones, findAttempt(candidates, trial.Status.MilestonesOf); len(stored) > 0 && i >= 0 {
		candidates = candidates[i : i+1]
		hasObjective := observation.HasObjective(candidates[0].Metrics)
		result.hasStaleMilestones = hasObjective && getAttemptLabel(trial, candidates[0]) != getStoredLabel(trial)
		if !result.hasStaleMilestones {
			lastStep = stored[len(stored)-1].Step
		}
	}
	i := slices.IndexFunc(candidates, func(a Attempt) bool {
		return !a.IsTentative && len(a.Metrics.Metrics) > 0 && a.Metrics.Metrics[0].Latest.Step >= stopper.NextStep(lastStep)
	})
	if i < 0 {
		return result
	}
	attempt, codeDigest := candidates[i], trial.GetCode().Digest
	if observed.code != nil {
		codeDigest = observed.code.Digest
	}
	var peers []search.Progress
	if trial.Annotations[wellknown.AnnotationBaseline] != "true" {
		peers = index.getPeers(trial, getAttemptLabel(trial, attempt), codeDigest)
	}
	result.attemptID = getCurveID(attempt)
	// The trial has passed the milestones of its earlier runs, so those are not compared with the peers again.
	curve := attempt.Log.GetObjectiveCurve()
	inherited := slices.DeleteFunc(slices.Clone(curve), func(p regatta.Point) bool { return p.Step > attempt.InheritedSteps })
	result.milestones, _ = computeMilestones(trial, stopper, lastStep, inherited, nil)
	if len(result.milestones) > 0 {
		lastStep = result.milestones[len(result.milestones)-1].Step
	}
	reached, stopReason := computeMilestones(trial, stopper, lastStep, curve, peers)
	result.milestones, result.stopReason = append(result.milestones, reached...), stopReason
	return result
}

// getCurveID returns the value of status.milestonesOf for attempt. It changes when the start of the attempt's curve does.
func getCurveID(attempt Attempt) types.UID {
	if attempt.RunCount == 0 {
		return attempt.ID
	}
	return types.UID(fmt.Sprintf("%s/%d/%d", attempt.ID, attempt.RunCount, attempt.InheritedSteps))
}

func findAttempt(attempts []Attempt, curveID types.UID) int {
	return slices.IndexFunc(attempts, func(a Attempt) bool { return getCurveID(a) == curveID })
}

// getAttemptLabel returns the label under which attempt reports the objective.
func getAttemptLabel(trial *v1beta1.Trial, attempt Attempt) string {
	return cmp.Or(attempt.Metrics.Metrics[0].Label, trial.Spec.Objective.ObjectiveMetricName)
}

// getStoredLabel returns the label of the objective in trial's status, or "".
func getStoredLabel(trial *v1beta1.Trial) string {
	if stored := trial.Status.Observation; stored != nil && len(stored.Metrics) > 0 {
		return stored.Metrics[0].GetLabel()
	}
	return ""
}

// computeMilestones returns the milestones of curve after lastStep, and the reason to stop at the first that fails, or "".
func computeMilestones(
	trial *v1beta1.Trial, stopper *search.Stopper, lastStep int64, curve []regatta.Point, peers []search.Progress,
) (milestones []v1beta1.Milestone, stopReason string) {
	formatValue := func(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }
	var values []float64
	for step := stopper.NextStep(lastStep); len(curve) > 0 && step <= curve[len(curve)-1].Step; step = stopper.NextStep(step) {
		for len(values) < len(curve) && curve[len(values)].Step <= step {
			values = append(values, parseValue(curve[len(values)].Value))
		}
		milestone := stopper.Milestone(step, values)
		milestones = append(milestones, v1beta1.Milestone{Step: step, Best: formatValue(milestone.Best), Mean: formatValue(milestone.Mean)})
		threshold, stops := stopper.Stops(milestone, slices.Values(peers))
		if !stops || stopReason != "" {
			continue
		}
		name := trial.Spec.Objective.ObjectiveMetricName
		cause := fmt.Sprintf("best %s %.6g, threshold %.6g", name, milestone.Best, threshold)
		if milestone.Diverged {
			cause = name + " has diverged"
		}
		stopReason = fmt.Sprintf("%s pruned the trial at step %d: %s", trial.Spec.EarlyStopping.AlgorithmName, step, cause)
	}
	return milestones, stopReason
}

// parseValue returns NaN if text is not a number.
func parseValue(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return math.NaN()
	}
	return value
}

// milestoneIndex holds the parsed milestones of each Experiment's trials, so that early stopping neither lists nor parses them.
type milestoneIndex struct {
	mu           sync.Mutex
	byExperiment map[string]map[types.UID]indexedProgress
}

type indexedProgress struct {
	search.Progress
	label, codeDigest string
}

// newHandler returns the event handler that keeps the index up to date.
func (index *milestoneIndex) newHandler() handler.TypedEventHandler[*v1beta1.Trial, reconcile.Request] {
	return handler.TypedFuncs[*v1beta1.Trial, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1beta1.Trial], _ workQueue) {
			index.update(nil, e.Object)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1beta1.Trial], _ workQueue) {
			index.update(e.ObjectOld, e.ObjectNew)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1beta1.Trial], _ workQueue) {
			index.update(e.Object, nil)
		},
	}
}

// update replaces one version of a Trial with another. Either may be nil.
func (index *milestoneIndex) update(old, current *v1beta1.Trial) {
	index.mu.Lock()
	defer index.mu.Unlock()
	if key := getExperimentKey(old); key != "" {
		delete(index.byExperiment[key], old.UID)
		if len(index.byExperiment[key]) == 0 {
			delete(index.byExperiment, key)
		}
	}
	key := getExperimentKey(current)
	hasMilestones := key != "" && len(current.Status.Milestones) > 0 && current.Spec.Objective != nil
	// The early values of a trial that diverged later would stop trials that do not diverge.
	if !hasMilestones || current.HasDiverged() {
		return
	}
	if index.byExperiment == nil {
		index.byExperiment = map[string]map[types.UID]indexedProgress{}
	}
	if index.byExperiment[key] == nil {
		index.byExperiment[key] = map[types.UID]indexedProgress{}
	}
	index.byExperiment[key][current.UID] = indexedProgress{getProgress(current), getStoredLabel(current), current.GetCode().Digest}
}

// getExperimentKey includes the namespace, because anyone can write any UID into an owner reference.
func getExperimentKey(trial *v1beta1.Trial) string {
	if trial == nil || trialtemplate.GetExperimentRef(trial) == nil {
		return ""
	}
	return trial.Namespace + "/" + string(trialtemplate.GetExperimentRef(trial).UID)
}

func getProgress(trial *v1beta1.Trial) search.Progress {
	progress := search.Progress{Succeeded: trial.State() == v1beta1.ConditionSucceeded}
	for _, m := range trial.Status.Milestones {
		progress.Milestones = append(progress.Milestones, search.Milestone{Step: m.Step, Best: parseValue(m.Best), Mean: parseValue(m.Mean)})
	}
	return progress
}

// getPeers returns the progress of the Experiment's other trials that ran the same code and reported the same label.
func (index *milestoneIndex) getPeers(trial *v1beta1.Trial, label, codeDigest string) []search.Progress {
	index.mu.Lock()
	defer index.mu.Unlock()
	var peers []search.Progress
	for uid, other := range index.byExperiment[getExperimentKey(trial)] {
		if uid != trial.UID && other.label == label && other.codeDigest == codeDigest {
			peers = append(peers, other.Progress)
		}
	}
	return peers
}
