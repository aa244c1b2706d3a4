package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/cli/tunespec"
	"github.com/regatta-ml/regatta/internal/workload"
)

// resolveSearchName renames the generated Experiment of regatta tune after the stored search that it continues or, with none, to a
// free name. Searches are matched by their specs, so the digest in a name need be neither unique nor stable between releases.
// If isReplacing is true, the chosen search will be deleted, so one with other objectives is never chosen.
func (c *cluster) resolveSearchName(ctx context.Context, in *workload.Input, isReplacing bool) error {
	desired := in.Decode().(*v1beta1.Experiment)
	var list v1beta1.ExperimentList
	if err := c.List(ctx, &list, client.InNamespace(desired.Namespace)); err != nil {
		return err
	}
	slices.SortFunc(list.Items, func(a, b v1beta1.Experiment) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	isTaken := map[string]bool{}
	name, bestMatch := desired.Name, matchNone
	for i := range list.Items {
		stored := &list.Items[i]
		isTaken[stored.Name] = true
		if !tunespec.HaveSameStem(stored.Name, desired.Name) {
			continue
		}
		match := matchSearch(stored, desired)
		if match == matchCorrection {
			canCorrect, err := c.canCorrectObjective(ctx, stored)
			if err != nil {
				return err
			}
			if !canCorrect || isReplacing {
				continue
			}
		}
		if match > bestMatch {
			name, bestMatch = stored.Name, match
		}
	}
	for bestMatch == matchNone && isTaken[name] {
		name = tunespec.GetNextName(name)
	}
	in.Object.SetName(name)
	return nil
}

// searchMatch is how closely a stored search matches a command. A higher one is closer.
type searchMatch int

const (
	matchNone searchMatch = iota
	// matchCorrection means that the command seems to correct the stored search's objective.
	matchCorrection
	// matchObjectives means that only the way of reading the same objectives differs, or the goal.
	matchObjectives
	// matchExact means that only the budgets differ.
	matchExact
)

func matchSearch(stored, desired *v1beta1.Experiment) searchMatch {
	if stored.Spec.Objective == nil || stored.Spec.DecodeError != "" || !workload.CanContinueAs(stored, desired) {
		return matchNone
	}
	old, next := stored.Spec.Objective, desired.Spec.Objective
	hasSameFilters := slices.Equal(stored.Spec.MetricsCollectorSpec.Filters(), desired.Spec.MetricsCollectorSpec.Filters())
	hasSameMetrics := slices.Equal(old.MetricNames(), next.MetricNames()) && ptr.Equal(old.Goal, next.Goal)
	switch {
	case !slices.Equal(old.Objectives(), next.Objectives()):
		hasResult := stored.Status.CurrentOptimalTrial.BestTrialName != ""
		if !hasResult || slices.EqualFunc(old.Objectives(), next.Objectives(), areRelatedObjectives) {
			return matchCorrection
		}
		return matchNone
	case hasSameFilters && hasSameMetrics:
		return matchExact
	default:
		return matchObjectives
	}
}

// areRelatedObjectives reports whether one name only qualifies the other, as val_loss does loss.
func areRelatedObjectives(a, b v1beta1.Objective) bool {
	nameA, nameB := strings.ToLower(a.ObjectiveMetricName), strings.ToLower(b.ObjectiveMetricName)
	areNamesRelated := strings.Contains(nameA, nameB) || strings.Contains(nameB, nameA)
	return a.Type == b.Type && areNamesRelated
}

// canCorrectObjective reports whether a stored search has kept its logs, and is not being run under its present objective.
func (c *cluster) canCorrectObjective(ctx context.Context, e *v1beta1.Experiment) (bool, error) {
	if !c.IsLocal {
		isIdle := e.Finished() || e.Spec.Suspend
		return e.Spec.TrialTemplate.Retain && isIdle, nil
	}
	if e.Finished() || c.hasNoSession() {
		return true, nil
	}
	pods, err := c.ListPods(ctx, e)
	if err != nil {
		return false, fmt.Errorf("listing the pods of %s: %w", workload.GetTitle(e), err)
	}
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }), nil
}
