package experiment

import (
	"slices"
	"strconv"
	"sync"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/search"
)

// currentSpace relates the points of an Experiment's trials to its parameters, which may have been edited since those ran.
type currentSpace struct {
	spec     *v1beta1.ExperimentSpec
	getSpace func() (*search.Space, error)
}

func newCurrentSpace(e *v1beta1.Experiment) currentSpace {
	return currentSpace{spec: &e.Spec, getSpace: sync.OnceValues(e.Spec.Space)}
}

// resolvePoint returns point as it would run now, or false if it lies outside the space.
func (s currentSpace) resolvePoint(point trialtemplate.Point) (trialtemplate.Point, bool) {
	if point.Lineage != nil || s.spec.NasConfig != nil { // Such a space cannot be edited.
		return point, true
	}
	space, err := s.getSpace()
	if err != nil { // The Experiment fails for its invalid spec.
		return point, true
	}
	params, isInside := space.Resolve(s.spec.GetModelledParams(toAssignments(point.Params)))
	if !isInside { // An earlier value may be what lies outside.
		params, isInside = space.Resolve(point.Params)
	}
	return trialtemplate.Point{Params: params}, isInside
}

// excludesTrial reports whether an edit has removed a trial's point from the space.
func (s currentSpace) excludesTrial(trial *cachedTrial) bool {
	if s.spec.Rerun == 0 {
		return false
	}
	_, isInside := s.resolvePoint(getPoint(trial.Trial))
	return !isInside
}

// hasValues reports whether a trial ran with each of params.
func (s currentSpace) hasValues(trial *cachedTrial, params search.Params) bool {
	for _, value := range params {
		text, isKnown := s.getValue(trial, value.Name)
		if !isKnown || !isSameValue(text, value.Text) {
			return false
		}
	}
	return true
}

func (s currentSpace) getValue(trial *cachedTrial, name string) (text string, isKnown bool) {
	for _, assignment := range trial.Spec.ParameterAssignments {
		if assignment.Name == name {
			return assignment.Value, true
		}
	}
	for _, earlier := range s.spec.EarlierValues {
		if earlier.Name == name {
			return earlier.Value, true
		}
	}
	return "", false
}

// isSameValue treats 3 and 3.0 as equal, since an edit can change the type of a parameter.
func isSameValue(a, b string) bool {
	if a == b {
		return true
	}
	numberA, errA := strconv.ParseFloat(a, 64)
	numberB, errB := strconv.ParseFloat(b, 64)
	return errA == nil && errB == nil && numberA == numberB
}

func toAssignments(params search.Params) []v1beta1.ParameterAssignment {
	assignments := make([]v1beta1.ParameterAssignment, len(params))
	for i, value := range params {
		assignments[i] = v1beta1.ParameterAssignment{Name: value.Name, Value: value.Text}
	}
	return assignments
}

// resolveReruns moves the reruns into the current space. It drops those that lie outside it, or that one of current has run since.
func (s *trialSelection) resolveReruns(current []*cachedTrial) {
	if s.space.spec.Rerun == 0 {
		return
	}
	var pending []trialtemplate.Point
	for _, rerun := range s.reruns {
		resolved, isInside := s.space.resolvePoint(rerun)
		if !isInside {
			continue
		}
		// The values that resolvePoint has filled in depend on the ranges, so a later edit would change them.
		ownValues := slices.DeleteFunc(slices.Clone(resolved.Params), func(value search.Value) bool {
			return !slices.ContainsFunc(rerun.Params, func(own search.Value) bool { return own.Name == value.Name })
		})
		isChanged := !slices.Equal(resolved.Params, rerun.Params)
		if !isChanged || !slices.ContainsFunc(current, func(trial *cachedTrial) bool { return s.space.hasValues(trial, ownValues) }) {
			pending = append(pending, resolved)
		}
	}
	s.reruns = pending
}
