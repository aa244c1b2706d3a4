package tunespec

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/configfile"
)

// sweepConfigName is the file that holds a trial's values for wandb.config and ${args_json_file}.
const sweepConfigName = "config.json"

// formatPythonString returns what Python's str gives for a decoded value, which is how a W&B agent writes an argument.
func formatPythonString(value any) string {
	if text, isString := value.(string); isString {
		return text
	}
	return formatPythonRepr(value)
}

// formatPythonRepr returns what Python's repr gives for a decoded value.
func formatPythonRepr(value any) string {
	var items []string
	switch value := value.(type) {
	case nil:
		return "None"
	case bool:
		return map[bool]string{false: "False", true: "True"}[value]
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return strings.ToLower(strings.TrimPrefix(fmt.Sprint(value), "+"))
		}
		return strings.Replace(configfile.FormatJSON(value), ".0e", "e", 1)
	case string:
		quoted := strconv.Quote(value)
		if strings.Contains(value, "'") && !strings.Contains(value, `"`) {
			return quoted
		}
		return "'" + strings.NewReplacer(`\\`, `\\`, `\"`, `"`, `'`, `\'`).Replace(quoted[1:len(quoted)-1]) + "'"
	case []any:
		for _, item := range value {
			items = append(items, formatPythonRepr(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case configfile.Mapping:
		for _, entry := range value {
			items = append(items, formatPythonRepr(entry.Key)+": "+formatPythonRepr(entry.Value))
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
	return fmt.Sprint(value)
}

// parseListEntry returns the value that a configuration file gets for an entry of a list, in place of base.
func parseListEntry(text string, base any, list []string) any {
	const key = "key"
	file, err := configfile.Parse(sweepConfigName, configfile.FormatJSON(configfile.Mapping{{Key: key, Value: base}}))
	if err != nil || file.Set(key, configfile.Value{Text: text, Choices: list}) != nil {
		return text
	}
	decoded, _ := file.Decode() // JSON has no aliases.
	return decoded.(configfile.Mapping).Get(key)
}

// isBareString reports whether a value is a string that Python and JSON write without escapes.
func isBareString(value any) bool {
	text, isString := value.(string)
	return isString && !strings.Contains(text, "'") && strconv.Quote(text) == `"`+text+`"`
}

func isBoolean(value any) bool { return value == true || value == false }

// setListSpec makes a parameter of p's values. A trial has one text for each, so that must suit each of formats.
func (s *sweep) setListSpec(p *sweepParameter, formats []func(any) string) {
	p.needsQuotes = !slices.ContainsFunc(p.values, func(value any) bool { return !isBareString(value) })
	if p.needsQuotes || len(formats) == 0 {
		formats = []func(any) string{formatPythonString}
	}
	spec := v1beta1.ParameterSpec{Name: p.name, ParameterType: v1beta1.ParameterTypeDiscrete}
	if p.spec != nil {
		spec.When = p.spec.When
	}
	for _, value := range p.values {
		text := formats[0](value)
		if _, isString := value.(string); isString || !isFiniteNumber(text) {
			spec.ParameterType = v1beta1.ParameterTypeCategorical
		}
		if slices.ContainsFunc(formats[1:], func(format func(any) string) bool { return format(value) != text }) {
			s.problems.Addf("command", "%s would be spelled in two ways for ${args_json} and the other arguments; use ${args_json_file}", p.name)
			return
		}
		spec.FeasibleSpace.List = append(spec.FeasibleSpace.List, text)
	}
	p.spec = &spec
	s.chooseBase(p)
}

// chooseBase finds a base value with which the configuration file gives each entry of p's list its own type, such as "16" or 16.
func (s *sweep) chooseBase(p *sweepParameter) {
	const maxCandidateCount = 8
	list := p.spec.FeasibleSpace.List
	// With null, the file does not change when the list is edited.
	for _, base := range slices.Concat([]any{nil, ""}, p.values[:min(len(p.values), maxCandidateCount)]) {
		isExact := true
		for i := 0; i < len(list) && isExact; i++ {
			isExact = formatPythonRepr(parseListEntry(list[i], base, list)) == formatPythonRepr(p.values[i])
		}
		if isExact {
			p.base = base
			return
		}
	}
	s.problems.Addf("parameters."+p.name, "its values cannot all keep their types, as with both 1 and '1'; give them one type")
}

// getBaseValues returns the content of the configuration file.
func getBaseValues(parameters []*sweepParameter) (values configfile.Mapping) {
	for _, p := range parameters {
		entry := configfile.Entry{Key: p.key, Value: p.base}
		if p.children != nil {
			entry.Value = getBaseValues(p.children)
		} else if p.spec == nil {
			entry.Value = p.values[0]
		}
		values = append(values, entry)
	}
	return values
}
