package v1beta1

import (
	"slices"

	"github.com/regatta-ml/regatta/search"
)

// EarlierValue is the value with which trials ran before an edit made it a parameter.
type EarlierValue struct {
	// Name is that of the parameter.
	Name string `json:"name"`
	// +optional
	Value string `json:"value"`
	// IsAssumed is set if the template did not hold the value. The search then models it, and no result reports it.
	IsAssumed bool `json:"assumed,omitempty"`
}

// IsActive reports whether the parameter's condition holds for a trial's values.
func (p ParameterSpec) IsActive(assignments []ParameterAssignment) bool {
	return p.When == nil || slices.ContainsFunc(assignments, func(a ParameterAssignment) bool {
		return a.Name == p.When.Parameter && slices.Contains(p.When.Values, a.Value)
	})
}

// GetModelledParams returns a trial's values, together with the EarlierValues of the parameters that were added after it.
func (s *ExperimentSpec) GetModelledParams(assignments []ParameterAssignment) search.Params {
	return Params(s.appendEarlierValues(assignments, true))
}

// GetReportedAssignments is like GetModelledParams, without the values that are only assumed.
func (s *ExperimentSpec) GetReportedAssignments(assignments []ParameterAssignment) []ParameterAssignment {
	return s.appendEarlierValues(assignments, false)
}

func (s *ExperimentSpec) appendEarlierValues(assignments []ParameterAssignment, includesAssumed bool) []ParameterAssignment {
	if len(s.EarlierValues) == 0 {
		return assignments
	}
	for _, parameter := range s.Parameters {
		index := slices.IndexFunc(s.EarlierValues, func(v EarlierValue) bool { return v.Name == parameter.Name })
		if index < 0 || s.EarlierValues[index].IsAssumed && !includesAssumed {
			continue
		}
		isAssigned := slices.ContainsFunc(assignments, func(a ParameterAssignment) bool { return a.Name == parameter.Name })
		if !isAssigned && parameter.IsActive(assignments) {
			assignments = append(slices.Clip(assignments), ParameterAssignment{Name: parameter.Name, Value: s.EarlierValues[index].Value})
		}
	}
	return assignments
}
