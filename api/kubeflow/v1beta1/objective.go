package v1beta1

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
)

// ObjectiveSpec says which metric to optimize and which others to record.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ObjectiveSpec struct {
	// +required
	Type ObjectiveType `json:"type,omitempty"`
	// Goal ends the Experiment once a trial is at least this good.
	Goal *float64 `json:"goal,omitempty"`
	// +required
	ObjectiveMetricName   string   `json:"objectiveMetricName,omitempty"`
	AdditionalMetricNames []string `json:"additionalMetricNames,omitempty"`
	// MetricStrategies says which of a metric's values stands for a trial. The default is min when
	// minimizing and max when maximizing.
	MetricStrategies []MetricStrategy `json:"metricStrategies,omitempty"`
	// AdditionalObjectives are optimized along with the first. Goal and early stopping go by the first alone,
	// and so does the current optimal trial, unless there is a tie. Katib lacks this field.
	AdditionalObjectives []Objective `json:"additionalObjectives,omitempty"`
	// Aggregate says which value of each objective stands for a trial, in place of its strategy: best, last, mean:N for
	// the mean of the last N values, or auto, which is best unless the series is long and noisy. Katib lacks this field.
	Aggregate Aggregate `json:"aggregate,omitempty"`
}

// Objective is a metric with its direction.
type Objective struct {
	Type                ObjectiveType `json:"type"`
	ObjectiveMetricName string        `json:"objectiveMetricName"`
}

// Objectives returns the first objective and the additional ones.
func (o *ObjectiveSpec) Objectives() []Objective {
	return append([]Objective{{o.Type, o.ObjectiveMetricName}}, o.AdditionalObjectives...)
}

// ObjectiveType is the direction of a search.
//
// +kubebuilder:validation:Enum=minimize;maximize
type ObjectiveType string

// The directions.
const (
	ObjectiveTypeMinimize ObjectiveType = "minimize"
	ObjectiveTypeMaximize ObjectiveType = "maximize"
)

// MetricStrategy says which of one metric's values stands for a trial.
//
// +kubebuilder:pruning:PreserveUnknownFields
type MetricStrategy struct {
	Name  string             `json:"name,omitempty"`
	Value MetricStrategyType `json:"value,omitempty"`
}

// MetricStrategyType picks one of a metric's values.
//
// +kubebuilder:validation:Enum=min;max;latest
type MetricStrategyType string

// The strategies.
const (
	ExtractByMin    MetricStrategyType = "min"
	ExtractByMax    MetricStrategyType = "max"
	ExtractByLatest MetricStrategyType = "latest"
)

// Observation is what a trial has reported.
type Observation struct {
	Metrics []Metric `json:"metrics,omitempty"`
}

// Metric sums up every value of one metric, each as the trial printed it. Min and Max cover the finite numbers.
type Metric struct {
	Name   string `json:"name,omitempty"`
	Min    string `json:"min,omitempty"`
	Max    string `json:"max,omitempty"`
	Latest string `json:"latest,omitempty"`
	// Label is the name with the words that qualify it in the output, if there are any. Katib lacks this field.
	Label string `json:"label,omitempty"`
	// Aggregate is the mean that stands for the trial, if the objective's aggregate takes one. Katib lacks this field.
	Aggregate string `json:"aggregate,omitempty"`
	// AggregateCount is the number of values that Aggregate covers. Katib lacks this field.
	AggregateCount int32 `json:"aggregateCount,omitempty"`
}

// GetLabel returns the label under which the trial printed the metric.
func (m *Metric) GetLabel() string { return cmp.Or(m.Label, m.Name) }

// Unavailable stands in a Metric where there is no value.
const Unavailable = "unavailable"

// MetricNames returns the objective's name, then those of the other metrics to record.
func (o *ObjectiveSpec) MetricNames() []string {
	names := []string{o.ObjectiveMetricName}
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, other := range o.AdditionalObjectives {
		add(other.ObjectiveMetricName)
	}
	for _, name := range o.AdditionalMetricNames {
		add(name)
	}
	for _, s := range o.MetricStrategies {
		add(s.Name)
	}
	return names
}

