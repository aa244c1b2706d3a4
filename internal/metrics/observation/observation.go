// Package observation turns the summaries of a trial's logs into its Observation, explains a missing objective, and selects
// the label by which an Experiment ranks its trials. It has no client.
package observation

import (
	"cmp"
	"slices"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/search"
)

// NewFormat returns the format that parses a trial's metrics, followed by those in extraNames.
func NewFormat(trial *v1beta1.Trial, extraNames ...string) (*parse.Format, error) {
	objective := trial.Spec.Objective
	var parameterValues []string
	for _, assignment := range trial.Spec.ParameterAssignments {
		parameterValues = append(parameterValues, assignment.Value)
	}
	var metrics []parse.MetricSpec
	for _, name := range append(objective.MetricNames(), extraNames...) {
		metric := parse.MetricSpec{Name: name, Label: trial.Spec.MetricLabels[name], ParameterValues: parameterValues}
		switch direction, meanCount := objective.GetDirection(name), objective.Aggregate.GetMeanCount(); {
		case direction == "":
		case meanCount > 0:
			metric.Aggregation = parse.Aggregation{Kind: parse.AggregateMean, Count: meanCount}
		case objective.Aggregate == v1beta1.AggregateAuto:
			metric.Aggregation = parse.Aggregation{Kind: parse.AggregateRobustBest, Maximize: direction == v1beta1.ObjectiveTypeMaximize}
		}
		metrics = append(metrics, metric)
	}
	return parse.NewFormatForMetrics(metrics, collector.Resolve(&trial.Spec.MetricsCollector).GetLogFilters())
}

// mergeMetric returns the metric of an index in the format, over the logs of all of a trial's pods.
func mergeMetric(logs []parse.Summary, index int) parse.Metric {
	var merged parse.Metric
	for _, log := range logs {
		if index < len(log.Metrics) {
			merged = merged.Merge(log.Metrics[index])
		}
	}
	return merged
}

// FromSummaries returns the metrics of all logs together, or nil if there are none.
func FromSummaries(objective *v1beta1.ObjectiveSpec, logs []parse.Summary) *v1beta1.Observation {
	observation, hasAny := &v1beta1.Observation{}, false
	for i, name := range objective.MetricNames() {
		merged := mergeMetric(logs, i)
		hasAny = hasAny || merged.Latest.Step > 0
		metric := v1beta1.Metric{
			Name: name, Latest: cmp.Or(merged.Latest.Value, v1beta1.Unavailable),
			Min: cmp.Or(merged.Min, v1beta1.Unavailable), Max: cmp.Or(merged.Max, v1beta1.Unavailable),
		}
		if merged.Label != name {
			metric.Label = merged.Label
		}
		if merged.AggregateCount > 1 {
			metric.Aggregate, metric.AggregateCount = merged.Aggregate, int32(merged.AggregateCount)
		}
		observation.Metrics = append(observation.Metrics, metric)
	}
	if !hasAny {
		return nil
	}
	return observation
}

// NewReading returns where in logs the metrics were found, or nil if there is nothing to report.
func NewReading(objective *v1beta1.ObjectiveSpec, logs []parse.Summary) *v1beta1.MetricReading {
	first := mergeMetric(logs, 0)
	reading := &v1beta1.MetricReading{Line: first.Line}
	for i, name := range objective.MetricNames() {
		labels := mergeMetric(logs, i).Labels
		if len(labels) == 0 || slices.Equal(labels, []string{name}) {
			continue
		}
		if reading.Labels == nil {
			reading.Labels = map[string][]string{}
		}
		reading.Labels[name] = labels
	}
	for _, log := range logs {
		if first.Latest.Step == 0 && len(reading.Candidates) == 0 {
			reading.Candidates = log.Candidates
		}
	}
	if reading.Line == "" && reading.Labels == nil && len(reading.Candidates) == 0 {
		return nil
	}
	return reading
}

// HasObjective reports whether a log has a value of the first objective.
func HasObjective(log parse.Summary) bool {
	return len(log.Metrics) > 0 && log.Metrics[0].Latest.Step > 0
}

// HasResult reports whether a trial has finished in a state in which its observation can be ranked.
func HasResult(trial *v1beta1.Trial) bool {
	state := trial.State()
	return state == v1beta1.ConditionSucceeded || state == v1beta1.ConditionEarlyStopped
}

// AddCompletedTrials adds to study the observations of trials under objective, which need not be the one that they ran for.
// It skips the trials that have no result or are outside the study's space.
func AddCompletedTrials(study *search.Study, objective *v1beta1.ObjectiveSpec, trials []*v1beta1.Trial) {
	for _, trial := range trials {
		scores := objective.Scores(trial.Status.Observation)
		if scores == nil || !HasResult(trial) {
			continue
		}
		added, err := study.Add(search.Trial{Params: v1beta1.Params(trial.Spec.ParameterAssignments)})
		if err == nil {
			_ = study.Tell(added.ID, scores...) // Tell accepts a new trial that has a score for each objective.
		}
	}
}
