package search

import (
	"math"
	"math/big"
	"math/bits"
	"math/rand/v2"
)

// grid visits every point once, in a scattered order, so that a budget smaller than the grid still
// covers each parameter's whole range.
type grid struct{}

func newGrid(set *settings) algorithm {
	for _, a := range set.space.axes {
		if a.levels == 0 {
			set.refuse("grid cannot enumerate the double %q; give it a step", a.Name)
		}
	}
	return sampling{grid{}}
}

func (grid) suggest(h *history, _ *rand.Rand) point {
	size, ok := h.space.Size()
	if !ok {
		return nil // no budget gets through such a grid, so a random order serves as well
	}
	return firstUnseen(h, newRand(h.seed, 0).Uint64N(size)+uint64(len(h.trials)))
}

// firstUnseen walks a countable space from the given place in its scattered order.
func firstUnseen(h *history, from uint64) point {
	size := h.space.size
	stride := goldenStride(size)
	for i := range size {
		hi, lo := bits.Mul64(from+i, stride)
		if p := h.space.at(bits.Rem64(hi, lo, size)); h.unseen(p) {
			return p
		}
	}
	return nil
}

// goldenStride returns a step that reaches all of 0..n-1 before it repeats and, being near n over
// the golden ratio, leaves even gaps at every stage.
func goldenStride(n uint64) uint64 {
	stride := max(1, uint64(float64(n)/math.Phi))
	for new(big.Int).GCD(nil, nil, new(big.Int).SetUint64(stride), new(big.Int).SetUint64(n)).Uint64() != 1 {
		stride++
	}
	return stride
}
