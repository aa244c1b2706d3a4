package experiment

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// selectBaseline finds the start point, and the latest of current that ran it.
func (s *trialSelection) selectBaseline(e *v1beta1.Experiment, current []*cachedTrial) {
	assignments := e.Spec.WarmStart.GetStartPoint()
	if assignments == nil || e.Spec.Objective == nil {
		return
	}
	start, isInside := s.space.resolvePoint(trialtemplate.Point{Params: v1beta1.Params(assignments)})
	if !isInside {
		return
	}
	s.startPointKey = getPointKey(start)
	for _, trial := range slices.Backward(current) {
		if !s.space.hasValues(trial, start.Params) {
			continue
		}
		s.baseline = &v1beta1.Baseline{TrialName: trial.Name, State: trial.state}
		if trial.scores != nil {
			s.baseline.Value = e.Spec.Objective.Value(trial.Status.Observation, e.Spec.Objective.ObjectiveMetricName)
		}
		return
	}
}

// exemptBaseline keeps early stopping from pruning a new Trial of the start point, since a truncated baseline would inflate the gain.
func (s *trialSelection) exemptBaseline(trial *v1beta1.Trial) {
	if s.startPointKey != "" && getPointKey(getPoint(trial)) == s.startPointKey {
		metav1.SetMetaDataAnnotation(&trial.ObjectMeta, wellknown.AnnotationBaseline, "true")
	}
}
