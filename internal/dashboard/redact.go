package dashboard

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/inspect/results"
	"github.com/regatta-ml/regatta/internal/workload"
)

// redactor makes the views of a report that has no logs. Any message in a status or an event may quote a program's output, so each
// view is rebuilt from the fields that cannot: names, states, numbers and the spec. A field that is not listed here is left out.
type redactor struct {
	// metricNames are those in the Experiment's spec. A trial can push metrics under other names of its own choice.
	metricNames []string
	// notes are the boundary warnings, which derive only from the Experiment's parameters.
	notes []string
}

func newRedactor(object client.Object) redactor {
	e, isExperiment := object.(*v1beta1.Experiment)
	if !isExperiment || e.Spec.Objective == nil {
		return redactor{}
	}
	return redactor{metricNames: e.Spec.Objective.MetricNames(), notes: workload.GetBoundaryWarnings(e)}
}

// redactView returns the part of a view that a report without logs may contain, or false if it may contain none of it.
func (r redactor) redactView(view any) (any, bool) {
	switch view := view.(type) {
	case detailView:
		return r.redactDetail(view), true
	case []curveView:
		return r.redactCurves(view), true
	case importanceView:
		if view.Shares == nil {
			return importanceView{Note: "importance cannot be estimated from these trials"}, true
		}
		return importanceView{Shares: view.Shares}, true
	case []inspect.Event:
		events := []inspect.Event{}
		for _, e := range view {
			events = append(events, inspect.Event{Time: e.Time, Warning: e.Warning, Object: e.Object, Reason: reasonPattern.FindString(e.Reason)})
		}
		return events, true
	}
	return nil, false
}

var reasonPattern = regexp.MustCompile(`^[A-Za-z]+$`)

func redactSummary(view summaryView) summaryView {
	return summaryView{
		State: view.State, Progress: view.Progress, Result: view.RedactedResult,
		Namespace: view.Namespace, Kind: view.Kind, Name: view.Name, Created: view.Created,
	}
}

func (r redactor) redactDetail(d detailView) detailView {
	redacted := detailView{summaryView: redactSummary(d.summaryView), Done: d.Done, Containers: d.Containers}
	if d.Parent != nil {
		redacted.Parent = new(redactSummary(*d.Parent))
	}
	for _, pod := range d.Pods {
		summary := redactSummary(pod.summaryView)
		redacted.Pods = append(redacted.Pods, podView{summaryView: summary, PodIndex: pod.PodIndex, Node: pod.Node, Restarts: pod.Restarts})
	}
	if d.Experiment != nil {
		redacted.Experiment = r.redactExperiment(d.Experiment)
	}
	if d.Trial != nil {
		redacted.Trial = r.redactTrial(d.Trial)
	}
	return redacted
}

func (r redactor) redactExperiment(e *experimentView) *experimentView {
	table := &results.Table{Metrics: emptyIfNil(r.metricNames), Parameters: e.Parameters, Rows: []results.Row{}}
	for _, row := range e.Rows {
		table.Rows = append(table.Rows, redactRow(row, len(e.Metrics)))
	}
	redacted := &experimentView{
		Table: table, Objectives: e.Objectives, Spaces: e.Spaces, Algorithm: e.Algorithm, Budget: e.Budget,
		Notes: emptyIfNil(r.notes), Network: e.Network,
	}
	if e.InheritedBest != nil {
		redacted.InheritedBest = new(redactRow(*e.InheritedBest, len(e.Metrics)))
	}
	return redacted
}

// redactRow takes a row whose first metricCount values are metrics. The others are parameters.
func redactRow(row results.Row, metricCount int) results.Row {
	values := slices.Clone(row.Values)
	for i, value := range values[:metricCount] {
		if value != nil && !isNumber(*value) {
			values[i] = nil
		}
	}
	return results.Row{
		Name: row.Name, State: row.State, Mark: row.Mark, Scores: row.Scores, Created: row.Created, Seconds: row.Seconds, Values: values,
	}
}

func (r redactor) redactTrial(t *trialView) *trialView {
	redacted := &trialView{Values: t.Values, Metrics: []v1beta1.Metric{}, Curves: r.redactCurves(t.Curves), Network: t.Network}
	for _, m := range t.Metrics {
		if slices.Contains(r.metricNames, m.Name) {
			redacted.Metrics = append(redacted.Metrics, v1beta1.Metric{
				Name: m.Name, Min: redactValue(m.Min), Max: redactValue(m.Max), Latest: redactValue(m.Latest),
			})
		}
	}
	return redacted
}

func (r redactor) redactCurves(curves []curveView) []curveView {
	redacted := []curveView{}
	for _, curve := range curves {
		if slices.Contains(r.metricNames, curve.Metric) {
			redacted = append(redacted, curveView{Trial: curve.Trial, Pod: curve.Pod, Metric: curve.Metric, Points: curve.Points})
		}
	}
	return redacted
}

func redactValue(value string) string {
	if !isNumber(value) {
		return v1beta1.Unavailable
	}
	return value
}

// isNumber accepts decimal numbers, nan and inf.
func isNumber(text string) bool {
	_, err := strconv.ParseFloat(strings.TrimLeft(text, "+-"), 64)
	return err == nil && !strings.ContainsAny(text, "xX")
}
