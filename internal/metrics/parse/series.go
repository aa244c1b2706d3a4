package parse

import (
	"math/bits"
	"slices"
	"time"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// origin is the kind of text that a value was read from. Among the series of one label, the lowest origin counts.
type origin uint8

const (
	originOrdinary origin = iota
	originProgress        // a progress bar or a running average
	originProse           // a sentence that mentions the metric
	originSetting         // text that may be an echoed setting; it counts only if no label has another origin
	originLogged          // a call of wandb.log; despite its order, it supersedes every other origin
)

// series holds the values of one label and origin in bounded memory: exact extremes, the most recent
// values, and a curve that is downsampled as it grows.
type series struct {
	label    label // empty if restored from a checkpoint that has no labels
	origin   origin
	min, max extreme
	latest   point
	line     []byte    // the text that latest was read from
	points   []point   // steps 1, 1+stride, 1+2*stride...
	recent   []float64 // finite values, of which the last MaxMeanCount are needed

	aggregate     aggregate // cached
	aggregateStep int64     // the step at which aggregate was computed
}

// point is a value with the counter that the output gave for it.
type point struct {
	regatta.Point
	counter counter
}

type extreme struct {
	text   string // empty until there is a finite value
	number float64
}

func (s *series) add(value string, line []byte, timestamp time.Time, c counter) {
	if number, ok := parseFinite(value); ok {
		s.updateExtremes(value, number)
		if len(s.recent) == 2*MaxMeanCount {
			s.recent = slices.Delete(s.recent, 0, MaxMeanCount)
		}
		s.recent = append(s.recent, number)
	}
	s.line = append(s.line[:0], line...)
	s.latest = point{regatta.Point{Step: s.latest.Step + 1, Time: timestamp, Value: value}, c}
	stride := computeStride(s.latest.Step)
	isBetweenStrides := func(p point) bool { return (p.Step-1)&(stride-1) != 0 }
	if stride != computeStride(s.latest.Step-1) {
		s.points = slices.DeleteFunc(s.points, isBetweenStrides)
	}
	if !isBetweenStrides(s.latest) {
		s.points = append(s.points, s.latest)
	}
}

// includeInExtremes extends the extremes to text, if that is a finite number.
func (s *series) includeInExtremes(text string) {
	if number, ok := parseFinite(text); ok {
		s.updateExtremes(text, number)
	}
}

func (s *series) updateExtremes(text string, number float64) {
	if s.min.text == "" || number < s.min.number {
		s.min = extreme{text, number}
	}
	if s.max.text == "" || number > s.max.number {
		s.max = extreme{text, number}
	}
}

// getLastValues returns up to count of the most recent finite values.
func (s *series) getLastValues(count int) []float64 { return s.recent[max(len(s.recent)-count, 0):] }

// computeStride returns the spacing of the points that are kept from a curve of stepCount values. It is a power of two.
func computeStride(stepCount int64) int64 {
	return 1 << bits.Len64(uint64(max(stepCount-1, 0)/regatta.MaxPoints))
}

// getPoints returns the downsampled points, followed by the latest point if that is not among them.
func (s *series) getPoints() []point {
	if n := len(s.points); n == 0 || s.points[n-1].Step != s.latest.Step {
		return append(slices.Clip(s.points), s.latest)
	}
	return s.points
}

// removeCounters returns points in their public form.
func removeCounters(points []point) []regatta.Point {
	public := make([]regatta.Point, len(points))
	for i, p := range points {
		public[i] = p.Point
	}
	return public
}
