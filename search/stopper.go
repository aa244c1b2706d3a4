package search

import (
	"fmt"
	"iter"
	"math"
	"slices"
)

// Stopper says when a running trial is no longer worth its cost. It looks at a trial at certain steps,
// its milestones, and keeps no state. It knows two rules:
//
//   - medianstop stops a trial whose best value by the step start_step is worse than the median, over the
//     trials that have succeeded, of their average up to that step: Golovin et al., "Google Vizier" (2017).
//   - asha lets a trial pass each of the steps start_step, start_step*reduction_factor, ... only if it is
//     among the best 1/reduction_factor of those that got there: Li et al., "A System for Massively
//     Parallel Hyperparameter Tuning" (2020).
//
// Under either rule, a trial that has diverged stops at its next milestone.
type Stopper struct {
	direction   Direction
	start       int64
	factor      int64 // 0 for medianstop
	leastTrials int
}

// Milestone sums up a trial's values up to a step. Best is NaN if none was finite, and Mean if any was not.
type Milestone struct {
	Step       int64
	Best, Mean float64
	// Diverged is set if the latest value is not finite. A first value does not count, since scripts print inf before training.
	Diverged bool
}

// Progress is what a Stopper needs to know of a trial.
type Progress struct {
	Milestones []Milestone
	Succeeded  bool
}

// NewStopper returns the rule medianstop or asha, with settings under Katib's names.
func NewStopper(name string, given map[string]string, direction Direction) (*Stopper, error) {
	const most = 1_000_000_000
	s, set := &Stopper{direction: direction}, &settings{name: name, given: given}
	switch name {
	case "medianstop":
		s.start, s.leastTrials = int64(set.count("start_step", 4, 1, most)), set.count("min_trials_required", 3, 1, most)
	case "asha":
		s.start, s.leastTrials = int64(set.count("start_step", 1, 1, most)), set.count("min_trials_required", 1, 1, most)
		s.factor = int64(set.count("reduction_factor", 3, 2, 1000))
	default:
		return nil, fmt.Errorf("unknown early stopping algorithm %q; use asha or medianstop", name)
	}
	return s, set.finish()
}

// NextStep returns the first milestone after a step, or math.MaxInt64 if there is none. Steps count from 1.
func (s *Stopper) NextStep(after int64) int64 {
	step := s.start
	for step <= after {
		if s.factor == 0 || step > math.MaxInt64/s.factor {
			return math.MaxInt64
		}
		step *= s.factor
	}
	return step
}

// Milestone sums up the values that a trial has reported up to a step.
func (s *Stopper) Milestone(step int64, values []float64) Milestone {
	m := Milestone{Step: step, Best: math.NaN(), Diverged: len(values) > 1 && !finite(values[len(values)-1])}
	for _, value := range values {
		if m.Mean += value / float64(len(values)); !finite(value) {
			m.Mean = math.NaN()
		} else if !(s.direction.Loss(m.Best) <= s.direction.Loss(value)) {
			m.Best = value
		}
	}
	return m
}

// Stops reports whether a trial should stop at a milestone, and returns the value that it had to match.
func (s *Stopper) Stops(own Milestone, others iter.Seq[Progress]) (threshold float64, stop bool) {
	if own.Diverged {
		return math.NaN(), true
	}
	var losses []float64
	for other := range others {
		i := slices.IndexFunc(other.Milestones, func(m Milestone) bool { return m.Step == own.Step })
		if i < 0 || s.factor == 0 && !other.Succeeded {
			continue
		}
		value := other.Milestones[i].Best
		if s.factor == 0 {
			value = other.Milestones[i].Mean
		}
		if finite(value) {
			losses = append(losses, s.direction.Loss(value))
		}
	}
	n := len(losses)
	if n < s.leastTrials {
		return math.NaN(), false
	}
	slices.Sort(losses)
	if threshold = losses[(n-1)/2]/2 + losses[n/2]/2; s.factor > 0 {
		threshold = losses[(int64(n)+s.factor)/s.factor-1]
	}
	return s.direction.Loss(threshold), !(s.direction.Loss(own.Best) <= threshold)
}