// Strategy returns the named metric's strategy.
func (o *ObjectiveSpec) Strategy(name string) MetricStrategyType {
	for _, s := range o.MetricStrategies {
		if s.Name == name {
			return s.Value
		}
	}
	direction := o.Type
	for _, other := range o.AdditionalObjectives {
		if other.ObjectiveMetricName == name {
			direction = other.Type
		}
	}
	if direction == ObjectiveTypeMaximize {
		return ExtractByMax
	}
	return ExtractByMin
}

// GetMetric returns the named metric, or nil. The observation may be nil.
func (obs *Observation) GetMetric(name string) *Metric {
	if obs == nil {
		return nil
	}
	for i := range obs.Metrics {
		if obs.Metrics[i].Name == name {
			return &obs.Metrics[i]
		}
	}
	return nil
}

// GetDirection returns the direction in which a metric is optimized, or "" if it is not an objective.
func (o *ObjectiveSpec) GetDirection(name string) ObjectiveType {
	if name == o.ObjectiveMetricName {
		return o.Type
	}
	for _, other := range o.AdditionalObjectives {
		if other.ObjectiveMetricName == name {
			return other.Type
		}
	}
	return ""
}

// Value returns the named metric's value under the aggregate or its strategy: the latest if none is a finite number,
// and Unavailable if there is none at all.
func (o *ObjectiveSpec) Value(obs *Observation, name string) string {
	m := obs.GetMetric(name)
	if m == nil {
		return Unavailable
	}
	strategy := o.Strategy(name)
	if direction := o.GetDirection(name); o.Aggregate != "" && direction != "" {
		strategy = o.Aggregate.getStrategy(direction)
		if o.Aggregate.isComputed() && m.Aggregate != "" {
			return m.Aggregate
		}
	}
	switch {
	case strategy == ExtractByMin && m.Min != Unavailable:
		return m.Min
	case strategy == ExtractByMax && m.Max != Unavailable:
		return m.Max
	}
	return m.Latest
}

// HasDiverged reports whether the latest value of an objective is nan or inf.
func (o *ObjectiveSpec) HasDiverged(obs *Observation) bool {
	return obs != nil && slices.ContainsFunc(obs.Metrics, func(m Metric) bool {
		return o.GetDirection(m.Name) != "" && isNonFinite(m.Latest)
	})
}

func isNonFinite(text string) bool {
	x, err := strconv.ParseFloat(strings.TrimLeft(text, "+-"), 64) // C prints -nan, which ParseFloat refuses.
	isNumber := err == nil || errors.Is(err, strconv.ErrRange)
	return isNumber && (math.IsNaN(x) || math.IsInf(x, 0))
}

// Scores returns each objective's value, or nil unless all are finite numbers and none has diverged.
func (o *ObjectiveSpec) Scores(obs *Observation) (scores []float64) {
	if o.HasDiverged(obs) {
		return nil
	}
	for _, objective := range o.Objectives() {
		x, err := strconv.ParseFloat(o.Value(obs, objective.ObjectiveMetricName), 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return nil
		}
		scores = append(scores, x)
	}
	return scores
}

// CompareScores orders two results of Scores best first. Each objective breaks a tie in those before it,
// so the first in this order is never dominated.
func (o *ObjectiveSpec) CompareScores(a, b []float64) int {
	for i := range min(len(a), len(b), 1+len(o.AdditionalObjectives)) {
		direction := o.Type.Direction()
		if i > 0 {
			direction = o.AdditionalObjectives[i-1].Type.Direction()
		}
		if order := cmp.Compare(direction.Loss(a[i]), direction.Loss(b[i])); order != 0 {
			return order
		}
	}
	return 0
}

// Better reports whether score a beats score b.
func (o *ObjectiveSpec) Better(a, b float64) bool {
	if o.Type == ObjectiveTypeMaximize {
		return a > b
	}
	return a < b
}
