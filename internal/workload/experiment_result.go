package workload

import (
	"fmt"
	"math"
	"slices"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

// DescribeBestTrial describes an Experiment's best trial, or returns "" if there is none.
func DescribeBestTrial(e *v1beta1.Experiment) string {
	best := e.Status.CurrentOptimalTrial
	if best.BestTrialName == "" {
		return ""
	}
	report := "Best trial: " + best.BestTrialName
	if best.Inherited {
		report += " (from the warm start)"
	}
	report += "\n" + describeValues(e.Spec.Objective, &best.Observation, best.ParameterAssignments) + describeGain(e)
	if paretoCount := len(e.Status.ParetoTrialList); paretoCount > 0 {
		report += fmt.Sprintf("That is by %s alone. The Pareto set has %d trials; regatta best %s lists them.\n",
			sanitize.QuoteIfNeeded(e.Spec.Objective.ObjectiveMetricName), paretoCount, e.Name)
	}
	for _, note := range append(getObjectiveNotes(e.Spec.Objective, &best.Observation), GetBoundaryWarnings(e)...) {
		report += "Note: " + note + "\n"
	}
	for _, name := range listUnknownParameters(e) {
		report += "Note: the best trial ran before " + sanitize.QuoteIfNeeded(name) + " was a parameter, with the program's own value.\n"
	}
	return report + describeWidening(e)
}

// listUnknownParameters returns the names of the parameters that were added after the best trial, and whose value in it is unknown.
func listUnknownParameters(e *v1beta1.Experiment) (names []string) {
	assignments := e.Status.CurrentOptimalTrial.ParameterAssignments
	for _, parameter := range e.Spec.Parameters {
		isAssigned := slices.ContainsFunc(assignments, func(a v1beta1.ParameterAssignment) bool { return a.Name == parameter.Name })
		if e.Spec.Rerun > 0 && !isAssigned && parameter.IsActive(assignments) {
			names = append(names, parameter.Name)
		}
	}
	return names
}

// baselineOutcomes describes each final state in which the start point has no value to compare with.
var baselineOutcomes = map[v1beta1.ConditionType]string{
	v1beta1.ConditionFailed: "failed", v1beta1.ConditionMetricsUnavailable: "gave no metric", v1beta1.ConditionKilled: "was killed",
	v1beta1.ConditionEarlyStopped: "was stopped early", v1beta1.ConditionSucceeded: "has no finite result",
}

// describeGain returns a line that compares the best trial with the start point, or "" if there is no such point.
func describeGain(e *v1beta1.Experiment) string {
	baseline, best, objective := e.Status.Baseline, e.Status.CurrentOptimalTrial, e.Spec.Objective
	switch {
	case e.Spec.WarmStart.GetStartPoint() == nil:
		return ""
	case baseline == nil:
		return "Gain: unknown, because the start point has not run.\n"
	case baseline.TrialName == best.BestTrialName:
		return "Gain: none; the start point is still the best.\n"
	case baselineOutcomes[baseline.State] == "":
		return fmt.Sprintf("Gain: unknown, because the start point, %s, has not finished.\n", baseline.TrialName)
	case baseline.State != v1beta1.ConditionSucceeded || baseline.Value == "":
		return fmt.Sprintf("Gain: unknown, because the start point, %s, %s.\n", baseline.TrialName, baselineOutcomes[baseline.State])
	}
	before, after := parseNumber(baseline.Value), parseNumber(objective.Value(&best.Observation, objective.ObjectiveMetricName))
	if before == after {
		return "Gain: none; the start point is as good as the best.\n"
	}
	gain := fmt.Sprintf("%.4g", math.Abs(after-before))
	if before != 0 {
		gain += fmt.Sprintf(" (%s%%)", formatPercentage(100*math.Abs((after-before)/before)))
	}
	return fmt.Sprintf("Gain: %s over the start point, %s, which has %s.\n",
		gain, baseline.TrialName, formatPair(objective.ObjectiveMetricName, baseline.Value))
}

func formatPercentage(percentage float64) string {
	if percentage < 1 {
		return fmt.Sprintf("%.2g", percentage)
	}
	return fmt.Sprintf("%.1f", percentage)
}

// getObjectiveNotes explains each objective whose value is not a single value that was printed under its name.
func getObjectiveNotes(spec *v1beta1.ObjectiveSpec, observation *v1beta1.Observation) (notes []string) {
	for _, objective := range spec.Objectives() {
		metric := observation.GetMetric(objective.ObjectiveMetricName)
		if metric == nil {
			continue
		}
		name := sanitize.QuoteIfNeeded(metric.Name)
		if metric.Label != "" {
			notes = append(notes, fmt.Sprintf("%s is read from %q.", name, metric.Label))
		}
		if metric.Aggregate != "" && spec.Aggregate == v1beta1.AggregateAuto {
			notes = append(notes, fmt.Sprintf("%s is noisy, so it is the best average of %d consecutive values; "+
				"--aggregate best ranks by single values.", name, metric.AggregateCount))
		}
	}
	return notes
}
