package experiment

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// cachedTrial is a Trial with the values that its Experiment derives from it, computed once. It is immutable.
type cachedTrial struct {
	*v1beta1.Trial
	state  v1beta1.ConditionType
	scores []float64 // It is nil unless the trial is ranked.

	isActive, hasDiverged, hasObjectives, isAmbiguous bool
	// hasTextObjective is true if the trial has succeeded with an objective that is not a number, as that of DARTS.
	hasTextObjective bool
	// isExpected is true from the Trial's creation until the watch shows it.
	isExpected bool

	pointKey, formatKey string
	labelVote           observation.LabelVote
}

func newCachedTrial(trial *v1beta1.Trial) *cachedTrial {
	objective, metrics := trial.Spec.Objective, trial.Status.Observation
	cached := &cachedTrial{
		Trial: trial, state: trial.State(), scores: trial.Scores(), isActive: !trial.Finished(), hasDiverged: trial.HasDiverged(),
		isAmbiguous: condition.Find(trial.Status.Conditions, v1beta1.ConditionMetricsUnavailable).Reason == v1beta1.ReasonMetricAmbiguous,
		pointKey:    getPointKey(getPoint(trial)), formatKey: observation.GetFormatKey(objective, &trial.Spec.MetricsCollector),
		labelVote: observation.NewLabelVote(trial),
	}
	if objective == nil {
		return cached
	}
	cached.hasObjectives = observation.GetMissingObjective(objective, metrics) == ""
	if cached.scores == nil && cached.state == v1beta1.ConditionSucceeded {
		_, err := strconv.ParseFloat(strings.TrimLeft(objective.Value(metrics, objective.ObjectiveMetricName), "+-"), 64)
		cached.hasTextObjective = errors.Is(err, strconv.ErrSyntax) && metrics != nil
	}
	return cached
}

// findTrial returns the index at which sorted trials have, or would have, trial.
func findTrial(trials []*cachedTrial, trial *v1beta1.Trial) (index int, exists bool) {
	return slices.BinarySearchFunc(trials, trial, func(a *cachedTrial, b *v1beta1.Trial) int { return v1beta1.CompareTrials(a.Trial, b) })
}

// trialCache holds each Experiment's Trials, oldest first. Listing them from the manager's cache would copy
// every Trial in every reconcile, and would miss those that have just been created.
type trialCache struct {
	mu                 sync.Mutex
	trialsByExperiment map[experimentKey][]*cachedTrial
}

// experimentKey includes the namespace, because anyone can write any UID into an owner reference.
type experimentKey struct {
	namespace string
	uid       types.UID
}

// newHandler returns the event handler that updates the cache and then enqueues the Trial's Experiment.
func (c *trialCache) newHandler() handler.TypedEventHandler[*v1beta1.Trial, reconcile.Request] {
	handle := func(queue workQueue, trial *v1beta1.Trial, update func(*v1beta1.Trial)) {
		if ref := trialtemplate.GetExperimentRef(trial); ref != nil {
			update(trial)
			queue.Add(reconcile.Request{Namespace: trial.Namespace, Name: ref.Name})
		}
	}
	return handler.TypedFuncs[*v1beta1.Trial, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1beta1.Trial], queue workQueue) {
			handle(queue, e.Object, c.addObserved)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1beta1.Trial], queue workQueue) {
			hasSameOwner := equality.Semantic.DeepEqual(e.ObjectOld.OwnerReferences, e.ObjectNew.OwnerReferences)
			if !hasSameOwner || v1beta1.CompareTrials(e.ObjectOld, e.ObjectNew) != 0 {
				handle(queue, e.ObjectOld, c.remove)
			}
			handle(queue, e.ObjectNew, c.addObserved)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1beta1.Trial], queue workQueue) {
			handle(queue, e.Object, c.remove)
		},
	}
}

func (c *trialCache) list(e *v1beta1.Experiment) []*cachedTrial {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.trialsByExperiment[experimentKey{e.Namespace, e.UID}])
}

// addObserved adds or replaces a Trial as the watch shows it.
func (c *trialCache) addObserved(trial *v1beta1.Trial) { c.add(newCachedTrial(trial)) }

// addExpected adds a Trial that has just been created, unless the watch has already shown it.
func (c *trialCache) addExpected(trial *v1beta1.Trial) {
	expected := newCachedTrial(trial)
	expected.isExpected = true
	c.add(expected)
}

// add and remove expect a Trial that an Experiment controls.
func (c *trialCache) add(trial *cachedTrial) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.trialsByExperiment == nil {
		c.trialsByExperiment = map[experimentKey][]*cachedTrial{}
	}
	key := experimentKey{trial.Namespace, trialtemplate.GetExperimentRef(trial.Trial).UID}
	trials := c.trialsByExperiment[key]
	if i, exists := findTrial(trials, trial.Trial); !exists {
		c.trialsByExperiment[key] = slices.Insert(trials, i, trial)
	} else if !trial.isExpected {
		trials[i] = trial
	}
}

func (c *trialCache) remove(trial *v1beta1.Trial) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := experimentKey{trial.Namespace, trialtemplate.GetExperimentRef(trial).UID}
	trials := c.trialsByExperiment[key]
	if i, exists := findTrial(trials, trial); exists && trials[i].UID == trial.UID {
		c.trialsByExperiment[key] = slices.Delete(trials, i, i+1)
	}
	if len(c.trialsByExperiment[key]) == 0 {
		delete(c.trialsByExperiment, key)
	}
}
