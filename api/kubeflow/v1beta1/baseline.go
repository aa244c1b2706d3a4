package v1beta1

import "github.com/regatta-ml/regatta/api/condition"

// Baseline is the trial of the first point of the warm start that has no metrics, against which the best trial's gain is measured.
type Baseline struct {
	TrialName string         `json:"trialName"`
	State     condition.Type `json:"state"`
	// Value is that of the first objective. It is empty unless the trial is ranked.
	Value string `json:"value,omitempty"`
}

// GetStartPoint returns the first point that has no metrics, or nil. The warm start may be nil.
func (w *WarmStart) GetStartPoint() []ParameterAssignment {
	for _, point := range w.GetPoints() {
		if len(point.Metrics) == 0 {
			return point.ParameterAssignments
		}
	}
	return nil
}
