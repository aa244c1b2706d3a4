package search

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Condition makes a parameter count only while another has one of some values. Otherwise a trial's
// Params leave it out.
type Condition struct {
	// Parameter comes earlier in the space, and is not a Double without a Step.
	Parameter string
	Values    []string
}

// inactive is the coordinate of a parameter whose condition does not hold.
var inactive = math.NaN()

// link resolves the condition of the space's last axis.
func (s *Space) link(when *Condition) error {
	last := len(s.axes) - 1
	a := &s.axes[last]
	if a.parent = -1; when == nil {
		return nil
	}
	a.parent = slices.IndexFunc(s.axes[:last], func(b axis) bool { return b.Name == when.Parameter })
	switch {
	case a.parent < 0:
		return fmt.Errorf("it depends on %q, which is not declared before it", when.Parameter)
	case s.axes[a.parent].levels == 0:
		return fmt.Errorf("it depends on the double %q; give that a step, or use a list", when.Parameter)
	case len(when.Values) == 0:
		return errors.New("its condition lists no value; give at least one")
	}
	parent := &s.axes[a.parent]
	for _, value := range when.Values {
		x, ok := parent.parse(value)
		if !ok {
			return fmt.Errorf("it depends on %q being %q, which that never is", when.Parameter, value)
		}
		a.when, parent.branches = append(a.when, x), append(parent.branches, x)
	}
	slices.Sort(parent.branches)
	parent.branches, parent.children = slices.Compact(parent.branches), append(parent.children, last)
	return nil
}

func (a *axis) activeAt(p point) bool { return a.parent < 0 || slices.Contains(a.when, p[a.parent]) }

// settle makes a point obey the conditions. A parameter that has come to count gets a middling value.
func (s *Space) settle(p point) {
	for i := range s.axes {
		if a := &s.axes[i]; !a.activeAt(p) {
			p[i] = inactive
		} else if math.IsNaN(p[i]) {
			p[i] = a.fromUnit(0.5)
		}
	}
}

// mostPoints is the largest number of points that is counted.
const mostPoints = 1 << 62

// count works out, for each axis, the number of points of it and all that depend on it.
func (s *Space) count() {
	var roots []int
	for i, a := range slices.Backward(s.axes) {
		points := a.levels - uint64(len(a.branches))
		for _, x := range a.branches {
			n := s.product(s.under(i, x))
			if points += n; n == 0 || points > mostPoints {
				points = 0
				break
			}
		}
		if s.axes[i].points = points; a.parent < 0 {
			roots = append(roots, i)
		}
	}
	slices.Reverse(roots)
	s.roots, s.size = roots, s.product(roots)
}

// under returns the axes that count because an axis is at a coordinate.
func (s *Space) under(i int, x float64) []int {
	return slices.DeleteFunc(slices.Clone(s.axes[i].children), func(child int) bool { return !slices.Contains(s.axes[child].when, x) })
}

func (s *Space) product(axes []int) uint64 {
	points := uint64(1)
	for _, i := range axes {
		var overflow uint64
		if overflow, points = bits.Mul64(points, s.axes[i].points); overflow != 0 || points > mostPoints {
			return 0
		}
	}
	return points
}

// at returns the n-th point of a countable space.
func (s *Space) at(n uint64) point {
	p := slices.Repeat(point{inactive}, len(s.axes))
	s.place(p, s.roots, n)
	return p
}

func (s *Space) place(p point, axes []int, n uint64) {
next:
	for _, i := range axes {
		own := n % s.axes[i].points
		n /= s.axes[i].points
		for _, x := range s.axes[i].branches { // each takes up as many places as it has points
			below := s.under(i, x)
			if own < uint64(x) {
				break
			} else if own < uint64(x)+s.product(below) {
				p[i] = x
				s.place(p, below, own-uint64(x))
				continue next
			}
			own -= s.product(below) - 1
		}
		p[i] = float64(own)
	}
}
