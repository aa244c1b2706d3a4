package observation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

// GetFormatKey returns a string that differs between two specs if they would parse different values from one log.
func GetFormatKey(objective *v1beta1.ObjectiveSpec, collector *v1beta1.MetricsCollectorSpec) string {
	if objective == nil {
		return ""
	}
	parts := []string{string(objective.Aggregate)}
	for _, name := range objective.MetricNames() {
		parts = append(parts, name, string(objective.GetDirection(name)), string(objective.Strategy(name)))
	}
	return fmt.Sprintf("%q%q", parts, collector.Filters())
}

// LabelVote is one trial's input to SelectLabels. Both maps are indexed by metric name.
type LabelVote struct {
	// printed holds the labels of the metrics that the trial printed with a qualifier.
	printed map[string][]string
	// preferred holds the label that the trial would select by itself, so that no earlier selection affects the result.
	preferred map[string]string
}

// NewLabelVote returns an empty vote unless trial has run to its end.
func NewLabelVote(trial *v1beta1.Trial) LabelVote {
	state, reading := trial.State(), trial.Status.Reading
	ranToEnd := state == v1beta1.ConditionSucceeded || state == v1beta1.ConditionMetricsUnavailable
	if !ranToEnd || reading == nil || trial.Spec.Objective == nil {
		return LabelVote{}
	}
	vote := LabelVote{printed: reading.Labels, preferred: map[string]string{}}
	for _, name := range trial.Spec.Objective.MetricNames() {
		labels := reading.Labels[name]
		if len(labels) == 0 && hasValue(trial.Status.Observation, name) {
			labels = []string{name}
		}
		if label, isUnambiguous := parse.SelectLabel(name, labels); isUnambiguous {
			vote.preferred[name] = label
		}
	}
	return vote
}

// HasQualifiedLabels reports whether the trial printed any metric with a qualifier. If none did, SelectLabels returns nil.
func (v LabelVote) HasQualifiedLabels() bool { return len(v.printed) > 0 }

// SelectLabels returns the label by which to rank each metric that any trial printed with a qualifier. The oldest vote is first.
func SelectLabels(votes []LabelVote) map[string]string {
	qualified := map[string][]string{}
	for _, vote := range votes {
		maps.Copy(qualified, vote.printed)
	}
	selected := map[string]string{}
	for name := range qualified {
		if label := selectLabel(name, votes); label != "" {
			selected[name] = label
		}
	}
	if len(selected) == 0 {
		return nil
	}
	return selected
}

// selectLabel prefers the most votes, and then the earliest. A validation label overrides a training label however
// few trials print it, since some trials end before their first validation.
func selectLabel(name string, votes []LabelVote) string {
	var candidates []string
	voteCounts := map[string]int{}
	for _, vote := range votes {
		label := vote.preferred[name]
		if label == "" {
			continue
		}
		if voteCounts[label] == 0 {
			candidates = append(candidates, label)
		}
		voteCounts[label]++
	}
	if len(candidates) == 0 {
		return ""
	}
	slices.SortStableFunc(candidates, func(a, b string) int { return voteCounts[b] - voteCounts[a] })
	validationIndex := slices.IndexFunc(candidates, func(label string) bool { return parse.IsValidationLabel(name, label) })
	if validationIndex >= 0 && parse.IsTrainingLabel(name, candidates[0]) {
		return candidates[validationIndex]
	}
	return candidates[0]
}

func hasValue(observation *v1beta1.Observation, name string) bool {
	metric := observation.GetMetric(name)
	return metric != nil && metric.Latest != v1beta1.Unavailable
}

// HasOtherLabel reports whether parsing trial's log with the expected labels could change its result.
// A trial of Katib or of an earlier release has recorded no labels, and keeps its result.
func HasOtherLabel(trial *v1beta1.Trial, expected map[string]string) bool {
	if len(expected) == 0 || trial.Status.Reading == nil || maps.Equal(trial.Spec.MetricLabels, expected) {
		return false
	}
	for name, label := range expected {
		differs := len(trial.Status.Reading.Labels[name]) > 0
		if hasValue(trial.Status.Observation, name) {
			differs = trial.Status.Observation.GetMetric(name).GetLabel() != label
		}
		if differs {
			return true
		}
	}
	return false
}
