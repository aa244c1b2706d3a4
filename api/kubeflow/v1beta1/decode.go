package v1beta1

import (
	"encoding/json"
	"fmt"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/regatta-ml/regatta/api/internal/lenient"
)

// UnmarshalJSON never fails: one spec that does not decode would otherwise fail every list that
// holds it. The error goes to DecodeError.
func (s *ExperimentSpec) UnmarshalJSON(data []byte) error {
	type plain ExperimentSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// UnmarshalJSON never fails, like [ExperimentSpec.UnmarshalJSON].
func (s *TrialSpec) UnmarshalJSON(data []byte) error {
	type plain TrialSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// UnmarshalJSON takes numbers in place of strings, and a list in place of the distribution, where
// search.categorical of Katib's Python SDK puts it.
func (f *FeasibleSpace) UnmarshalJSON(data []byte) error {
	var loose struct {
		Max          numberOrString   `json:"max"`
		Min          numberOrString   `json:"min"`
		List         []numberOrString `json:"list"`
		Step         numberOrString   `json:"step"`
		Distribution json.RawMessage  `json:"distribution"`
	}
	err := kjson.Unmarshal(data, &loose)
	*f = FeasibleSpace{Max: string(loose.Max), Min: string(loose.Min), Step: string(loose.Step)}
	switch {
	case err != nil || loose.Distribution == nil:
	case loose.Distribution[0] == '[' && loose.List == nil:
		err = kjson.Unmarshal(loose.Distribution, &loose.List)
	default:
		err = kjson.Unmarshal(loose.Distribution, &f.Distribution)
	}
	if err != nil {
		return fmt.Errorf("feasibleSpace: %w", err)
	}
	for _, entry := range loose.List {
		f.List = append(f.List, string(entry))
	}
	return nil
}

// UnmarshalJSON takes a number in place of a string.
func (s *AlgorithmSetting) UnmarshalJSON(data []byte) error {
	var loose struct {
		Name  string         `json:"name"`
		Value numberOrString `json:"value"`
	}
	if err := kjson.Unmarshal(data, &loose); err != nil {
		return fmt.Errorf("a name and value: %w", err)
	}
	*s = AlgorithmSetting{Name: loose.Name, Value: string(loose.Value)}
	return nil
}

// UnmarshalJSON takes a number in place of a string.
func (a *ParameterAssignment) UnmarshalJSON(data []byte) error {
	return (*AlgorithmSetting)(a).UnmarshalJSON(data)
}

// UnmarshalJSON takes numbers in place of strings.
func (c *ParameterCondition) UnmarshalJSON(data []byte) error {
	var loose struct {
		Parameter string           `json:"parameter"`
		Values    []numberOrString `json:"values"`
	}
	if err := kjson.Unmarshal(data, &loose); err != nil {
		return fmt.Errorf("when: %w", err)
	}
	*c = ParameterCondition{Parameter: loose.Parameter}
	for _, value := range loose.Values {
		c.Values = append(c.Values, string(value))
	}
	return nil
}

type numberOrString string

// UnmarshalJSON refuses booleans and null, because the client has by now turned no, off, N and ~
// into those, and what the user wrote is lost.
func (s *numberOrString) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(s))
	}
	var number json.Number
	if err := json.Unmarshal(data, &number); err != nil || number == "" {
		return fmt.Errorf("a value arrived as %.40s, which is neither a string nor a number; put it in quotes", data)
	}
	*s = numberOrString(number)
	return nil
}
