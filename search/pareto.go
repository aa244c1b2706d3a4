package search

import (
	"math/rand/v2"
	"slices"
)

// ParetoSet returns the indexes of the results that no other matches or beats in every objective, in
// the order of the first objective. Lower is better. Of equal results, the first counts.
func ParetoSet(losses [][]float64) []int {
	order := make([]int, len(losses))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return slices.Compare(losses[a], losses[b]) })
	var set []int
	for _, i := range order { // only an earlier one can be as good, and most often the latest is
		beaten := false
		for k := len(set) - 1; k >= 0 && !beaten && (k == len(set)-1 || len(losses[i]) > 2); k-- {
			beaten = covers(losses[set[k]], losses[i])
		}
		if !beaten {
			set = append(set, i)
		}
	}
	return set
}

func covers(a, b []float64) bool {
	for i := range a {
		if a[i] > b[i] {
			return false
		}
	}
	return true
}

// scalarize ranks the trials by one random trade-off between their objectives, so that each suggestion
// aims at another part of the front: Knowles, "ParEGO" (2006). Objectives are scaled by their range
// on the front.
func (h *history) scalarize(rng *rand.Rand) {
	if len(h.ranked) == 0 {
		return
	}
	slices.Sort(h.ranked)
	losses := make([][]float64, len(h.ranked))
	for i, id := range h.ranked {
		losses[i] = h.trials[id].losses
	}
	front := ParetoSet(losses)
	ideal, weights := make([]float64, len(losses[0])), make([]float64, len(losses[0]))
	for k := range ideal {
		lo, hi, worst := losses[front[0]][k], losses[front[0]][k], losses[front[0]][k]
		for _, i := range front {
			lo, hi = min(lo, losses[i][k]), max(hi, losses[i][k])
		}
		for _, l := range losses {
			worst = max(worst, l[k])
		}
		if span := max(hi/2-lo/2, (worst/2-lo/2)/1000); span > 0 { // halves cannot overflow
			ideal[k], weights[k] = lo, rng.ExpFloat64()/span
		}
	}
	for _, id := range h.ranked {
		var largest, sum float64
		for k, loss := range h.trials[id].losses {
			weighted := weights[k] * (loss/2 - ideal[k]/2)
			largest, sum = max(largest, weighted), sum+weighted
		}
		h.trials[id].loss = largest + 0.05*sum
	}
	slices.SortFunc(h.ranked, h.compare)
}
