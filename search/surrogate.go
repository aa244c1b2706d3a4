package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/regatta-ml/regatta/search/internal/gp"
)

const (
	// mostModelled bounds the trials in a model, and with it the cost of a suggestion.
	mostModelled = 100
	// mostPending bounds the running trials that a model allows for.
	mostPending = 64
	// mostGPDimensions is where a model would cost more time than it could repay.
	mostGPDimensions = 100
	// fitEvaluations bounds the search for a model's hyperparameters.
	fitEvaluations = 22
)

// region is a box on the unit cube. It leaves unordered axes free.
type region struct{ lo, hi []float64 }

func wholeCube(space *Space) region {
	return region{make([]float64, len(space.axes)), slices.Repeat([]float64{1}, len(space.axes))}
}

// surrogate is a Gaussian process over a region of a space.
type surrogate struct {
	*gp.Model
	h *history
	region
	pin   *pin
	input []float64
	// hasTaskDimension adds a categorical input that separates the trials with an unknown value from all others. The model then learns
	// how closely the two groups agree: Swersky, Snoek and Adams, "Multi-Task Bayesian Optimization" (2013).
	hasTaskDimension bool
}

// pin holds one axis at a level.
type pin struct {
	axis  int
	level float64
}

// finished returns the trials that have been told, oldest first.
func (h *history) finished() (ids []int) {
	for id := range h.trials {
		if h.trials[id].told {
			ids = append(ids, id)
		}
	}
	return ids
}

// representatives returns the finished trials or, if those are too many, the best, the latest and an even spread of the rest.
func (h *history) representatives() []int {
	all := h.finished()
	if len(all) <= mostModelled {
		return all
	}
	chosen := slices.Concat(h.ranked[:min(len(h.ranked), mostModelled*3/10)], all[len(all)-mostModelled*3/10:])
	spread := mostModelled - len(chosen)
	for i := range spread { // the early trials are the ones that explored
		chosen = append(chosen, all[i+i*i*(len(all)-spread)/(spread*spread)])
	}
	slices.Sort(chosen)
	return slices.Compact(chosen)
}

func (s *surrogate) appendInput(into, unit []float64, hasUnknownValue bool) []float64 {
	for _, i := range s.h.space.free {
		into = append(into, unit[i])
	}
	if s.hasTaskDimension && hasUnknownValue {
		return append(into, 1)
	} else if s.hasTaskDimension {
		return append(into, 0)
	}
	return into
}

// newSurrogate fits a model to some finished trials, of which at least one has a result. A failed one counts
// as a little worse than the worst.
func newSurrogate(h *history, ids []int, r region, evaluations int) *surrogate {
	var data gp.Data
	for _, i := range h.space.free {
		extent := r.hi[i] - r.lo[i]
		if h.space.axes[i].unordered {
			extent = 1
		}
		data.Unordered, data.Extent = append(data.Unordered, h.space.axes[i].unordered), append(data.Extent, extent)
	}
	s := &surrogate{h: h, region: r, hasTaskDimension: slices.ContainsFunc(ids, func(id int) bool { return h.trials[id].hasUnknownValue() })}
	if s.hasTaskDimension {
		data.Unordered, data.Extent = append(data.Unordered, true), append(data.Extent, 1)
	}
	best, worst := math.Inf(1), math.Inf(-1)
	for _, id := range ids {
		if t := &h.trials[id]; t.losses != nil {
			best, worst = min(best, t.loss), max(worst, t.loss)
		}
	}
	failure := min(worst+cmp.Or(worst/10-best/10, math.Abs(worst), 1), math.MaxFloat64)
	for _, id := range ids {
		t := &h.trials[id]
		data.X, data.Y = append(data.X, s.appendInput(nil, t.getTrueUnit(), t.hasUnknownValue())), append(data.Y, t.loss)
		if t.losses == nil {
			data.Y[len(data.Y)-1] = failure
		}
	}
	s.Model = gp.New(data, gp.Fit(data, evaluations))
	if slices.ContainsFunc(ids, func(id int) bool { return h.trials[id].approximation != nil }) {
		s.SetBest(s.predictLowestMean(ids))
	}
	return s
}

// predictLowestMean returns the lowest mean at the points of some trials. Unlike a result outside the space, that can be improved on.
func (s *surrogate) predictLowestMean(ids []int) float64 {
	lowest := math.Inf(1)
	for _, id := range ids {
		mean, _ := s.predict(s.h.trials[id].point)
		lowest = min(lowest, mean)
	}
	return lowest
}

