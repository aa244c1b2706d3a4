package search

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestParetoSetExcludesDominatedResultsWhenObjectivesTie(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		losses, objectiveCount := make([][]float64, 1+random.IntN(12)), 2+random.IntN(2)
		for i := range losses {
			for range objectiveCount {
				losses[i] = append(losses[i], float64(random.IntN(3)))
			}
		}
		var expected []int
		for i, loss := range losses {
			isEqual := func(other []float64) bool { return slices.Equal(other, loss) }
			isBetter := func(other []float64) bool { return covers(other, loss) && !isEqual(other) }
			if !slices.ContainsFunc(losses, isBetter) && slices.IndexFunc(losses, isEqual) == i {
				expected = append(expected, i)
			}
		}
		if actual := slices.Sorted(slices.Values(ParetoSet(losses))); !slices.Equal(actual, expected) {
			t.Fatalf("the Pareto set of %v is %v, expected %v", losses, actual, expected)
		}
	}
}
