package observation

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/collector"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/sidecar"
)

// GetMissingObjective returns the name of the first objective that has no value, or "".
func GetMissingObjective(objective *v1beta1.ObjectiveSpec, observation *v1beta1.Observation) string {
	for _, each := range objective.Objectives() {
		if objective.Value(observation, each.ObjectiveMetricName) == v1beta1.Unavailable {
			return each.ObjectiveMetricName
		}
	}
	return ""
}

// ExplainMissingMetric returns the reason and the message of the condition of a trial whose logs lack the objective name.
func ExplainMissingMetric(trial *v1beta1.Trial, name string, logs []parse.Summary, isPushed bool) (reason, message string) {
	reading := cmp.Or(NewReading(trial.Spec.Objective, logs), &v1beta1.MetricReading{})
	labels := reading.Labels[name]
	if expected := trial.Spec.MetricLabels[name]; expected != "" && len(labels) > 0 {
		return v1beta1.ReasonMetricsUnavailable,
			fmt.Sprintf("The Experiment ranks its trials by %q, and this one printed only %s", expected, quoteAll(labels))
	}
	if len(labels) > 1 {
		return v1beta1.ReasonMetricAmbiguous, fmt.Sprintf("The metric %q matches %s; use one of those as its name", name, quoteAll(labels))
	}
	metrics := collector.Resolve(&trial.Spec.MetricsCollector)
	isPushed = isPushed || metrics.IsPushed()
	switch {
	case isPushed:
		message = fmt.Sprintf("The metric %q was never reported to %s", name, wellknown.DBManagerService)
	case metrics.SidecarMode == sidecar.ModePrometheus:
		message = fmt.Sprintf("The metric %q was never served at %s", name, metrics.SidecarSource)
	case len(metrics.GetLogFilters()) > 0:
		message = fmt.Sprintf("No metricsFormat filter matched the metric %q", name)
	case metrics.HasSidecar():
		message = fmt.Sprintf("The metric %q was never written to %s", name, metrics.SidecarSource)
	default:
		message = fmt.Sprintf("The metric %q was never printed", name)
	}
	isOutputRelevant := !isPushed || len(logs) == 0
	if isOutputRelevant && name == trial.Spec.Objective.ObjectiveMetricName {
		message += describeOutput(reading.Candidates, logs)
	}
	return v1beta1.ReasonMetricsUnavailable, message
}

// describeOutput reports what a trial printed instead of its objective.
func describeOutput(candidates []string, logs []parse.Summary) string {
	if len(logs) == 0 {
		return ". No primary pod was found; check primaryPodLabels and primaryContainerName, " +
			"and that the operator may get every owner between the job and its pods"
	}
	var text string
	if len(candidates) > 0 {
		text = ". The output reports " + quoteAll(candidates)
	}
	for _, log := range logs {
		if log.NearestLine != "" {
			return text + ". The nearest line was: " + log.NearestLine
		}
	}
	return cmp.Or(text, ". The trial printed nothing")
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return strings.Join(quoted, ", ")
}
