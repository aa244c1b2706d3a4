package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/regatta-ml/regatta/search/internal/gp"
)

// auto is Bayesian optimization with two Gaussian processes that take turns. One covers the whole space. The
// other covers a trust region around the best trial, and sees detail that the first takes for noise: Diouane
// et al., "TREGO" (2023). Some of the first one's turns go to ways out of a local optimum: a probe, and a rival.
type auto struct{ design sobol }

const (
	// leastForRival and leastForRegion are how many results it takes for those to be worth their turns.
	leastForRival, leastForRegion = 12, 20
	// stalled is how many trials without a new best give every turn of the whole space to a rival.
	stalled = 5
	// A trust region spans this share of the finished trials, up to a number.
	regionShare, mostInRegion = 0.6, 50
)

func newAuto(set *settings) algorithm {
	if len(set.space.free) > mostGPDimensions {
		return newTPE(&settings{}) // with its defaults
	}
	return sampling{auto{newSobol(set)}}
}

func (a auto) suggest(h *history, rng *rand.Rand) point {
	n := len(h.trials)
	if len(h.ranked) < 2 || n < min(len(h.space.free)+3, 10) {
		return a.opening(h)
	}
	model, acquire := newSurrogate(h, h.representatives(), wholeCube(h.space), fitEvaluations), gp.LogEI
	switch {
	case len(h.ranked) >= leastForRegion && n%2 == 1:
		near, r := neighbourhood(model)
		model = newSurrogate(h, near, r, fitEvaluations)
	case len(h.ranked) >= leastForRegion && n%4 == 0 && hasConverged(h):
		model.allowForRunning()
		if p := probe(model, rng); p != nil {
			return p
		}
		return model.maximize(acquire, fullEffort, rng)
	case len(h.ranked) >= leastForRival && (n%4 == 0 || n-h.ranked[0] > stalled):
		model.pin = rival(model, rng)
		i := slices.IndexFunc(h.ranked, func(id int) bool { return model.pin != nil && h.trials[id].point[model.pin.axis] == model.pin.level })
		if i >= 0 { // a rival only has to beat its own best
			own, _ := model.predict(h.trials[h.ranked[i]].point)
			acquire = func(_, mean, deviation float64) float64 { return gp.LogEI(own, mean, deviation) }
		}
	}
	model.allowForRunning()
	return model.maximize(acquire, fullEffort, rng)
}

// hasConverged reports whether the latest trials have gained next to nothing, on the scale of the earliest ones.
func hasConverged(h *history) bool {
	const latest, earliest, negligible = 8, 15, 300
	before := slices.IndexFunc(h.ranked, func(id int) bool { return id < len(h.trials)-latest })
	opening := slices.DeleteFunc(slices.Clone(h.ranked), func(id int) bool { return id >= earliest })
	if before < 0 || len(opening) == 0 {
		return false
	}
	best := h.trials[h.ranked[0]].loss
	return h.trials[h.ranked[before]].loss-best <= (h.trials[opening[len(opening)/2]].loss-best)/negligible
}

// probe returns the best trial with one parameter moved anywhere, where a model with less trust in itself would
// look. A search that has converged is often one such move away from a better basin.
func probe(whole *surrogate, rng *rand.Rand) (favourite point) {
	const tries, distrust = 400, 5
	h, highest := whole.h, math.Inf(-1)
	for range tries {
		p, i := slices.Clone(h.trials[h.ranked[0]].point), h.space.free[rng.IntN(len(h.space.free))]
		if p[i] = h.space.axes[i].quantile(rng.Float64()); h.unseen(p) {
			mean, deviation := whole.predict(p)
			if worth := gp.LogEI(whole.Best(), mean, distrust*deviation); worth > highest {
				favourite, highest = p, worth
			}
		}
	}
	return favourite
}

// rival returns a category other than the best trial's, or nil. One whose good settings lie elsewhere looks bad
// until it has been tuned too. It is drawn by how much its parameter matters, and how little it has been tried.
func rival(whole *surrogate, rng *rand.Rand) (chosen *pin) {
	h, total := whole.h, 0.0
	best := h.trials[h.ranked[0]].point
	for dim, i := range h.space.free {
		if a := &h.space.axes[i]; a.unordered && a.activeAt(best) {
			tries := make([]float64, a.levels)
			for id := range h.trials {
				if level := h.trials[id].point[i]; !math.IsNaN(level) {
					tries[int(level)]++
				}
			}
			for level, n := range tries {
				if weight := math.Sqrt(whole.Sharpness()[dim]) / ((1 + n) * (1 + n)); float64(level) != best[i] {
					if total += weight; rng.Float64()*total < weight {
						chosen = &pin{i, float64(level)}
					}
				}
			}
		}
	}
	return chosen
}

// opening tries the middle of every range first, and then spreads out. Its first few points keep off the edges,
// which say little about the rest.
func (a auto) opening(h *history) point {
	n := len(h.trials)
	p := a.design.at(h.space, n)
	for _, i := range h.space.free {
		if axis := &h.space.axes[i]; n == 0 && !axis.unordered {
			p[i] = axis.fromUnit(0.5)
		} else if n < 10 && axis.levels == 0 {
			p[i] = axis.fromUnit(0.1 + 0.8*axis.unit(p[i]))
		}
	}
	if h.unseen(p) {
		return p
	}
	return nil
}

// neighbourhood returns the finished trials that a model finds nearest to the best one, and the region that they span.
func neighbourhood(whole *surrogate) ([]int, region) {
	h := whole.h
	space, centre, ids := h.space, h.trials[h.ranked[0]].unit, h.finished()
	distances, order := make([]float64, len(ids)), make([]int, len(ids))
	for k, id := range ids {
		for dim, i := range space.free {
			gap := h.trials[id].unit[i] - centre[i]
			if space.axes[i].unordered && gap != 0 {
				gap = 0.5
			}
			distances[k] += gap * gap * whole.Sharpness()[dim]
		}
	}
	floats.ArgsortStable(distances, order)
	near := make([]int, min(int(regionShare*float64(len(ids))), mostInRegion))
	for k := range near {
		near[k] = ids[order[k]]
	}
	if !slices.Contains(near, h.ranked[0]) {
		near[len(near)-1] = h.ranked[0]
	}
	r := wholeCube(space)
	for _, i := range space.free {
		var spread float64
		for _, id := range near {
			gap := h.trials[id].unit[i] - centre[i]
			spread += gap * gap / float64(len(near))
		}
		radius := max(1.5*math.Sqrt(spread), 1e-4)
		if a := &space.axes[i]; a.unordered {
			continue
		} else if a.levels > 0 {
			radius = max(radius, 1.5/float64(a.levels))
		}
		r.lo[i], r.hi[i] = max(centre[i]-radius, 0), min(centre[i]+radius, 1)
	}
	return near, r
}
