package workload

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

type labeledCount struct {
	count int32
	label string
}

// formatCounts lists the counts that are above zero.
func formatCounts(counts []labeledCount) string {
	var parts []string
	for _, each := range counts {
		if each.count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", each.count, each.label))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// describeConditionType returns the end of a sentence about an object for which a condition is true.
func describeConditionType(conditionType condition.Type) string {
	verb := "is "
	if conditionType == v1beta1.ConditionSucceeded || conditionType == v1beta1.ConditionFailed {
		verb = "has "
	}
	return verb + strings.ToLower(string(conditionType))
}

// joinLines ends first with a newline, and also second unless that is empty.
func joinLines(first, second string) string {
	return strings.TrimSuffix(first+"\n"+second, "\n") + "\n"
}

func formatTrialCount(count int) string {
	if count == 1 {
		return "1 trial"
	}
	return fmt.Sprintf("%d trials", count)
}

// formatBudget returns a number of trials, over the Experiment's maximum if it has one.
func formatBudget(spentCount int, e *v1beta1.Experiment) string {
	if e.Spec.MaxTrialCount == nil {
		return fmt.Sprint(spentCount)
	}
	return fmt.Sprintf("%d/%d", spentCount, *e.Spec.MaxTrialCount)
}

// formatPair returns NAME=VALUE with a long value abbreviated.
func formatPair(name, value string) string {
	return sanitize.QuoteIfNeeded(name) + "=" + sanitize.QuoteIfNeeded(sanitize.AbbreviateValue(value))
}

// formatObjectives returns each objective with its value.
func formatObjectives(spec *v1beta1.ObjectiveSpec, observation *v1beta1.Observation) string {
	var pairs []string
	for _, objective := range spec.Objectives() {
		pairs = append(pairs, formatPair(objective.ObjectiveMetricName, spec.Value(observation, objective.ObjectiveMetricName)))
	}
	return strings.Join(pairs, " ")
}

// describeValues lists the metrics and the parameters of a trial, unabbreviated.
func describeValues(spec *v1beta1.ObjectiveSpec, observation *v1beta1.Observation, assignments []v1beta1.ParameterAssignment) string {
	var out strings.Builder
	out.WriteString("Metrics:\n")
	for _, name := range spec.MetricNames() {
		fmt.Fprintf(&out, "  %s=%s\n", sanitize.QuoteIfNeeded(name), sanitize.QuoteIfNeeded(spec.Value(observation, name)))
	}
	out.WriteString("Parameters:\n")
	for _, assignment := range assignments {
		fmt.Fprintf(&out, "  %s=%s\n", sanitize.QuoteIfNeeded(assignment.Name), sanitize.QuoteIfNeeded(assignment.Value))
	}
	return out.String()
}

// describeFailure describes a failed attempt, with the end of its output.
func describeFailure(subject string, failure *v1beta1.Failure) string {
	return strings.Join(append([]string{subject + " failed: " + failure.Summary()}, failure.LastLines...), "\n  | ")
}
