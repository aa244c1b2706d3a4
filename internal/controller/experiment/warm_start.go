package experiment

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/search"
)

// inheritedResult is a result of a warm start that lies in the Experiment's space. Its scores are by the Experiment's objective.
type inheritedResult struct {
	*cachedTrial
	// isKnownPoint is set if the spec gives the result, which then has no Trial.
	isKnownPoint bool
	// codeDigest is that of the code that the earlier Experiment ranked, if it recorded any.
	codeDigest string
}

// isComparable reports whether the result was measured as the Experiment's own are, as far as is recorded.
func (r inheritedResult) isComparable(e *v1beta1.Experiment) bool {
	if r.isKnownPoint {
		return true
	}
	acceptsOtherCode := e.Spec.Code == nil || e.Spec.Code.AcceptedThrough > 0
	if !acceptsOtherCode && r.codeDigest != "" && r.codeDigest != e.Status.CodeDigest {
		return false
	}
	if aggregate := e.Spec.Objective.Aggregate; aggregate.GetMeanCount() > 0 && aggregate != r.Spec.Objective.Aggregate {
		return false
	}
	for name, label := range e.Status.MetricLabels {
		if metric := r.Status.Observation.GetMetric(name); metric != nil && r.Status.Reading != nil && metric.GetLabel() != label {
			return false
		}
	}
	return true
}

// loadWarmStart returns the results of e's warm start, or a BlockedError if they are not available yet. Once e
// has trials, it skips any Experiment that has been deleted.
func (r *reconciler) loadWarmStart(ctx context.Context, e *v1beta1.Experiment, hasTrials bool) (results []inheritedResult, err error) {
	if e.Spec.WarmStart == nil || len(trialtemplate.Check(e)) > 0 {
		return nil, nil
	}
	study, err := e.Spec.NewStudy(0)
	if err != nil {
		return nil, err
	}
	addResult := func(trial *v1beta1.Trial, result inheritedResult) {
		scores := e.Spec.Objective.Scores(trial.Status.Observation)
		_, err := study.Add(search.Trial{Params: v1beta1.Params(trial.Spec.ParameterAssignments)}) // Add rejects a point outside the space.
		if err == nil && scores != nil {
			result.cachedTrial = &cachedTrial{Trial: trial, state: trial.State(), scores: scores}
			results = append(results, result)
		}
	}
	for _, name := range e.Spec.WarmStart.Experiments {
		earlier := &v1beta1.Experiment{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: name}, earlier); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		trials := excludeDeleted(earlier, r.trials.list(earlier))
		isComplete := earlier.Finished() && !earlier.IsRestartPending() && len(trials) >= int(earlier.Status.Trials)
		if !hasTrials && !e.Finished() && !isComplete {
			message := fmt.Sprintf("the Experiment %s, which its warmStart names, is missing or has not finished", name)
			return nil, reconcileerror.BlockedError{Message: message}
		}
		for _, trial := range trials {
			if observation.HasResult(trial.Trial) && trial.Spec.Objective != nil && !earlier.IsOutdated(trial.Trial) {
				addResult(trial.Trial, inheritedResult{codeDigest: earlier.Status.CodeDigest})
			}
		}
	}
	for _, known := range e.GetKnownTrials() {
		addResult(known, inheritedResult{isKnownPoint: true})
	}
	return results, nil
}