// allowForRunning keeps a batch of suggestions apart.
func (s *surrogate) allowForRunning() {
	for id, n := len(s.h.trials)-1, 0; id >= 0 && n < mostPending; id-- {
		if t := &s.h.trials[id]; !t.told {
			s.Believe(s.appendInput(nil, t.getTrueUnit(), t.hasUnknownValue()))
			n++
		}
	}
}

func (s *surrogate) predict(p point) (mean, deviation float64) {
	s.input = s.appendInput(s.input[:0], s.h.space.unit(p), false)
	return s.Predict(s.input)
}

// acquisition says how much a point is worth trying, given the best value so far and the point's prediction.
type acquisition func(best, mean, deviation float64) float64

// effort is how many points a search of the acquisition looks at: anywhere, near good trials, and in climbing from the best of those.
type effort struct{ anywhere, nearby, climbers, steps int }

var fullEffort = effort{anywhere: 100, nearby: 100, climbers: 4, steps: 120}

type scored struct {
	point
	worth float64
}

// maximize returns the new point that is most worth trying, or nil. It needs no gradient, so that integers,
// categories and conditions are judged at the very values that a trial would get.
func (s *surrogate) maximize(acquire acquisition, e effort, rng *rand.Rand) point {
	h := s.h
	favourite := scored{worth: math.Inf(-1)}
	score := func(p point) scored {
		if s.pin != nil {
			p[s.pin.axis] = s.pin.level
		}
		isNew := h.unseen(p)
		mean, deviation := s.predict(p)
		c := scored{p, acquire(s.Best(), mean, deviation) + s.belief(p)}
		if isNew && c.worth > favourite.worth {
			favourite = c
		}
		return c
	}
	pool := make([]scored, 0, e.anywhere+e.nearby)
	for range e.anywhere {
		p := make(point, len(h.space.axes))
		for _, i := range h.space.free {
			p[i] = h.space.axes[i].fromUnit(s.lo[i] + rng.Float64()*(s.hi[i]-s.lo[i]))
		}
		pool = append(pool, score(p))
	}
	for range e.nearby {
		from := h.ranked[min(int(rng.ExpFloat64()*2), len(h.ranked)-1)]
		pool = append(pool, score(s.mutate(h.trials[from].point, 0.5*math.Pow(0.03, rng.Float64()), rng)))
	}
	for climbers := e.climbers; climbers > 0; climbers /= 2 { // the better half goes on
		slices.SortStableFunc(pool, func(a, b scored) int { return cmp.Compare(b.worth, a.worth) })
		for i := range pool[:min(climbers, len(pool))] {
			for range e.steps / climbers {
				if next := score(s.mutate(pool[i].point, 0.4*math.Pow(0.02, rng.Float64()), rng)); next.worth > pool[i].worth {
					pool[i] = next
				}
			}
		}
	}
	return favourite.point
}

// belief is the log density of the declared distributions, fading as results come in: Hvarfner et al., "πBO" (2022).
func (s *surrogate) belief(p point) (sum float64) {
	for _, i := range s.h.space.free {
		if a := &s.h.space.axes[i]; a.centred() && !math.IsNaN(p[i]) {
			sum += math.Log(a.prior(a.unit(p[i])))
		}
	}
	return sum * 5 / float64(len(s.h.ranked))
}

// mutate moves a few of a point's coordinates by about some share of the region, and keeps those within it.
func (s *surrogate) mutate(from point, step float64, rng *rand.Rand) point {
	p, space := slices.Clone(from), s.h.space
	for moves := 1 + int(rng.ExpFloat64()*(0.5+float64(len(space.free))/6)); moves > 0; moves-- {
		i := space.free[rng.IntN(len(space.free))]
		switch a, x := &space.axes[i], p[i]; {
		case math.IsNaN(x):
			p[i] = a.quantile(rng.Float64())
		case a.unordered:
			p[i] = a.otherLevel(x, rng)
		default:
			move := rng.NormFloat64() * step * (s.hi[i] - s.lo[i])
			if p[i] = a.fromUnit(min(max(a.unit(x)+move, s.lo[i]), s.hi[i])); p[i] == x && a.levels > 0 {
				p[i] = min(max(x+math.Copysign(1, move), 0), float64(a.levels-1))
			}
		}
	}
	return p
}
