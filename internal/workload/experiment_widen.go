package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// widenParameter extends a range or a list of numbers at one side. It returns false if that side is at a natural limit.
func widenParameter(parameter v1beta1.ParameterSpec, isAtTop bool) (widened v1beta1.ParameterSpec, isWidened bool) {
	widened = *parameter.DeepCopy()
	space := &widened.FeasibleSpace
	if parameter.ParameterType == v1beta1.ParameterTypeDiscrete {
		space.List, isWidened = extendList(space.List, isAtTop)
		return widened, isWidened
	}
	lower, upper, step := parseNumber(space.Min), parseNumber(space.Max), parseNumber(cmp.Or(space.Step, "0"))
	isInteger := parameter.ParameterType == v1beta1.ParameterTypeInt
	bound, direction, boundText := lower, -1.0, &space.Min
	if isAtTop {
		bound, direction, boundText = upper, 1, &space.Max
	}
	target := bound + direction*(upper-lower)
	switch {
	case IsLogScaled(parameter) && isInteger: // A tenfold size or count is rarely affordable.
		target = bound * math.Pow(2, direction)
	case IsLogScaled(parameter):
		target = bound * math.Pow(10, direction)
	case isAtTop && lower > 0 && upper >= 2*lower:
		target = 2 * upper
	case !isAtTop && lower > 0 && !isInteger && target <= 0: // A range that excludes 0 may have to.
		target = lower / 10
	}
	// A logarithmic range that ends at 1 or above, as that of a regularization strength does, is no fraction.
	if !IsLogScaled(parameter) || isInteger {
		target = clampToNaturalLimits(target, lower, upper, isInteger)
	} else if upper < 1 {
		target = min(target, 1)
	}
	if isInteger {
		step = max(step, 1)
	}
	if step > 0 { // The earlier values stay on the grid, which starts at the minimum.
		target = bound + direction*math.Floor(math.Abs(target-bound)/step+1e-9)*step
	}
	if target <= 0 && lower > 0 && !isInteger && step > 0 {
		target += step
	}
	*boundText = formatNumber(target, isInteger)
	return widened, (parseNumber(*boundText)-bound)*direction > 0
}

// clampToNaturalLimits keeps a new bound from changing sign, a fraction from exceeding 1, and a count from falling below 1.
func clampToNaturalLimits(target, lower, upper float64, isInteger bool) float64 {
	switch {
	case isInteger && lower >= 1:
		return max(target, 1)
	case !isInteger && lower >= 0 && upper < 1 && target >= 1 && upper > 0.1: // 1 is itself invalid for a momentum or a dropout.
		return 1 - (1-upper)/10
	case !isInteger && lower >= 0 && upper <= 1:
		return min(max(target, 0), 1)
	case lower >= 0:
		return max(target, 0)
	case upper <= 0:
		return min(target, 0)
	}
	return target
}

// extendList adds an entry that continues a list of at least three numbers, by the ratio or else the difference of its outermost two.
func extendList(list []string, isAtTop bool) (extended []string, isExtended bool) {
	numbers := make([]float64, len(list))
	for i, entry := range list {
		numbers[i] = parseNumber(entry)
	}
	slices.Sort(numbers)
	lower, upper := numbers[0], numbers[len(numbers)-1]
	if isAtTop {
		slices.Reverse(numbers)
	}
	edge, second, third := numbers[0], numbers[1], numbers[2]
	target := 2*edge - second
	if isEvenlySpaced := math.Abs(edge-2*second+third) <= 1e-9*math.Abs(edge-third); !isEvenlySpaced && edge*second > 0 {
		target = edge * edge / second
	}
	isInteger := !slices.ContainsFunc(list, func(entry string) bool { return !integerPattern.MatchString(entry) })
	text := formatNumber(clampToNaturalLimits(target, lower, upper, isInteger), isInteger)
	isExtended = parseNumber(text) > upper || parseNumber(text) < lower
	if isAtTop {
		return append(list, text), isExtended
	}
	return append([]string{text}, list...), isExtended
}

func formatNumber(number float64, isInteger bool) string {
	if isInteger {
		return strconv.FormatFloat(math.Round(number), 'f', 0, 64)
	}
	const significantDigits = 12 // Fewer than a float64 has, which hides the error of the arithmetic.
	text := strings.NewReplacer("e-0", "e-", "e+0", "e", "e+", "e").Replace(strconv.FormatFloat(number, 'g', significantDigits, 64))
	if integerPattern.MatchString(text) {
		text += ".0"
	}
	return text
}

