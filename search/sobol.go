package search

import (
	"math/bits"
	"math/rand/v2"
)

// sobol is the low-discrepancy sequence of Sobol' (1967), shifted digit by digit according to the seed.
type sobol struct {
	directions [][32]uint32 // for each axis that has a choice
	shifts     []uint32
}

// joeKuo holds the initial direction numbers of dimensions 2 to 21 from Joe and Kuo, "Constructing Sobol
// sequences with better two-dimensional projections" (2008). Any odd ones will do for the rest.
var joeKuo = [][]uint32{
	{1}, {1, 3}, {1, 3, 1}, {1, 1, 1}, {1, 1, 3, 3}, {1, 3, 5, 13}, {1, 1, 5, 5, 17}, {1, 1, 5, 5, 5}, {1, 1, 7, 11, 19}, {1, 1, 5, 1, 1},
	{1, 1, 1, 3, 11}, {1, 3, 5, 5, 31}, {1, 3, 3, 9, 7, 49}, {1, 1, 1, 15, 21, 21}, {1, 3, 1, 13, 27, 49}, {1, 1, 1, 15, 7, 5},
	{1, 3, 1, 15, 13, 25}, {1, 1, 5, 5, 19, 61}, {1, 3, 7, 11, 23, 15, 103}, {1, 3, 7, 13, 13, 15, 69},
}

func newSobol(set *settings) sobol {
	var s sobol
	rng, polynomial := newRand(set.seed, 0), uint32(1)
	for dim := range set.space.free {
		var v [32]uint32
		degree := bits.Len32(polynomial) - 1
		for k := range v {
			switch {
			case dim == 0:
				v[k] = 1 << (31 - k)
			case k < degree && dim <= len(joeKuo):
				v[k] = joeKuo[dim-1][k] << (31 - k)
			case k < degree:
				v[k] = (rng.Uint32N(2<<k) | 1) << (31 - k)
			default:
				v[k] = v[k-degree] >> degree
				for back := 1; back <= degree; back++ {
					v[k] ^= (polynomial >> (degree - back) & 1) * v[k-back]
				}
			}
		}
		s.directions, s.shifts = append(s.directions, v), append(s.shifts, rng.Uint32())
		for polynomial += 2; !isPrimitive(polynomial); {
			polynomial += 2
		}
	}
	return s
}

// isPrimitive reports whether the powers of x, modulo a polynomial over GF(2), reach every remainder but 0.
func isPrimitive(polynomial uint32) bool {
	top, order := uint32(1)<<(bits.Len32(polynomial)-1), uint32(0)
	for power := uint32(1); order == 0 || power != 1; order++ {
		if power <<= 1; power&top != 0 {
			power ^= polynomial
		}
	}
	return order == top-1
}

// share returns one coordinate of the n-th point, between 0 and 1.
func (s sobol) share(n uint32, dim int) float64 {
	x := s.shifts[dim]
	for ; n != 0; n &= n - 1 {
		x ^= s.directions[dim][bits.TrailingZeros32(n)]
	}
	return (float64(x) + 0.5) / (1 << 32)
}

func (s sobol) at(space *Space, n int) point {
	p := make(point, len(space.axes))
	for dim, i := range space.free {
		p[i] = space.axes[i].quantile(s.share(uint32(n), dim))
	}
	return p
}

func (s sobol) suggest(h *history, _ *rand.Rand) point {
	if p := s.at(h.space, len(h.trials)); h.unseen(p) {
		return p
	}
	return nil
}
