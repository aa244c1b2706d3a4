package tunespec

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

const (
	namePattern = `[A-Za-z_][\w.-]*`
	syntaxHint  = "write a range, as 1..8, 0.0..0.5, log:1e-5..0.1 or 32..256:32 with a step, or a list, as adam,sgd"
)

var (
	validNamePattern = regexp.MustCompile(`^` + namePattern + `$`)
	integerPattern   = regexp.MustCompile(`^[-+]?\d+$`)
	// rangePattern captures the prefix, the minimum, the maximum and the step.
	rangePattern = regexp.MustCompile(`^(\w+:)?\s*([^\s:,]*?)\s*\.\.\s*([^\s:,]*)\s*(?::\s*([^\s,]*))?$`)
	// conditionPattern captures the values, whose quotes are balanced, and then the name and the values of their condition.
	conditionPattern = regexp.MustCompile(`(?s)^((?:[^"]|"[^"]*")*?)\s+if\s+(` + namePattern + `)\s*(!?=)=?\s*(.*)$`)
	bracketedPattern = regexp.MustCompile(`^\w*(\[.*\]|\{.*\}|\(.*\))$`)
)

func isFiniteNumber(text string) bool {
	value, err := strconv.ParseFloat(text, 64)
	return err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

// isRange distinguishes 1..8 from a path such as ../data.
func isRange(text string) bool {
	groups := rangePattern.FindStringSubmatch(text)
	return groups != nil && slices.ContainsFunc(groups[2:4], isFiniteNumber)
}

// ParseParameter parses the NAME=VALUES of a --param flag, which may be followed by a condition: if NAME=VALUES.
func ParseParameter(text string) (parameter v1beta1.ParameterSpec, err error) {
	name, values, hasSeparator := strings.Cut(text, "=")
	parameter.Name, values = strings.TrimSpace(name), strings.TrimSpace(values)
	values, when, err := cutCondition(values)
	switch {
	case err != nil:
	case !hasSeparator:
		err = errors.New("the = is missing; write NAME=VALUES, as in lr=log:1e-5..0.1")
	case !validNamePattern.MatchString(parameter.Name):
		err = errors.New("the name must start with a letter or _, and contain only letters, digits, _, - and dots")
	case isRange(values):
		parameter.ParameterType, parameter.FeasibleSpace, err = parseRange(values)
	default:
		parameter.ParameterType, parameter.FeasibleSpace.List, err = parseList(values)
	}
	if err != nil {
		return parameter, err
	}
	_, err = (&v1beta1.ExperimentSpec{Parameters: []v1beta1.ParameterSpec{parameter}}).Space()
	parameter.When = when                             // Its parameter is not in that space.
	return parameter, cmp.Or(errors.Unwrap(err), err) // The wrapper would only repeat the parameter's name.
}

// cutCondition splits text into the values and their condition, which is nil if there is none.
func cutCondition(text string) (values string, when *v1beta1.ParameterCondition, err error) {
	groups := conditionPattern.FindStringSubmatch(text)
	if groups == nil {
		return text, nil, nil
	}
	when = &v1beta1.ParameterCondition{Parameter: groups[2]}
	when.Values, err = splitList(groups[4])
	if err == nil && (groups[3] != "=" || len(when.Values) == 0) {
		err = fmt.Errorf("a condition lists the values for which the parameter counts, as in if %s=a,b", when.Parameter)
	}
	return groups[1], when, err
}

func parseRange(text string) (v1beta1.ParameterType, v1beta1.FeasibleSpace, error) {
	groups := rangePattern.FindStringSubmatch(text)
	prefix, space := groups[1], v1beta1.FeasibleSpace{Min: groups[2], Max: groups[3], Step: groups[4]}
	switch {
	case prefix != "" && prefix != "log:":
		return "", space, fmt.Errorf("the only prefix is log:, not %s; %s", prefix, syntaxHint)
	case strings.Contains(text, "..."):
		return "", space, errors.New("three dots are ambiguous; use two, and write 0.5 for .5")
	case !isFiniteNumber(space.Min) || !isFiniteNumber(space.Max):
		return "", space, errors.New("both bounds of a range must be numbers; " + syntaxHint)
	case space.Min == "0" && space.Max == "1" && space.Step == "":
		return "", space, errors.New("0..1 is ambiguous; write 0.0..1.0 for every fraction, or 0,1 for the two integers")
	case prefix != "":
		space.Distribution = v1beta1.DistributionLogUniform
	}
	if integerPattern.MatchString(space.Min) && integerPattern.MatchString(space.Max) && integerPattern.MatchString(cmp.Or(space.Step, "1")) {
		return v1beta1.ParameterTypeInt, space, nil
	}
	return v1beta1.ParameterTypeDouble, space, nil
}

// splitList splits one line of CSV. It trims the entries unless text has quotes, with which each entry is taken literally.
func splitList(text string) (list []string, err error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.TrimLeadingSpace = true
	records, err := reader.ReadAll()
	if err != nil {
		return nil, errors.New("the quotes are unbalanced; put an entry with a comma or a quote in double quotes, and double its quotes")
	}
	if len(records) == 1 {
		list = records[0]
	}
	if !strings.Contains(text, `"`) {
		for i := range list {
			list[i] = strings.TrimSpace(list[i])
		}
	}
	return list, nil
}

func parseList(text string) (v1beta1.ParameterType, []string, error) {
	list, err := splitList(text)
	if err != nil {
		return "", nil, err
	} else if len(list) < 2 {
		return "", nil, errors.New("a list needs at least two values; " + syntaxHint)
	}
	if !strings.Contains(text, `"`) {
		switch {
		case bracketedPattern.MatchString(text):
			return "", nil, errors.New("the values must not be in brackets; " + syntaxHint + `, or "[64,64]","[128]" for entries with commas`)
		case slices.Contains(list, ""):
			return "", nil, errors.New(`an entry is empty; remove the spare comma, or write "" for an empty string`)
		case slices.ContainsFunc(list, isRange) || strings.HasPrefix(text, "log:"):
			return "", nil, errors.New("the values mix a list with a range; " + syntaxHint)
		}
	}
	if slices.ContainsFunc(list, func(entry string) bool { return !isFiniteNumber(entry) }) {
		return v1beta1.ParameterTypeCategorical, list, nil
	}
	return v1beta1.ParameterTypeDiscrete, list, nil
}
