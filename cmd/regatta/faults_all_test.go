//go:build integration && faults

package main

import (
	"maps"
	"slices"
	"testing"

	"github.com/regatta-ml/regatta/test/faults"
)

func TestEveryFault(t *testing.T) {
	tally := faults.NewTally(t)
	for _, s := range scenarios {
		for _, kind := range slices.Concat(faults.Kinds, slices.Sorted(maps.Keys(s.allRaces()))) {
			t.Run(s.name+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				tally.Series(t, kind, s.play)
			})
		}
	}
}
