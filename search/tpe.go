package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// tpe is the tree-structured Parzen estimator of Bergstra, Bardenet, Bengio and Kégl, "Algorithms for
// Hyper-Parameter Optimization" (2011). It fits one density to the best trials and one to the rest,
// a parameter at a time, and picks the values that are likeliest under the first relative to the second.
type tpe struct {
	gamma       float64 // the share of trials that counts as good
	priorWeight float64
	candidates  int
}

const (
	tpeStartup = 10  // results needed before the densities are trusted
	tpeMaxGood = 25  // more would blur the best region
	tpeMaxBad  = 200 // keeps the cost of a suggestion independent of the length of the history
)

func newTPE(set *settings) algorithm {
	return sampling{tpe{
		gamma:       set.between("gamma", 0.1, 0, 1),
		priorWeight: set.between("prior_weight", 1, 0, math.Inf(1)),
		candidates:  set.count("n_EI_candidates", 24, 1, 100_000),
	}}
}

// candidate is a coordinate with the ratio of the two densities there.
type candidate struct{ x, ratio float64 }

func (t tpe) suggest(h *history, rng *rand.Rand) point {
	if len(h.ranked) < tpeStartup {
		return nil
	}
	good, bad := t.split(h)
	choices := make([][]candidate, len(h.space.axes))
	p := make(point, len(choices))
	for i := range choices {
		choices[i] = t.rank(newParzen(h, i, good, t.priorWeight), newParzen(h, i, bad, t.priorWeight), rng)
		p[i] = choices[i][0].x
	}
	// If the favourite has been tried, move away from it one parameter at a time.
	for range t.candidates * len(p) {
		if h.unseen(p) {
			return p
		}
		i := rng.IntN(len(p))
		p[i] = choices[i][rng.IntN(len(choices[i]))].x
	}
	return nil
}

// split returns the best trials and the latest of the others. Running and failed trials are among
// the others, which spreads a batch and steers away from crashes.
func (t tpe) split(h *history) (good, bad []int) {
	good = h.ranked[:min(int(math.Ceil(t.gamma*float64(len(h.ranked)))), tpeMaxGood)]
	for id := len(h.trials) - 1; id >= 0 && len(bad) < tpeMaxBad; id-- {
		if !slices.Contains(good, id) {
			bad = append(bad, id)
		}
	}
	return good, bad
}

// rank draws candidates from the good density and returns them best first.
func (t tpe) rank(good, bad *parzen, rng *rand.Rand) []candidate {
	candidates := make([]candidate, t.candidates)
	for i := range candidates {
		x := good.sample(rng)
		u := good.axis.unit(x)
		candidates[i] = candidate{x, good.density(u) / bad.density(u)}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.ratio, a.ratio) })
	return candidates
}
