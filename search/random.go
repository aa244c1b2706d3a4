package search

import "math/rand/v2"

// random draws each parameter from its declared distribution.
type random struct{}

func (random) suggest(h *history, rng *rand.Rand) point {
	// So many repeats in a row mean that the likely points are used up. The rest are then enumerated.
	const draws = 200
	for range draws {
		if p := h.space.sample(rng); h.unseen(p) {
			return p
		}
	}
	if size, ok := h.space.Size(); ok {
		return firstUnseen(h, rng.Uint64N(size))
	}
	return nil
}

// pick draws an index by some odds that add up to 1.
func pick(odds []float64, rng *rand.Rand) (i int) {
	for left := rng.Float64(); i < len(odds)-1 && left >= odds[i]; i++ {
		left -= odds[i]
	}
	return i
}
