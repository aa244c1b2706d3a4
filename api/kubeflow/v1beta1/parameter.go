package v1beta1

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/search"
)

// ParameterSpec is one thing to tune.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ParameterSpec struct {
	Name          string        `json:"name,omitempty"`
	ParameterType ParameterType `json:"parameterType,omitempty"`
	FeasibleSpace FeasibleSpace `json:"feasibleSpace,omitzero"`
	// When has the parameter searched only while another has one of some values. Otherwise the template
	// gets its min, or the first of its list, unless trialTemplate.omitInactive leaves it out. Katib lacks this field.
	When *ParameterCondition `json:"when,omitempty"`
}

// DependsOn reports whether the parameter's condition is on the parameter of a name.
func (p ParameterSpec) DependsOn(name string) bool { return p.When != nil && p.When.Parameter == name }

// IsBoolean reports whether the parameter is a list whose every entry is true or false, in the sense of ParseBoolean.
func (p ParameterSpec) IsBoolean() bool {
	isOtherValue := func(text string) bool {
		_, isBoolean := ParseBoolean(text)
		return !isBoolean
	}
	return len(p.FeasibleSpace.List) > 0 && !slices.ContainsFunc(p.FeasibleSpace.List, isOtherValue)
}

// ParseBoolean reads true, yes, on and 1, and false, no, off and 0, in any case.
func ParseBoolean(text string) (value, isBoolean bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// ParameterCondition holds while a parameter has one of some values.
type ParameterCondition struct {
	// Parameter names one that is declared earlier.
	Parameter string `json:"parameter"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Values []string `json:"values"`
}

// ParameterType says what values a parameter takes.
type ParameterType string

// The parameter types. An unknown one cannot be searched.
const (
	ParameterTypeUnknown     ParameterType = "unknown"
	ParameterTypeDouble      ParameterType = "double"
	ParameterTypeInt         ParameterType = "int"
	ParameterTypeDiscrete    ParameterType = "discrete"
	ParameterTypeCategorical ParameterType = "categorical"
)

// FeasibleSpace is a range, for an int or a double, or a list. Its values may be written as strings or as numbers.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FeasibleSpace struct {
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Max string `json:"max,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Min string `json:"min,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	List []string `json:"list,omitempty"`
	// Step restricts a range to min + k*step.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Step string `json:"step,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:default=uniform
	Distribution Distribution `json:"distribution,omitempty"`
}

// Distribution says where in a range good values are expected.
type Distribution string

// The distributions. An unknown one is uniform.
const (
	DistributionUniform    Distribution = "uniform"
	DistributionLogUniform Distribution = "logUniform"
	DistributionNormal     Distribution = "normal"
	DistributionLogNormal  Distribution = "logNormal"
	DistributionUnknown    Distribution = "unknown"
)

// ParameterAssignment is the value that a parameter has in one trial.
type ParameterAssignment struct {
	Name string `json:"name,omitempty"`
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Value string `json:"value"`
}

// WarmStart is what a search knows before its first trial.
type WarmStart struct {
	// Experiments names some in the same namespace, whose results are learnt once they have finished.
	Experiments []string    `json:"experiments,omitempty"`
	Points      []WarmPoint `json:"points,omitempty"`
}

// GetPoints returns the points of a warm start that may be nil.
func (w *WarmStart) GetPoints() []WarmPoint {
	if w == nil {
		return nil
	}
	return w.Points
}

// WarmPoint is a result that is known already or, if it has no metrics, a point to try first.
type WarmPoint struct {
	ParameterAssignments []ParameterAssignment `json:"parameterAssignments"`
	// Metrics holds the name and value of each objective.
	Metrics []AlgorithmSetting `json:"metrics,omitempty"`
}

// AlgorithmSpec names a search algorithm.
//
// +kubebuilder:pruning:PreserveUnknownFields
type AlgorithmSpec struct {
	AlgorithmName     string             `json:"algorithmName,omitempty"`
	AlgorithmSettings []AlgorithmSetting `json:"algorithmSettings,omitempty"`
}

// EarlyStoppingSpec names an early stopping algorithm.
//
// +kubebuilder:pruning:PreserveUnknownFields
type EarlyStoppingSpec struct {
	AlgorithmName     string             `json:"algorithmName,omitempty"`
	AlgorithmSettings []AlgorithmSetting `json:"algorithmSettings,omitempty"`
}

// AlgorithmSetting is one setting of a search or early stopping algorithm.
//
// +kubebuilder:pruning:PreserveUnknownFields
type AlgorithmSetting struct {
	Name string `json:"name,omitempty"`
	// Value may be written as a string or as a number.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Value string `json:"value,omitempty"`
}

// NasConfig is the space of a neural architecture search.
//
// +kubebuilder:pruning:PreserveUnknownFields
type NasConfig struct {
	GraphConfig GraphConfig `json:"graphConfig,omitzero"`
	Operations  []Operation `json:"operations,omitempty"`
}

// GraphConfig is the outline of the network.
//
// +kubebuilder:pruning:PreserveUnknownFields
type GraphConfig struct {
	NumLayers   *int32  `json:"numLayers,omitempty"`
	InputSizes  []int32 `json:"inputSizes,omitempty"`
	OutputSizes []int32 `json:"outputSizes,omitempty"`
}

// Operation is something that a layer may do.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Operation struct {
	OperationType string          `json:"operationType,omitempty"`
	Parameters    []ParameterSpec `json:"parameters,omitempty"`
}

func (p ParameterSpec) parameter() (search.Parameter, error) {
	space := p.FeasibleSpace
	out := search.Parameter{Name: p.Name, Type: search.Type(p.ParameterType), List: space.List}
	if p.When != nil {
		out.When = &search.Condition{Parameter: p.When.Parameter, Values: p.When.Values}
	}
	if space.Distribution != DistributionUnknown {
		out.Distribution = search.Distribution(space.Distribution)
	}
	if (out.Type == search.Int || out.Type == search.Double) && len(space.List) == 0 && (space.Min == "" || space.Max == "") {
		return out, errors.New("a range needs both feasibleSpace.min and feasibleSpace.max")
	}
	number := func(field, text string, into *float64) (err error) {
		if *into, err = strconv.ParseFloat(strings.TrimSpace(cmp.Or(text, "0")), 64); err != nil {
			return fmt.Errorf("%s %q is not a number; write it like 32, 0.01 or 1e-5", field, text)
		}
		return nil
	}
	if err := cmp.Or(number("min", space.Min, &out.Min), number("max", space.Max, &out.Max), number("step", space.Step, &out.Step)); err != nil {
		return out, err
	}
	if space.Step != "" && out.Step == 0 {
		return out, errors.New("step is 0; use a positive step, or none")
	}
	return out, out.Validate()
}