// describeWidening returns the lines that say how to continue a finished Experiment with wider ranges, or "".
func describeWidening(e *v1beta1.Experiment) string {
	var widened []v1beta1.ParameterSpec
	best := v1beta1.Params(e.Status.CurrentOptimalTrial.ParameterAssignments)
	for _, parameter := range e.Spec.Parameters {
		if side, _, _ := findBoundary(parameter, parseNumber(best.Text(parameter.Name))); side != "" {
			if wider, isWidened := widenParameter(parameter, side == sideTop); isWidened {
				widened = append(widened, wider)
			}
		}
	}
	// Neither a schedule nor a search that has reached its goal would run another trial.
	if len(widened) == 0 || !e.Finished() || hasSchedule(e) || hasReachedGoal(e) {
		return ""
	}
	var arguments []string
	err := json.Unmarshal([]byte(e.Annotations[wellknown.AnnotationTuneArguments]), &arguments)
	if err == nil && slices.Contains(arguments, "tune") && !slices.ContainsFunc(widened, hasNormalDistribution) {
		command := formatWiderCommand(e, arguments, widened)
		if sanitize.ReplaceControlCharacters(command) == command { // Replacing a character would change the command.
			return "To continue with these trials in a wider range:\n  " + command + "\n"
		}
	}
	return "To continue with these trials in a wider range, set these fields and run the manifest again:\n" + formatWiderFields(e, widened)
}

func hasNormalDistribution(parameter v1beta1.ParameterSpec) bool {
	distribution := parameter.FeasibleSpace.Distribution
	return distribution == v1beta1.DistributionNormal || distribution == v1beta1.DistributionLogNormal
}

// getRaisedLimits returns the budgets with which a finished Experiment has room for more trials. Zero means that one can stay as it is.
func getRaisedLimits(e *v1beta1.Experiment) (trialCount int32, seconds int64) {
	if budget := e.Spec.MaxTrialCount; budget != nil && getRaisedBudget(e.Status.GetSpentTrialCount()) > *budget {
		trialCount = getRaisedBudget(e.Status.GetSpentTrialCount())
	}
	if isOutOfTime(e) {
		seconds = *e.Spec.MaxDurationSeconds + (*e.Spec.MaxDurationSeconds+1)/2
	}
	return trialCount, seconds
}

func formatWiderCommand(e *v1beta1.Experiment, arguments []string, widened []v1beta1.ParameterSpec) string {
	command := parseTuneArguments(arguments)
	for _, parameter := range widened {
		command.setFlag("--param", FormatParameter(parameter), parameter.Name+"=")
	}
	trialCount, seconds := getRaisedLimits(e)
	if trialCount > 0 {
		command.setFlag("--trials", fmt.Sprint(trialCount), "")
	}
	if seconds > 0 {
		command.setFlag("--timeout", formatSeconds(seconds), "")
	}
	command.setFlag("--name", e.Name, "")
	command.removeFlags("--replace", "--rerun-failed")
	words := []string{"regatta"}
	for _, argument := range command.getArguments() {
		words = append(words, shell.QuoteUnlessBraces(argument))
	}
	return strings.Join(words, " ")
}

func formatSeconds(seconds int64) string {
	switch {
	case seconds%3600 == 0:
		return fmt.Sprint(seconds/3600, "h")
	case seconds%60 == 0:
		return fmt.Sprint(seconds/60, "m")
	}
	return fmt.Sprint(seconds, "s")
}

func formatWiderFields(e *v1beta1.Experiment, widened []v1beta1.ParameterSpec) string {
	var out strings.Builder
	for _, parameter := range widened {
		space := parameter.FeasibleSpace
		values := fmt.Sprintf("min: %q, max: %q", space.Min, space.Max)
		if len(space.List) > 0 {
			values = `list: ["` + strings.Join(space.List, `", "`) + `"]`
		}
		fmt.Fprintf(&out, "  spec.parameters (%s).feasibleSpace: %s\n", sanitize.QuoteIfNeeded(parameter.Name), values)
	}
	trialCount, seconds := getRaisedLimits(e)
	if trialCount > 0 {
		fmt.Fprintf(&out, "  spec.maxTrialCount: %d\n", trialCount)
	}
	if seconds > 0 {
		fmt.Fprintf(&out, "  spec.maxDurationSeconds: %d\n", seconds)
	}
	if getDefaultedSpec(e).ResumePolicy == v1beta1.NeverResume {
		out.WriteString("  spec.resumePolicy: LongRunning\n")
	}
	return out.String()
}
