package search

import (
	"math"
	"math/rand/v2"
	"slices"
)

// parzen is a density over one axis: the declared distribution mixed with a kernel at each of some trials.
type parzen struct {
	axis        *axis
	priorWeight float64
	kernels     []bump
}

// bump is a kernel: a normal density cut to the unit interval or, on an unordered axis, one level's cell.
type bump struct{ mu, sigma, height float64 }

func newParzen(h *history, dim int, trials []int, priorWeight float64) *parzen {
	a := &h.space.axes[dim]
	centres := make([]float64, 0, len(trials))
	for _, id := range trials {
		if t := &h.trials[id]; a.activeAt(t.point) && !t.isUnknown(dim) {
			centres = append(centres, t.unit[dim])
		}
	}
	slices.Sort(centres)

	// A kernel reaches to its farther neighbour, but never gets so narrow that the search stops moving.
	narrowest := 1 / float64(min(len(centres)+2, 100))
	if a.levels > 0 {
		narrowest = max(narrowest, 0.5/float64(a.levels))
	}
	if a.unordered { // a level has no neighbours to spill onto, so the prior alone keeps the others in play
		priorWeight *= 4
	}
	p := &parzen{axis: a, priorWeight: priorWeight, kernels: make([]bump, len(centres))}
	for i, mu := range centres {
		if a.unordered {
			p.kernels[i] = bump{mu: mu, height: float64(a.levels)}
			continue
		}
		sigma := max(narrowest, mu-centres[max(i-1, 0)], centres[min(i+1, len(centres)-1)]-mu)
		p.kernels[i] = bump{mu, sigma, peak(mu, sigma)}
	}
	return p
}

// peak returns the height of a normal density that is cut to the unit interval.
func peak(mu, sigma float64) float64 {
	inside := 2.0
	for _, distance := range [...]float64{mu, 1 - mu} {
		if distance < 4*sigma {
			inside -= math.Erfc(distance / sigma / math.Sqrt2)
		}
	}
	return 2 / (sigma * math.Sqrt2 * math.SqrtPi * inside)
}

// sample returns a coordinate.
func (p *parzen) sample(rng *rand.Rand) float64 {
	pick := rng.Float64() * (float64(len(p.kernels)) + p.priorWeight)
	if pick >= float64(len(p.kernels)) {
		return p.axis.quantile(rng.Float64())
	}
	k := p.kernels[int(pick)]
	return p.axis.fromUnit(truncatedNormal(k.mu, k.sigma, rng))
}

func (p *parzen) density(u float64) float64 {
	sum := p.priorWeight * p.axis.prior(u)
	for _, k := range p.kernels {
		switch d := u - k.mu; {
		case d == 0:
			sum += k.height
		case math.Abs(d) < 5*k.sigma:
			z := d / k.sigma
			sum += k.height * math.Exp(-z*z/2)
		}
	}
	return sum / (float64(len(p.kernels)) + p.priorWeight)
}
