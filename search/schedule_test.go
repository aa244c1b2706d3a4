package search

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"testing"
)

// runAll runs a study with up to some trials at a time, to its end or to a number of trials.
func runAll(t *testing.T, study *Study, parallel, most int, result func(Trial) float64) (all []Trial) {
	t.Helper()
	for told := range most {
		var err error
		for err == nil && len(all)-told < parallel && len(all) < most {
			var trial Trial
			if trial, err = study.Ask(); err == nil {
				all = append(all, trial)
			}
		}
		if told == len(all) {
			if !errors.Is(err, ErrExhausted) {
				t.Fatalf("with nothing running, Ask gave %v", err)
			}
			break
		}
		must(t, study.Tell(told, result(all[told])))
	}
	return all
}

var unitX = Parameter{Name: "x", Type: Double, Max: 1}

func TestHyperbandRunsItsWholeScheduleAtAnyParallelism(t *testing.T) {
	for _, parallel := range []int{1, 2, 9, 100} {
		for _, failing := range []int{-1, 4} {
			study := open(t, Options{Algorithm: "hyperband", Settings: map[string]string{"r_l": "9", "eta": "3"}}, unitX)
			result := func(trial Trial) float64 {
				if trial.ID == failing {
					return math.NaN()
				}
				return trial.Params.Float("x")
			}
			all, counts, best := runAll(t, study, parallel, 100, result), map[string]int{}, 1.0
			for _, trial := range all {
				counts[fmt.Sprint(trial.Lineage.Round, "@", trial.Params.Text("epochs"))]++
				switch at := trial.Lineage; {
				case at.Round == 1 && at.Place == 0 && trial.ID != failing:
					best = min(best, result(trial))
				case at.Round == 1 && at.Place == 2 && (trial.Params.Float("x") != best || all[*at.Parent].Params.Float("x") != best):
					t.Errorf("%v reached the top, not x=%v", trial, best)
				}
			}
			if got, want := fmt.Sprint(counts), "map[1@1:9 1@3:3 1@9:1 2@3:5 2@9:1 3@9:3]"; got != want {
				t.Errorf("%d at a time, the trials by bracket and budget are %s; want %s", parallel, got, want)
			}
		}
	}
}

func TestPBTGivesLosersAWinnersCheckpoint(t *testing.T) {
	for _, parallel := range []int{1, 4, 20} {
		study := open(t, Options{Algorithm: "pbt", Directions: []Direction{Maximize}, Seed: new(uint64(3)),
			Settings: map[string]string{"n_population": "10", "truncation_threshold": "0.2", "resample_probability": "0"}}, unitX)
		checkpoints := map[int]float64{} // each stretch of training adds x
		all := runAll(t, study, parallel, 150, func(trial Trial) float64 {
			if checkpoints[trial.ID] = trial.Params.Float("x"); trial.Lineage.Parent != nil {
				checkpoints[trial.ID] += checkpoints[*trial.Lineage.Parent]
			}
			return checkpoints[trial.ID]
		})
		takeovers, mean := 0, 0.0
		for _, trial := range all[10:] {
			parent, x := all[*trial.Lineage.Parent], trial.Params.Float("x")
			was, own := parent.Params.Float("x"), parent.Lineage.Place == trial.Lineage.Place
			if !own {
				takeovers++
			}
			if parent.Lineage.Round != trial.Lineage.Round-1 || own && x != was || !own && math.Abs(x-0.8*was) > 1e-12 && math.Abs(x-min(1.2*was, 1)) > 1e-12 {
				t.Fatalf("%v follows %v", trial, parent)
			}
		}
		for _, trial := range all[140:] {
			mean += trial.Params.Float("x") / 10
		}
		if takeovers < 14 || takeovers > 50 || mean < 0.75 {
			t.Errorf("%d at a time, there were %d takeovers, and the last ten trials' mean is %v", parallel, takeovers, mean)
		}
	}
}

func TestCMAESConvergesAndRestarts(t *testing.T) {
	for strategy, want := range map[string]string{"none": "[6]", "ipop": "[6 12 24", "bipop": "[6 12 6"} {
		study := open(t, Options{Algorithm: "cmaes", Seed: new(uint64(1)), Settings: map[string]string{"restart_strategy": strategy}},
			Parameter{Name: "a", Type: Double, Min: -5, Max: 5}, Parameter{Name: "b", Type: Double, Min: -5, Max: 5})
		var populations []int
		best := math.Inf(1)
		drive(t, study, 2500, func(ps Params) float64 {
			populations = append(populations, study.algorithm.(sampling).sampler.(*cmaes).settled.population)
			loss := 1e4*math.Pow(ps.Float("a")-ps.Float("b"), 2) + math.Pow(ps.Float("a")+ps.Float("b")-2, 2)
			best = min(best, loss)
			return loss
		})
		if got := fmt.Sprint(slices.Compact(populations)); best > 1e-7 || got[:min(len(want), len(got))] != want {
			t.Errorf("%s reached %v with the populations %s; want %s", strategy, best, got, want)
		}
	}
}

