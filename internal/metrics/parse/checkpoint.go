package parse

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// originNames holds the stored form of each origin.
var originNames = []string{
	originOrdinary: "", originProgress: "Progress", originProse: "Prose", originSetting: "Setting", originLogged: "Logged",
}

// Checkpoint returns the curves and the parser state as of the cursor. Once the curves have used byteBudget, the
// remaining ones keep only their extremes and latest point, unless an aggregation needs more.
func (l *Log) Checkpoint(byteBudget int) (regatta.Source, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := cmp.Or(l.scanner.lineStart, &l.scanner.parserState) // The cursor is after the last complete line.
	encodedState, err := state.encode()
	source := regatta.Source{Cursor: l.cursor, Gap: l.hasGap, ParserState: encodedState}
	if err != nil {
		return source, err
	}
	source.Curves, byteBudget, err = encodeCurves(state.metrics, true, byteBudget)
	if err != nil {
		return source, err
	}
	source.OtherCurves, _, err = encodeCurves(state.metrics, false, byteBudget)
	return source, err
}

// encodeCurves returns either the selected series or all the others, and what remains of byteBudget.
func encodeCurves(metrics []metricState, selected bool, byteBudget int) ([]regatta.Curve, int, error) {
	var curves []regatta.Curve
	for _, m := range metrics {
		for order, s := range m.series {
			if (s == m.selected) != selected {
				continue
			}
			isAggregated := selected && m.spec.Aggregation.Kind != AggregateNone
			curve, err := s.encode(byteBudget > 0 || isAggregated)
			if err != nil {
				return nil, 0, err
			}
			curve.Name, curve.Order = m.spec.Name, int32(order)
			byteBudget -= curve.CountBytes()
			curves = append(curves, curve)
		}
	}
	return curves, byteBudget, nil
}

// Restore makes a new Log continue from a checkpoint.
func (l *Log) Restore(source regatta.Source) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	curves := slices.Concat(source.Curves, source.OtherCurves)
	slices.SortStableFunc(curves, func(a, b regatta.Curve) int { return cmp.Compare(a.Order, b.Order) })
	state, err := decodeParserState(l.scanner.format, source.ParserState)
	if err != nil {
		return err
	}
	for i := range state.metrics {
		if err := state.metrics[i].restore(curves); err != nil {
			return err
		}
	}
	l.scanner.parserState = *state
	l.cursor, l.hasGap = source.Cursor, source.Gap
	return nil
}

func (m *metricState) restore(curves []regatta.Curve) error {
	for _, curve := range curves {
		if curve.Name != m.spec.Name {
			continue
		}
		s, err := decodeSeries(curve)
		if err != nil {
			return err
		}
		if s.latest.Step > 0 {
			m.series = append(m.series, s)
		}
	}
	m.selectSeries()
	return nil
}

// encode returns the series in the form in which it is stored. Without withHistory, it has only the latest point.
func (s *series) encode(withHistory bool) (regatta.Curve, error) {
	curve := regatta.Curve{Label: s.label.Text, Origin: originNames[s.origin], Min: s.min.text, Max: s.max.text}
	points := []point{s.latest}
	if withHistory {
		points, curve.Line = s.getPoints(), formatLine(s.line)
	}
	if withHistory && int64(len(points)) < s.latest.Step {
		var err error
		curve.Recent, err = binary.Append(nil, binary.BigEndian, s.getLastValues(MaxMeanCount))
		if err != nil {
			return curve, err
		}
	}
	curve.Counters = encodeCounters(points)
	err := curve.SetPoints(removeCounters(points))
	return curve, err
}

func decodeSeries(curve regatta.Curve) (*series, error) {
	stored, err := curve.Points()
	if err != nil || len(stored) == 0 {
		return &series{}, err
	}
	points := make([]point, len(stored))
	for i := range stored {
		points[i].Point = stored[i]
	}
	decodeCounters(curve.Counters, points)
	originIndex := slices.Index(originNames, curve.Origin)
	if originIndex < 0 {
		return nil, fmt.Errorf("curve %q: unknown origin %q", curve.Name, curve.Origin)
	}
	s := &series{label: newLabel(curve.Label), origin: origin(originIndex), line: []byte(curve.Line)}
	s.latest, s.points = points[len(points)-1], points
	if (s.latest.Step-1)%computeStride(s.latest.Step) != 0 {
		s.points = points[:len(points)-1]
	}
	s.includeInExtremes(curve.Min)
	s.includeInExtremes(curve.Max)
	if len(curve.Recent) > 0 {
		s.recent = make([]float64, min(len(curve.Recent)/8, MaxMeanCount))
		_, err = binary.Decode(curve.Recent, binary.BigEndian, s.recent)
		return s, err
	}
	s.recent = getFiniteValues(points)
	return s, nil
}
