package experiment

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
)

// maxRereadRequests bounds the Trials that one reconcile patches. Their events trigger the next reconcile.
const maxRereadRequests = 256

// planRereads selects the label of each metric, and finds the trials whose metrics were parsed in another way.
func (s *trialSelection) planRereads(e *v1beta1.Experiment, current []*cachedTrial) {
	if e.Spec.Objective == nil {
		return
	}
	formatKey := observation.GetFormatKey(e.Spec.Objective, e.Spec.MetricsCollectorSpec)
	// Without a rerun the objective cannot have been edited, and a Trial that a user created keeps its own.
	hasOldObjective := func(trial *cachedTrial) bool { return e.Spec.Rerun > 0 && trial.formatKey != formatKey }
	if slices.ContainsFunc(current, func(trial *cachedTrial) bool { return trial.labelVote.HasQualifiedLabels() }) {
		votes := make([]observation.LabelVote, 0, len(current))
		for _, trial := range current {
			if !hasOldObjective(trial) {
				votes = append(votes, trial.labelVote)
			}
		}
		s.metricLabels = observation.SelectLabels(votes)
	}
	for _, trial := range current {
		if trial.state == v1beta1.ConditionFailed || trial.state == v1beta1.ConditionKilled {
			continue
		}
		hasOtherLabel := !trial.isActive && observation.HasOtherLabel(trial.Trial, s.metricLabels)
		needsPatch := hasOtherLabel || hasOldObjective(trial)
		if needsPatch {
			s.rereads = append(s.rereads, trial)
		}
		awaitsReread := needsPatch || trial.Spec.Reread > trial.Status.Reread
		if awaitsReread && !trial.isActive {
			s.rereadingCount++
		}
	}
}

// requestRereads gives selection.rereads the Experiment's objective, filters and labels, and has their logs parsed again.
func (r *reconciler) requestRereads(ctx context.Context, e *v1beta1.Experiment, selection trialSelection) error {
	if len(selection.rereads) == 0 {
		return nil
	}
	defaulted := e.DeepCopy()
	defaulted.Default()
	metricLabels := labels.Merge(selection.metricLabels, nil) // The result is never nil, which would be JSON's null.
	var group errgroup.Group
	group.SetLimit(workerCount)
	for _, trial := range selection.rereads[:min(len(selection.rereads), maxRereadRequests)] {
		group.Go(func() error {
			collector := trial.Spec.MetricsCollector.DeepCopy() // Its path may hold the trial's values.
			collector.Source = cmp.Or(collector.Source, &v1beta1.SourceSpec{})
			collector.Source.Filter = &v1beta1.FilterSpec{MetricsFormat: e.Spec.MetricsCollectorSpec.Filters()}
			// A JSON patch replaces each field whole, where a merge patch would keep the keys that are no longer set.
			patch, err := json.Marshal([]map[string]any{
				{"op": "replace", "path": "/metadata/uid", "value": trial.UID},
				{"op": "add", "path": "/spec/objective", "value": defaulted.Spec.Objective},
				{"op": "add", "path": "/spec/metricsCollector", "value": collector},
				{"op": "add", "path": "/spec/metricLabels", "value": metricLabels},
				{"op": "add", "path": "/spec/reread", "value": trial.Spec.Reread + 1},
			})
			if err != nil {
				return err
			}
			return client.IgnoreNotFound(r.client.Patch(ctx, trial.DeepCopy(), client.RawPatch(types.JSONPatchType, patch)))
		})
	}
	return group.Wait()
}