func TestSobolPutsOnePointInEachStratum(t *testing.T) {
	var params []Parameter
	for i := range 40 {
		params = append(params, Parameter{Name: strconv.Itoa(i), Type: Double, Max: 1})
	}
	all, squares := drive(t, open(t, Options{Algorithm: "sobol"}, params...), 256, sumOfSquares), map[[2]int]bool{}
	for _, p := range params {
		strata := map[int]bool{}
		for _, ps := range all {
			strata[int(256*ps.Float(p.Name))], squares[[2]int{int(16 * ps.Float("0")), int(16 * ps.Float("1"))}] = true, true
		}
		if len(strata) != 256 || len(squares) != 256 {
			t.Errorf("dimension %s covers %d strata, and the first two %d squares", p.Name, len(strata), len(squares))
		}
	}
}

func TestImportanceFindsWhatMatters(t *testing.T) {
	study := open(t, Options{Algorithm: "random", Seed: new(uint64(1))}, unitX, Parameter{Name: "y", Type: Double, Max: 1}, Parameter{Name: "idle", Type: Categorical, List: []string{"a", "b"}})
	if _, err := study.Importance(); err == nil {
		t.Error("there are shares with no results")
	}
	drive(t, study, 50, func(ps Params) float64 { return 3*ps.Float("x") + ps.Float("y") })
	if shares, err := study.Importance(); err != nil || math.Abs(shares["x"]-0.9) > 0.03 || math.Abs(shares["y"]-0.1) > 0.03 || shares["idle"] > 0.01 {
		t.Errorf("the shares are %v (%v); want 0.9, 0.1 and 0", shares, err)
	}
}

// The variances of the four terms are 0.0569, 0.02, 0.0157 and 0.0004.
func TestImportanceCoversTheSpaceAfterALongSearch(t *testing.T) {
	study := open(t, Options{Algorithm: "tpe", Seed: new(uint64(1))}, Parameter{Name: "x", Type: Double, Min: -2, Max: 2},
		Parameter{Name: "opt", Type: Categorical, List: []string{"a", "b", "sgd"}}, Parameter{Name: "n", Type: Int, Min: -4, Max: 3},
		Parameter{Name: "batch", Type: Discrete, List: []string{"16", "32", "64", "128"}})
	drive(t, study, 2000, func(ps Params) float64 {
		return math.Pow(ps.Float("x"), 2)/5 + map[string]float64{"sgd": 0.3}[ps.Text("opt")] + math.Pow(ps.Float("n"), 2)/40 + ps.Float("batch")/2000
	})
	shares, err := study.Importance()
	for name, want := range map[string]float64{"x": 0.61, "opt": 0.21, "n": 0.17, "batch": 0.005} {
		if err != nil || math.Abs(shares[name]-want) > 0.05 {
			t.Errorf("the share of %s is %.3f (%v); want %v", name, shares[name], err, want)
		}
	}
}

func TestASettingWithNoMeaningHereDrawsANotice(t *testing.T) {
	study := open(t, Options{Algorithm: "bayesianoptimization", Settings: map[string]string{"base_estimator": "RF", "acq_func": "LCB"}}, unitX)
	if got, want := fmt.Sprint(study.Notices()), "[base_estimator=RF has no effect: the model is always a Gaussian process]"; got != want {
		t.Errorf("the notices are %s", got)
	}
}

// A suggestion allocates matrices with a row and a column for each trial in its model, so the allocated bytes measure that model.
// The test is not parallel, since the allocation counter covers the whole process.
func TestALongBayesianSearchKeepsItsModelSmall(t *testing.T) {
	const maxModelSize, longTrialCount = 100, 500
	computeLoss := func(ps Params) float64 { return math.Abs(ps.Float("x") + 0.3) }
	// newStudy returns a study whose trials are all at least 0.1 from the optimum.
	newStudy := func(algorithm string, trialCount int) *Study {
		study := open(t, Options{Algorithm: algorithm, Seed: new(uint64(1))}, Parameter{Name: "x", Type: Double, Min: -1, Max: 1})
		for random := newRand(1, 1); len(study.history.trials) < trialCount; {
			params := Params{{"x", fmt.Sprint(2*random.Float64() - 1)}}
			if computeLoss(params) >= 0.1 {
				trial, err := study.Add(Trial{Params: params})
				must(t, errors.Join(err, study.Tell(trial.ID, computeLoss(params))))
			}
		}
		return study
	}
	measureSuggestionBytes := func(study *Study) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		drive(t, study, 1, computeLoss)
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	for _, algorithm := range []string{"bayesianoptimization", "auto"} {
		study := newStudy(algorithm, longTrialCount)
		actual, limit := measureSuggestionBytes(study), measureSuggestionBytes(newStudy(algorithm, maxModelSize))*5/4
		if actual > limit {
			t.Fatalf("%s allocated %d bytes after %d trials; a model of %d trials needs at most %d",
				algorithm, actual, longTrialCount, maxModelSize, limit)
		}
		drive(t, study, 3, computeLoss)
		if best := study.Best()[0].Params; computeLoss(best) > 0.01 {
			t.Errorf("%s reached %v; expected x=-0.3", algorithm, best)
		}
	}
}
