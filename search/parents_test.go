package search

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestATrialThatCannotBeAParentIsNeverChosen(t *testing.T) {
	for algorithm, settings := range map[string]map[string]string{
		"hyperband": {"r_l": "27", "eta": "3"}, "pbt": {"n_population": "5", "truncation_threshold": "0.4"},
	} {
		for seed := range uint64(20) {
			random := rand.New(rand.NewPCG(seed, 0))
			study := open(t, Options{Algorithm: algorithm, Settings: settings, Seed: &seed}, unitX)
			var lineages []Lineage
			var running []int
			isRuledOut := map[int]bool{}
			for len(lineages) < 60 {
				if trial, err := study.Ask(); err == nil {
					if parent := trial.Lineage.Parent; parent != nil && isRuledOut[*parent] {
						t.Fatalf("%s, seed %d: %v starts from a trial that was ruled out", algorithm, seed, trial)
					}
					lineages, running = append(lineages, trial.Lineage), append(running, trial.ID)
					if len(running) <= int(seed%5) {
						continue
					}
				}
				index, result := random.IntN(len(running)), random.Float64()
				if result < 0.1 {
					result = math.NaN()
				}
				must(t, study.Tell(running[index], result))
				running = slices.Delete(running, index, index+1)
				canBeParent := study.FindPossibleParents(lineages)
				for id, lineage := range lineages {
					if !slices.Contains(running, id) && !canBeParent(lineage) {
						isRuledOut[id] = true
					}
				}
			}
			if len(isRuledOut) < 25 {
				t.Errorf("%s, seed %d: only %d of 60 trials were ruled out", algorithm, seed, len(isRuledOut))
			}
		}
	}
}

func TestARepeatedTrialDoesNotSetItsMemberBack(t *testing.T) {
	study := open(t, Options{Algorithm: "pbt", Settings: map[string]string{"n_population": "5", "truncation_threshold": "0.2"}}, unitX)
	all := runAll(t, study, 1, 15, func(trial Trial) float64 { return trial.Params.Float("x") })
	repeated, err := study.Add(all[0])
	must(t, err)
	must(t, study.Tell(repeated.ID, 0))
	if next, err := study.Ask(); err != nil || next.Lineage.Round != 4 {
		t.Errorf("the next trial is %v, with the error %v; expected one of generation 4", next, err)
	}
}
