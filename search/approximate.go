package search

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// maxOverhang is how far a value may lie outside a range, as a fraction of that range, and still be modelled. More distant
// results would dominate the scale of a model without describing the space.
const maxOverhang = 0.5

// approximation describes a trial of an earlier space, whose record holds the nearest point of the current one.
type approximation struct {
	// unit is the trial's true position, which may lie between levels or outside the unit cube.
	unit []float64
	// isUnknown marks the axes on which the trial has no position.
	isUnknown []bool
}

func (r *record) isUnknown(axisIndex int) bool {
	return r.approximation != nil && r.approximation.isUnknown[axisIndex]
}

func (r *record) hasUnknownValue() bool {
	return r.approximation != nil && slices.Contains(r.approximation.isUnknown, true)
}

func (r *record) getTrueUnit() []float64 {
	if r.approximation != nil {
		return r.approximation.unit
	}
	return r.unit
}

// AddApproximate is like [Study.Add] for a trial of an earlier version of the space. Its numbers may lie between the steps of a range or
// up to half of that range outside it, and it may lack parameters. It informs the search, and keeps no point from being suggested.
// [Study.Best] reports it as the nearest point. An algorithm with a schedule takes no such trial.
func (s *Study) AddApproximate(trial Trial) (Trial, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := &s.history
	if _, isSampler := s.algorithm.(sampling); !isSampler || h.space.network != nil {
		return Trial{}, errors.New("a schedule or an architecture search takes only points of its own space")
	}
	nearest, position, err := h.space.approximate(trial.Params)
	if err != nil {
		return Trial{}, err
	}
	trial.ID = len(h.trials)
	h.trials = append(h.trials, record{point: nearest, unit: h.space.unit(nearest), approximation: position, loss: math.NaN()})
	return trial, nil
}

func (s *Space) approximate(params Params) (point, *approximation, error) {
	nearest := make(point, len(s.axes))
	position := &approximation{unit: slices.Repeat([]float64{0.5}, len(s.axes)), isUnknown: make([]bool, len(s.axes))}
	for i := range s.axes {
		a := &s.axes[i]
		text, hasValue := params.lookup(a.Name)
		x, isInside := a.parse(text)
		unit := a.locate(text)
		switch {
		case !a.activeAt(nearest):
			nearest[i] = inactive
		case hasValue && isInside:
			nearest[i] = x
			if a.levels != 1 {
				position.unit[i] = a.unit(x)
			}
		case !hasValue, a.levels == 1 && !a.unordered:
			nearest[i], position.isUnknown[i] = a.fromUnit(0.5), true
		case math.Abs(unit-0.5) <= 0.5+maxOverhang:
			nearest[i], position.unit[i] = a.fromUnit(unit), unit
		default:
			return nil, nil, fmt.Errorf("parameter %q has no value near %q", a.Name, text)
		}
	}
	return nearest, position, nil
}

// locate returns the position of any number relative to the unit interval, or NaN if it has none.
func (a *axis) locate(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || a.unordered || a.levels == 1:
		return math.NaN()
	case a.List != nil:
		return a.unit(a.interpolateIndex(value))
	case a.logScaled():
		value = math.Log(value)
	}
	return (value - a.lo) / (a.hi - a.lo)
}

// interpolateIndex returns the fractional index of a value in a sorted list of at least two numbers.
func (a *axis) interpolateIndex(value float64) float64 {
	getEntry := func(index int) float64 {
		entry, _ := strconv.ParseFloat(a.List[index], 64) // An ordered list holds only numbers.
		return entry
	}
	upper := 1
	for upper < len(a.List)-1 && getEntry(upper) < value {
		upper++
	}
	return float64(upper-1) + (value-getEntry(upper-1))/(getEntry(upper)-getEntry(upper-1))
}

// Resolve returns params as a point of a space of parameters: in its order and notation, without those that do not count, and with
// a middle value for each that is missing. It returns false if one of the values lies outside the space.
func (s *Space) Resolve(params Params) (Params, bool) {
	p := make(point, len(s.axes))
	for i := range s.axes {
		a := &s.axes[i]
		text, hasValue := params.lookup(a.Name)
		x, isInside := a.parse(text)
		switch {
		case !a.activeAt(p):
			p[i] = inactive
		case !hasValue:
			p[i] = a.fromUnit(0.5)
		case isInside:
			p[i] = x
		default:
			return nil, false
		}
	}
	return plain{s}.params(p, Lineage{}), true
}
