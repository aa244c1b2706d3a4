package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

// boundaryFraction is the fraction of a range, on its own scale, that counts as each of its boundaries.
const boundaryFraction = 0.05

// The sides of a range.
const (
	sideBottom = "bottom"
	sideTop    = "top"
)

// GetBoundaryWarnings returns a sentence for each parameter whose best value is outside its range or, once the Experiment
// has finished, at a boundary of it that can be moved.
func GetBoundaryWarnings(e *v1beta1.Experiment) (warnings []string) {
	best := v1beta1.Params(e.Status.CurrentOptimalTrial.ParameterAssignments)
	for _, outside := range listValuesOutsideRanges(e, e.Status.CurrentOptimalTrial.ParameterAssignments) {
		warnings = append(warnings, fmt.Sprintf("%s is outside its current range, %s; the best trial ran before that was edited.",
			formatPair(outside.Name, outside.Value), sanitize.AbbreviateValue(formatParameterValues(*findParameter(e, outside.Name)))))
	}
	for _, parameter := range e.Spec.Parameters {
		value := best.Text(parameter.Name)
		side, lower, upper := findBoundary(parameter, parseNumber(value))
		if side == "" || !e.Finished() {
			continue
		}
		if _, isWidened := widenParameter(parameter, side == sideTop); isWidened {
			warnings = append(warnings, fmt.Sprintf("%s=%s is at the %s of its range, %s to %s; a wider one may do better.",
				sanitize.QuoteIfNeeded(parameter.Name), sanitize.AbbreviateValue(value), side, lower, upper))
		}
	}
	return warnings
}

// listValuesOutsideRanges returns those of a trial's values that the Experiment's parameters can no longer take.
func listValuesOutsideRanges(e *v1beta1.Experiment, assignments []v1beta1.ParameterAssignment) (outside []v1beta1.ParameterAssignment) {
	if e.Spec.Rerun == 0 || hasSchedule(e) { // No range has been edited, and hyperband ignores that of its resource.
		return nil
	}
	for _, assignment := range assignments {
		parameter := findParameter(e, assignment.Name)
		if parameter == nil || !parameter.IsActive(assignments) {
			continue
		}
		unconditional := *parameter
		unconditional.When = nil
		space, err := (&v1beta1.ExperimentSpec{Parameters: []v1beta1.ParameterSpec{unconditional}}).Space()
		if err != nil {
			continue
		}
		if _, isInside := space.Resolve(v1beta1.Params(assignments)); !isInside {
			outside = append(outside, assignment)
		}
	}
	return outside
}

// parseNumber returns NaN for text that is no number.
func parseNumber(text string) float64 {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return math.NaN()
	}
	return number
}

// findBoundary returns the side that value is at, or "". A parameter with two values has no boundary, since both values would be one.
func findBoundary(parameter v1beta1.ParameterSpec, value float64) (side, lowerText, upperText string) {
	space := parameter.FeasibleSpace
	lowerText, upperText = space.Min, space.Max
	var isAtBottom, isAtTop bool
	switch parameter.ParameterType {
	case v1beta1.ParameterTypeDiscrete:
		entries := slices.Clone(space.List)
		slices.SortFunc(entries, func(a, b string) int { return cmp.Compare(parseNumber(a), parseNumber(b)) })
		if len(entries) > 2 && !math.IsNaN(parseNumber(entries[0])) { // NaN sorts first.
			lowerText, upperText = entries[0], entries[len(entries)-1]
			isAtBottom, isAtTop = value == parseNumber(lowerText), value == parseNumber(upperText)
		}
	case v1beta1.ParameterTypeInt, v1beta1.ParameterTypeDouble:
		lower, upper, step := parseNumber(space.Min), parseNumber(space.Max), parseNumber(cmp.Or(space.Step, "0"))
		if parameter.ParameterType == v1beta1.ParameterTypeInt {
			step = max(step, 1)
		}
		step *= 1 - 1e-9 // This allows for rounding in multiples of the step.
		fraction := (value - lower) / (upper - lower)
		if IsLogScaled(parameter) {
			fraction = math.Log(value/lower) / math.Log(upper/lower)
		}
		if upper-lower > 2*step && lower <= value && value <= upper {
			isAtBottom, isAtTop = fraction <= boundaryFraction, fraction >= 1-boundaryFraction || value+step > upper
		}
	}
	if isAtBottom {
		side = sideBottom
	} else if isAtTop {
		side = sideTop
	}
	return side, lowerText, upperText
}

// IsLogScaled reports whether a parameter is searched by its logarithm.
func IsLogScaled(parameter v1beta1.ParameterSpec) bool {
	distribution := parameter.FeasibleSpace.Distribution
	return distribution == v1beta1.DistributionLogUniform || distribution == v1beta1.DistributionLogNormal
}
