package parse

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// maxSeriesCount bounds the series of one metric. Those of the unqualified and the pinned label are kept beyond it.
const maxSeriesCount = 16

// Metric summarizes one metric. Min and Max are empty until there is a finite value.
type Metric struct {
	// Name and Aggregation are those of the MetricSpec.
	Name        string
	Aggregation Aggregation

	Min, Max string
	Latest   regatta.Point // its Step is the number of reports
	// Line is the text that Latest was read from: at most 300 bytes of valid UTF-8, without escape sequences.
	Line string

	// Label is the label of the series that counts. It equals Name if that is unqualified, and is empty if there is no value.
	Label string
	// Labels lists the labels that matched Name, in order of first appearance.
	Labels []string
	// Ambiguous is set if no rule selects one of Labels. Then there is no value.
	Ambiguous bool

	// Aggregate is the value of Aggregation. It is empty for AggregateNone, and until there is a finite value.
	Aggregate string
	// AggregateCount is the number of values that Aggregate covers, which is 1 if it is simply a printed value.
	AggregateCount int
}

// Merge returns the metric that two pods reported between them. Values of different labels are never combined.
func (m Metric) Merge(other Metric) Metric {
	name := cmp.Or(m.Name, other.Name)
	labels := removeDuplicateLabels(slices.Concat(m.Labels, other.Labels))
	labelsDiffer := m.Label != "" && other.Label != "" && newLabel(m.Label).Key != newLabel(other.Label).Key
	merged := m.mergeValues(other)
	if labelsDiffer || m.Ambiguous || other.Ambiguous {
		selected, ok := SelectLabel(name, labels)
		index := findLabel([]string{m.Label, other.Label}, selected)
		if ok && index >= 0 {
			merged = []Metric{m, other}[index]
		} else {
			merged = Metric{Aggregation: merged.Aggregation, Ambiguous: true}
		}
	}
	merged.Name, merged.Labels = name, labels
	return merged
}

// mergeValues combines two summaries of the same label.
func (m Metric) mergeValues(other Metric) Metric {
	later, earlier := m, other
	if m.Latest.Step == 0 || other.Latest.Time.After(m.Latest.Time) {
		later, earlier = other, m
	}
	var both series
	for _, text := range []string{m.Min, m.Max, other.Min, other.Max} {
		both.includeInExtremes(text)
	}
	later.Min, later.Max = both.min.text, both.max.text
	later.Aggregation = cmp.Or(later.Aggregation, earlier.Aggregation)
	if later.Aggregate == "" || earlier.hasBetterAggregate(later) {
		later.Aggregate, later.AggregateCount = earlier.Aggregate, earlier.AggregateCount
	}
	return later
}

func (m Metric) hasBetterAggregate(other Metric) bool {
	value, ok := parseFinite(m.Aggregate)
	otherValue, _ := parseFinite(other.Aggregate)
	if !ok || m.Aggregation.Kind != AggregateRobustBest {
		return false
	}
	if m.Aggregation.Maximize {
		return value > otherValue
	}
	return value < otherValue
}

// metricState holds every series that matched one metric's name.
type metricState struct {
	spec        MetricSpec
	unqualified label
	pinned      label     // empty if the spec pins none
	series      []*series // in order of first appearance

	// These are derived from series by selectSeries.
	labels   []string
	selected *series // nil if there is no value
}

func newMetricStates(specs []MetricSpec) []metricState {
	metrics := make([]metricState, len(specs))
	for i, spec := range specs {
		metrics[i] = metricState{spec: spec, unqualified: newLabel(spec.Name), pinned: newLabel(spec.Label)}
	}
	return metrics
}

func (m *metricState) findSeries(l label, o origin) *series {
	for _, s := range m.series {
		if s.origin == o && s.label.Key == l.Key {
			return s
		}
	}
	return nil
}

func (m *metricState) add(l label, o origin, value string, line []byte, at time.Time, c counter) {
	s := m.findSeries(l, o)
	if s == nil {
		s = m.startSeries(l, o)
	}
	if s != nil {
		s.add(value, line, at, c)
	}
}

// startSeries returns the series for a new label and origin, or nil if there are too many.
func (m *metricState) startSeries(l label, o origin) *series {
	isPreferred := l.Key == m.unqualified.Key || l.Key == m.pinned.Key
	if len(m.series) >= maxSeriesCount && !isPreferred {
		return nil
	}
	// A series from a checkpoint without labels continues under the first label that is printed.
	s := m.findSeries(label{}, originOrdinary)
	if s == nil || o > originProgress {
		s = &series{}
		m.series = append(m.series, s)
	}
	s.label, s.origin = l, o
	m.selectSeries()
	return s
}

// getLabel returns the label under which a series is reported.
func (m *metricState) getLabel(s *series) label {
	if s.label.Key == m.unqualified.Key {
		return m.unqualified
	}
	return cmp.Or(s.label, m.pinned, m.unqualified)
}

// isSuperseded reports whether another series is better evidence for what s measures.
func (m *metricState) isSuperseded(s *series) bool {
	if slices.ContainsFunc(m.series, (*series).isLogged) {
		return !s.isLogged()
	}
	own := m.getLabel(s)
	return slices.ContainsFunc(m.series, func(other *series) bool {
		if other.origin >= s.origin {
			return false
		}
		if s.origin == originSetting || m.getLabel(other).Key == own.Key {
			return true
		}
		// A bar titled "Evaluating" shows the running value of what an ordinary line then calls "val loss".
		isEvaluationBar := s.origin == originProgress && findSplit(own.Text) == splitEvaluation && own.Key != m.pinned.Key
		return isEvaluationBar && IsValidationLabel(m.spec.Name, own.Text) && IsValidationLabel(m.spec.Name, other.label.Text)
	})
}

func (m *metricState) selectSeries() {
	eligible := slices.DeleteFunc(slices.Clone(m.series), m.isSuperseded)
	m.labels, m.selected = nil, nil
	for _, s := range eligible {
		m.labels = append(m.labels, m.getLabel(s).Text)
	}
	selected, ok := m.spec.Label, true
	if selected == "" {
		selected, ok = SelectLabel(m.spec.Name, m.labels)
	}
	if index := findLabel(m.labels, selected); ok && index >= 0 {
		m.selected = eligible[index]
	}
}

func (m *metricState) summarize() Metric {
	metric := Metric{Name: m.spec.Name, Aggregation: m.spec.Aggregation, Labels: slices.Clone(m.labels)}
	s := m.selected
	if s == nil {
		metric.Ambiguous = m.spec.Label == "" && len(m.labels) > 1
		return metric
	}
	metric.Min, metric.Max, metric.Latest = s.min.text, s.max.text, s.latest.Point
	metric.Label, metric.Line = cmp.Or(m.spec.Label, m.getLabel(s).Text), formatLine(s.line)
	result := s.getAggregate(m.spec.Aggregation)
	metric.Aggregate, metric.AggregateCount = result.value, result.count
	return metric
}

// formatLine returns line as valid UTF-8 without control characters other than tabs.
func formatLine(line []byte) string {
	dropControl := func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return -1
		}
		return r
	}
	return strings.TrimSpace(strings.Map(dropControl, strings.ToValidUTF8(string(line), "")))
}

func (m *metricState) clone() metricState {
	cloned := *m
	cloned.series = make([]*series, len(m.series))
	for i, s := range m.series {
		copied := *s
		copied.line, copied.points, copied.recent = slices.Clone(s.line), slices.Clone(s.points), slices.Clone(s.recent)
		cloned.series[i] = &copied
		if s == m.selected {
			cloned.selected = &copied
		}
	}
	return cloned
}
