package search

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
)

// Type says what values a parameter takes.
type Type string

// The parameter types, under Katib's names.
const (
	Double      Type = "double"      // a real number from Min to Max
	Int         Type = "int"         // a whole number from Min to Max
	Discrete    Type = "discrete"    // an entry of List; numbers close in value are taken to behave alike
	Categorical Type = "categorical" // an entry of List, in no order
)

// Distribution is the prior belief about where a number's good values lie. The normal kinds are
// centred on the range, which spans six standard deviations, and never leave it.
type Distribution string

// The distributions, under Katib's names. The empty one is Uniform.
const (
	Uniform    Distribution = "uniform"
	LogUniform Distribution = "logUniform"
	Normal     Distribution = "normal"
	LogNormal  Distribution = "logNormal"
)

// Parameter is one thing to tune.
type Parameter struct {
	Name string
	Type Type
	// Min and Max bound a Double or an Int, inclusively. If they are equal, it is a constant.
	Min, Max float64
	// Step restricts a number to Min + k*Step. Zero means 1 for an Int and no restriction for a Double.
	Step         float64
	Distribution Distribution
	// List holds the values of a Discrete or Categorical parameter. Repeats count once.
	List []string
	// When, if set, makes the parameter conditional.
	When *Condition
}

// Validate reports what makes the parameter unusable, if anything.
func (p Parameter) Validate() error {
	_, err := newAxis(p)
	return err
}

// Value is one parameter's value, as text: an Int without a point, a Double as Python prints it,
// and a list entry unchanged.
type Value struct {
	Name, Text string
}

// Params holds a value for each parameter that counts, in the space's order.
type Params []Value

// Text returns the named value, or "" if there is none.
func (ps Params) Text(name string) string {
	text, _ := ps.lookup(name)
	return text
}

// Float returns the named value, or 0 if it is not a number.
func (ps Params) Float(name string) float64 {
	x, _ := strconv.ParseFloat(ps.Text(name), 64)
	return x
}

// Int returns the named value without its fraction, or 0 if it is not a number.
func (ps Params) Int(name string) int { return int(ps.Float(name)) }

func (ps Params) lookup(name string) (string, bool) {
	for _, v := range ps {
		if v.Name == name {
			return v.Text, true
		}
	}
	return "", false
}

// Space is the set of points that a study chooses from. It is immutable.
type Space struct {
	axes    []axis
	free    []int  // the axes that have a choice
	roots   []int  // those with no condition
	size    uint64 // 0 if there are too many points to count
	codec   codec
	network *network // nil unless it is a space of architectures
}

// codec turns points into what a trial gets, and back.
type codec interface {
	names() []string
	params(point, Lineage) Params
	point(Params) (point, error)
}

// point holds one coordinate for each axis.
type point []float64

// NewSpace checks the parameters and returns their space.
func NewSpace(params ...Parameter) (*Space, error) {
	if len(params) == 0 {
		return nil, errors.New("a space needs at least one parameter")
	}
	s := &Space{}
	s.codec = plain{s}
	for _, p := range params {
		a, err := newAxis(p)
		if err != nil {
			return nil, fmt.Errorf("parameter %q: %w", p.Name, err)
		}
		if slices.ContainsFunc(s.axes, func(b axis) bool { return b.Name == p.Name }) {
			return nil, fmt.Errorf("parameter %q is declared twice", p.Name)
		}
		s.axes = append(s.axes, a)
		if err := s.link(p.When); err != nil {
			return nil, fmt.Errorf("parameter %q: %w", p.Name, err)
		}
		if a.levels != 1 {
			s.free = append(s.free, len(s.axes)-1)
		}
	}
	s.count()
	return s, nil
}

// Size returns the number of points, or false if they are too many to count.
func (s *Space) Size() (uint64, bool) { return s.size, s.size != 0 }

// Complete returns params with each conditional parameter that they leave out at its min, or at the
// first of its list, for a program that wants a value for all.
func (s *Space) Complete(params Params) Params {
	params = slices.Clip(params)
	for i := range s.axes {
		if a := &s.axes[i]; a.parent >= 0 {
			if _, given := params.lookup(a.Name); !given {
				params = append(params, Value{a.Name, a.format(a.fromUnit(0))})
			}
		}
	}
	return params
}

func (s *Space) sample(rng *rand.Rand) point {
	p := make(point, len(s.axes))
	for i := range s.axes {
		p[i] = s.axes[i].quantile(rng.Float64())
	}
	return p
}

// unit places a point on the unit cube, with what does not count in the middle.
func (s *Space) unit(p point) []float64 {
	unit := make([]float64, len(p))
	for i, x := range p {
		if unit[i] = 0.5; !math.IsNaN(x) && s.axes[i].levels != 1 {
			unit[i] = s.axes[i].unit(x)
		}
	}
	return unit
}

// plain gives a trial one value for each axis.
type plain struct{ *Space }

func (s plain) names() []string {
	names := make([]string, len(s.axes))
	for i := range s.axes {
		names[i] = s.axes[i].Name
	}
	return names
}

func (s plain) params(p point, _ Lineage) Params {
	ps := make(Params, 0, len(p))
	for i := range s.axes {
		if a := &s.axes[i]; a.activeAt(p) {
			ps = append(ps, Value{a.Name, a.format(p[i])})
		}
	}
	return ps
}

func (s plain) point(ps Params) (point, error) {
	p := make(point, len(s.axes))
	for i := range s.axes {
		a := &s.axes[i]
		text, ok := ps.lookup(a.Name)
		if p[i] = inactive; !a.activeAt(p) {
			continue
		} else if !ok {
			return nil, fmt.Errorf("parameter %q has no value", a.Name)
		}
		if p[i], ok = a.parse(text); !ok {
			return nil, fmt.Errorf("parameter %q cannot be %q", a.Name, text)
		}
	}
	return p, nil
}
