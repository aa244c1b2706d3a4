package search

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Importance returns each parameter's share in the variation of the first objective, interactions included, or an
// error if there is too little to go by. The shares are the total-effect indices of Sobol' (2001), by the estimator of
// Jansen (1999), of a Gaussian process that is fitted to the results, and are scaled to add up to 1.
func (s *Study) Importance() (map[string]float64, error) {
	const leastResults, samples = 5, 512
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.history
	switch {
	case h.space.network != nil || len(h.space.free) == 0 || len(h.space.free) > mostGPDimensions:
		return nil, fmt.Errorf("importance needs from 1 to %d parameters that vary", mostGPDimensions)
	case len(h.ranked) < leastResults:
		return nil, fmt.Errorf("importance needs at least %d results, and there are %d", leastResults, len(h.ranked))
	}
	h.trials, h.ranked = slices.Clone(h.trials), nil
	for id, t := range h.trials { // without any trade-off between objectives
		if t.losses != nil {
			h.tell(id, t.losses)
		}
	}
	if h.trials[h.ranked[0]].loss == h.trials[h.ranked[len(h.ranked)-1]].loss {
		return nil, errors.New("every result is the same")
	}
	model, rng := newSurrogate(&h, h.farApart(), wholeCube(h.space), 60), newRand(0, 0)
	mean := func(p point) float64 {
		p = slices.Clone(p)
		h.space.settle(p)
		value, _ := model.predict(p)
		return value
	}
	shares, total := map[string]float64{}, math.SmallestNonzeroFloat64
	for range samples {
		p, other := h.space.sample(rng), h.space.sample(rng)
		base := mean(p)
		for _, i := range h.space.free {
			p[i], other[i] = other[i], p[i]
			change := math.Pow(mean(p)-base, 2)
			p[i], total = other[i], total+change
			shares[h.space.axes[i].Name] += change
		}
	}
	for name := range shares {
		shares[name] /= total
	}
	return shares, nil
}

// farApart returns the finished trials or, if those are too many, some that cover the space: each is the farthest from
// those before it. Most trials of a long search are next to its best, and say nothing of the rest of the space.
func (h *history) farApart() []int {
	all := h.finished()
	if len(all) <= mostModelled {
		return all
	}
	chosen, gaps := []int{h.ranked[0]}, slices.Repeat([]float64{math.Inf(1)}, len(all))
	for len(chosen) < mostModelled {
		last := h.trials[chosen[len(chosen)-1]].unit
		for k, id := range all {
			var gap float64
			for _, i := range h.space.free {
				if d := h.trials[id].unit[i] - last[i]; !h.space.axes[i].unordered {
					gap += d * d
				} else if d != 0 {
					gap += 0.25 // as in the model
				}
			}
			gaps[k] = min(gaps[k], gap)
		}
		farthest := floats.MaxIdx(gaps)
		if gaps[farthest] == 0 {
			break
		}
		chosen = append(chosen, all[farthest])
	}
	return chosen
}
