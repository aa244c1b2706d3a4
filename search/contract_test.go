package search

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// Every algorithm must pass the tests in this file, apart from these exceptions. The schedules hyperband
// and pbt come back to a point on purpose. The space of enas and darts is a network, and darts has one point.

var (
	scheduled = map[string]map[string]string{
		"hyperband": {"resource_name": "epochs", "r_l": "81"},
		"pbt":       {"n_population": "6", "truncation_threshold": "0.3", "resample_probability": "0.2"},
	}
	networked = []string{"enas", "darts"}
)

func forEach(t *testing.T, skip func(algorithm string) bool, test func(t *testing.T, algorithm string)) {
	t.Parallel()
	for _, name := range slices.DeleteFunc(Algorithms(), skip) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}

func never(string) bool              { return false }
func takesNetworks(name string) bool { return slices.Contains(networked, name) }
func mayRepeat(name string) bool     { return scheduled[name] != nil || name == "darts" }
func isSpecial(name string) bool     { return takesNetworks(name) || mayRepeat(name) }

type fataler interface {
	Helper()
	Fatal(args ...any)
}

func open(t fataler, opts Options, params ...Parameter) *Study {
	t.Helper()
	opts.Settings = maps.Clone(opts.Settings)
	if opts.Settings == nil {
		opts.Settings = map[string]string{}
	}
	for name, value := range scheduled[opts.Algorithm] {
		if _, given := opts.Settings[name]; !given {
			opts.Settings[name] = value
		}
	}
	if opts.Algorithm == "hyperband" {
		params = append(slices.Clip(params), Parameter{Name: "epochs", Type: Int, Min: 1, Max: 1})
	}
	space, err := NewSpace(params...)
	if takesNetworks(opts.Algorithm) {
		opts.Settings = withSmallController(opts)
		space, err = NewNetworkSpace(smallNetwork)
	}
	if err != nil {
		t.Fatal(err)
	}
	study, err := New(space, opts)
	if err != nil {
		t.Fatal(err)
	}
	return study
}

// drive runs up to n trials one after another and returns their parameters.
func drive(t fataler, study *Study, n int, objective func(Params) float64) []Params {
	t.Helper()
	var all []Params
	for range n {
		trial, err := study.Ask()
		if errors.Is(err, ErrExhausted) {
			break
		}
		if err := study.Tell(trial.ID, objective(trial.Params)); err != nil {
			t.Fatal(err)
		}
		all = append(all, trial.Params)
	}
	return all
}

func distinct(all []Params) int {
	seen := map[string]bool{}
	for _, ps := range all {
		seen[fmt.Sprint(ps)] = true
	}
	return len(seen)
}

func sumOfSquares(ps Params) float64 {
	sum := 0.0
	for _, v := range ps {
		sum += math.Pow(ps.Float(v.Name)-1, 2) + float64(len(v.Text)+strings.Count(v.Text, "1"))/1e3
	}
	return sum
}

var mixed = []Parameter{
	{Name: "lr", Type: Double, Min: 0.001, Max: 1, Step: 0.001, Distribution: LogUniform},
	{Name: "layers", Type: Int, Min: 1, Max: 9, Step: 2},
	{Name: "batch", Type: Discrete, List: []string{"64", "16", "32"}},
	{Name: "optimizer", Type: Categorical, List: []string{"sgd", "adam"}},
}

func drawRange(t *rapid.T, name string, needsStep bool) Parameter {
	p := Parameter{
		Name:         name,
		Type:         rapid.SampledFrom([]Type{Double, Int}).Draw(t, "type"),
		Distribution: rapid.SampledFrom([]Distribution{Uniform, LogUniform, Normal, LogNormal}).Draw(t, "distribution"),
	}
	lowest, scale := -50, 1.0
	if p.logScaled() {
		lowest = 1
	}
	if p.Type == Double {
		scale = rapid.SampledFrom([]float64{1, 10, 1e7}).Draw(t, "scale")
	}
	lo := rapid.IntRange(lowest, 50).Draw(t, "min")
	p.Min, p.Max = float64(lo)/scale, float64(lo+rapid.IntRange(0, 100).Draw(t, "width"))/scale
	if needsStep || rapid.Bool().Draw(t, "stepped") {
		p.Step = float64(rapid.IntRange(1, 7).Draw(t, "step")) / scale
	}
	return p
}

func TestValuesAreInRangeOnTheirStepAndNeverRepeat(t *testing.T) {
	forEach(t, takesNetworks, func(t *testing.T, algorithm string) {
		property := func(t *rapid.T) {
			params := []Parameter{drawRange(t, "a", algorithm == "grid"), drawRange(t, "b", algorithm == "grid")}
			study := open(t, Options{Algorithm: algorithm, Seed: new(rapid.Uint64().Draw(t, "seed"))}, params...)
			all := drive(t, study, 30, sumOfSquares)
			if size, ok := study.history.space.Size(); len(all) < 30 && (!ok || uint64(len(all)) < size) {
				t.Fatalf("ended after %d trials in a space of %d", len(all), size)
			}
			if distinct(all) != len(all) && algorithm != "pbt" {
				t.Fatalf("a point repeats in %v", all)
			}
			for _, ps := range all {
				if _, err := study.history.space.codec.point(ps); err != nil {
					t.Fatalf("a suggestion cannot be read back: %v", err)
				}
				for _, p := range params {
					text := ps.Text(p.Name)
					x, err := strconv.ParseFloat(text, 64)
					steps := (x - p.Min) / p.Step
					if err != nil || x < p.Min || x > p.Max || p.Type == Int && strings.ContainsAny(text, ".e") ||
						p.Step > 0 && math.Abs(steps-math.Round(steps)) > 1e-9 {
						t.Fatalf("%+v got %q", p, text)
					}
				}
			}
		}
		for range selectCount(algorithm, 10, 1) {
			rapid.Check(t, property)
		}
	})
}

func TestAFiniteSpaceIsCoveredExactlyOnce(t *testing.T) {
	forEach(t, isSpecial, func(t *testing.T, algorithm string) {
		levelCount := selectCount(algorithm, 5, 3)
		study := open(t, Options{Algorithm: algorithm},
			Parameter{Name: "a", Type: Categorical, List: strings.Fields("a b c d e")[:levelCount]},
			Parameter{Name: "b", Type: Categorical, List: strings.Fields("1 2 3 4")},
			Parameter{Name: "c", Type: Categorical, List: strings.Fields("x y z x")})
		if all := drive(t, study, 100, sumOfSquares); len(all) != 12*levelCount || distinct(all) != len(all) {
			t.Errorf("got %d trials, %d distinct; expected %d", len(all), distinct(all), 12*levelCount)
		}
	})
}

func TestUnlikelyPointsAreReachedToo(t *testing.T) {
	forEach(t, isSpecial, func(t *testing.T, algorithm string) {
		size := selectCount(algorithm, 150, 40)
		study := open(t, Options{Algorithm: algorithm}, Parameter{Name: "n", Type: Int, Min: 1, Max: float64(size), Distribution: LogNormal})
		if all := drive(t, study, 200, sumOfSquares); len(all) != size || distinct(all) != size {
			t.Errorf("got %d trials, %d distinct; expected %d", len(all), distinct(all), size)
		}
	})
}

func TestABatchIsDistinct(t *testing.T) {
	forEach(t, mayRepeat, func(t *testing.T, algorithm string) {
		study := open(t, Options{Algorithm: algorithm}, mixed[1:]...)
		all := drive(t, study, 15, sumOfSquares)
		for range 8 {
			trial, err := study.Ask()
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, trial.Params)
		}
		if distinct(all) != 23 {
			t.Errorf("a point repeats in %v", all)
		}
	})
}

func TestSeeds(t *testing.T) {
	forEach(t, func(name string) bool { return name == "darts" }, func(t *testing.T, algorithm string) {
		run := func(settings map[string]string) string {
			wide := append(slices.Clone(mixed), Parameter{Name: "n", Type: Int, Max: 1e9})
			return fmt.Sprint(drive(t, open(t, Options{Algorithm: algorithm, Settings: settings}, wide...), 20, sumOfSquares))
		}
		if first, second := run(nil), run(nil); first == second {
			t.Error("two unseeded studies are the same")
		}
		seeded := map[string]string{"random_state": "0"}
		if first, second := run(seeded), run(seeded); first != second {
			t.Error("two studies with one random_state differ")
		}
	})
}

// A study that has several trials running, and hears of them out of order, is rebuilt at each step.
func TestARebuiltStudyCarriesOnTheSame(t *testing.T) {
	forEach(t, never, func(t *testing.T, algorithm string) {
		opts, random := Options{Algorithm: algorithm, Seed: new(uint64(7))}, newRand(1, 1)
		steady, filler := open(t, opts, mixed...), open(t, Options{Algorithm: "random", Seed: opts.Seed}, mixed...)
		var all []Trial
		var running []int
		for len(all) < selectCount(algorithm, 130, 121) {
			// An abridged run fills the history with random trials, so that it still compares studies that exceed mostModelled.
			if isAbridged(algorithm) && len(all) >= 30 && len(all) < 120 {
				trial, err := steady.Add(Trial{Params: drive(t, filler, 1, sumOfSquares)[0]})
				must(t, errors.Join(err, steady.Tell(trial.ID, sumOfSquares(trial.Params))))
				all = append(all, trial)
				continue
			}
			trial, err := steady.Ask()
			if len(all) < 30 || len(all)%10 == 0 {
				rebuilt := open(t, opts, mixed...)
				for _, known := range all {
					_, err := rebuilt.Add(known)
					must(t, err)
				}
				for id := range slices.Backward(all) {
					if !slices.Contains(running, id) {
						must(t, rebuilt.Tell(id, sumOfSquares(all[id].Params)))
					}
				}
				if again, errAgain := rebuilt.Ask(); !cmp.Equal(trial, again) || !errors.Is(errAgain, err) {
					t.Fatalf("trial %d is %v (%v), and %v (%v) after a restart", len(all), trial, err, again, errAgain)
				}
			}
			if errors.Is(err, ErrExhausted) {
				break
			} else if err == nil {
				all, running = append(all, trial), append(running, trial.ID)
			}
			if i := random.IntN(len(running)); len(running) > 3 || err != nil {
				must(t, steady.Tell(running[i], sumOfSquares(all[running[i]].Params)))
				running = slices.Delete(running, i, i+1)
			}
		}
	})
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUselessResultsDoNotStopTheSearch(t *testing.T) {
	forEach(t, never, func(t *testing.T, algorithm string) {
		for _, results := range [][]float64{{math.NaN()}, {math.Inf(-1)}, {3}, {0}, {1, math.NaN(), math.NaN()}, {-math.MaxFloat64, math.MaxFloat64, 1e-300}} {
			turn, count := 0, selectCount(algorithm, 40, 26)
			all := drive(t, open(t, Options{Algorithm: algorithm}, mixed...), count, func(Params) float64 { turn++; return results[turn%len(results)] })
			if len(all) != count || distinct(all) != count && !mayRepeat(algorithm) || strings.Contains(fmt.Sprint(all), "NaN") {
				t.Errorf("with the results %v, got %d trials, %d distinct; expected %d", results, len(all), distinct(all), count)
			}
		}
	})
}

// With no results to go by, only the declared distribution can say where to look. CMA-ES has a normal one of its own.
func TestTheDeclaredDistributionIsFollowed(t *testing.T) {
	forEach(t, func(name string) bool { return takesNetworks(name) || name == "grid" || name == "cmaes" }, func(t *testing.T, algorithm string) {
		for _, c := range []struct {
			p            Parameter
			below, share float64
		}{
			{Parameter{Type: Double, Min: -1, Max: 1}, -0.5, 0.25},
			{Parameter{Type: Double, Min: 1e-6, Max: 1, Distribution: LogUniform}, 1e-3, 0.5},
			{Parameter{Type: Double, Min: 0, Max: 6, Distribution: Normal}, 2, 0.158},
			{Parameter{Type: Double, Min: 1e-6, Max: 1, Distribution: LogNormal}, 1e-4, 0.158},
			{Parameter{Type: Int, Min: 1, Max: 4}, 1.5, 0.25},
			{Parameter{Type: Int, Min: 1, Max: 1000, Distribution: LogUniform}, 22.5, 0.5},
		} {
			c.p.Name = "x"
			var values []float64
			for seed := uint64(0); len(values) < 4000; seed++ {
				study := open(t, Options{Algorithm: algorithm, Seed: &seed}, c.p, Parameter{Name: "y", Type: Double, Max: 1})
				for _, ps := range drive(t, study, 200, func(Params) float64 { return math.NaN() }) {
					values = append(values, ps.Float("x"))
				}
			}
			n := float64(len(values))
			if share := float64(len(slices.DeleteFunc(values, func(x float64) bool { return x >= c.below }))) / n; math.Abs(share-c.share) > 0.025 {
				t.Errorf("%+v: %.3f of the values are below %v; want %v", c.p, share, c.below, c.share)
			}
		}
	})
}

func learns(name string) bool {
	return slices.Contains([]string{"auto", "bayesianoptimization", "cmaes", "multivariate-tpe", "tpe"}, name)
}

func TestThoseThatLearnBeatRandomInEitherDirectionAndOnALogScale(t *testing.T) {
	forEach(t, func(name string) bool { return !learns(name) }, func(t *testing.T, algorithm string) {
		params := []Parameter{{Name: "a", Type: Double, Min: -5, Max: 5}, {Name: "b", Type: Double, Min: -5, Max: 5},
			{Name: "c", Type: Double, Min: -5, Max: 5}, {Name: "lr", Type: Double, Min: 1e-10, Max: 1, Distribution: LogUniform}}
		meanBest := func(algorithm string, direction Direction) (mean float64) {
			// An abridged run has half the trials, and must still beat random search with all of them.
			seedCount, trialCount := selectCount(algorithm, 4, 1), selectCount(algorithm, 80, 40)
			for seed := range uint64(seedCount) {
				best := math.Inf(1)
				study := open(t, Options{Algorithm: algorithm, Directions: []Direction{direction}, Seed: &seed}, params...)
				drive(t, study, trialCount, func(ps Params) float64 {
					loss := sumOfSquares(ps[:3]) + math.Pow(math.Log10(ps.Float("lr"))+7, 2)
					best = min(best, loss)
					return direction.Loss(loss)
				})
				mean += best / float64(seedCount)
			}
			return mean
		}
		for _, direction := range []Direction{Minimize, Maximize} {
			if ours, random := meanBest(algorithm, direction), meanBest("random", direction); ours > random/2 {
				t.Errorf("direction %v: it reached %.3f and random %.3f", direction, ours, random)
			}
		}
	})
}

func TestConditionalParametersCountOnlyWhenTheyApply(t *testing.T) {
	forEach(t, isSpecial, func(t *testing.T, algorithm string) {
		study := open(t, Options{Algorithm: algorithm},
			Parameter{Name: "optimizer", Type: Categorical, List: strings.Fields("adam sgd lion")},
			Parameter{Name: "momentum", Type: Double, Max: 0.9, Step: 0.1, When: &Condition{"optimizer", []string{"sgd"}}},
			Parameter{Name: "nesterov", Type: Categorical, List: strings.Fields("yes no"), When: &Condition{"momentum", []string{"0.5", "0.90"}}},
			Parameter{Name: "layers", Type: Int, Min: 1, Max: 2})
		all := drive(t, study, 100, sumOfSquares)
		if len(all) != 28 || distinct(all) != 28 {
			t.Errorf("got %d trials, %d distinct; want (2 + 8 + 2*2) * 2", len(all), distinct(all))
		}
		for _, ps := range all {
			momentum := ps.Text("momentum")
			if (momentum != "") != (ps.Text("optimizer") == "sgd") || (ps.Text("nesterov") != "") != (momentum == "0.5" || momentum == "0.9") {
				t.Errorf("a trial got %v", ps)
			}
		}
	})
}

func TestAWarmStartSkipsTheRandomPhaseAndRepeatsNothing(t *testing.T) {
	forEach(t, func(name string) bool { return !learns(name) }, func(t *testing.T, algorithm string) {
		x, loss := Parameter{Name: "x", Type: Int, Min: 0, Max: 1000}, func(ps Params) float64 { return math.Abs(ps.Float("x") - 800) }
		earlier := drive(t, open(t, Options{Algorithm: "sobol", Seed: new(uint64(1))}, x), 30, loss)
		study := open(t, Options{Algorithm: algorithm, Seed: new(uint64(1)), First: []Params{earlier[3], {{"x", "1000"}}}}, x)
		for _, ps := range earlier {
			known, err := study.Add(Trial{Params: ps})
			must(t, errors.Join(err, study.Tell(known.ID, loss(ps))))
		}
		later := drive(t, study, 8, loss)
		near := slices.DeleteFunc(slices.Clone(later[1:]), func(ps Params) bool { return loss(ps) > 150 })
		if later[0].Text("x") != "1000" || len(near) < 5 || distinct(append(earlier, later...)) != 38 {
			t.Errorf("after 30 results it tried %v", later)
		}
	})
}

func TestSeveralObjectivesGiveAFront(t *testing.T) {
	forEach(t, func(name string) bool { return !learns(name) || name == "cmaes" }, func(t *testing.T, algorithm string) {
		study := open(t, Options{Algorithm: algorithm, Directions: []Direction{Minimize, Maximize}, Seed: new(uint64(1))}, Parameter{Name: "x", Type: Double, Min: -10, Max: 10})
		for range selectCount(algorithm, 60, 40) {
			trial, err := study.Ask()
			x := trial.Params.Float("x")
			must(t, errors.Join(err, study.Tell(trial.ID, x*x, -1000*(x-2)*(x-2))))
		}
		front := study.Best() // random search would put a tenth of its trials on it
		if first, last := front[0].Params.Float("x"), front[len(front)-1].Params.Float("x"); len(front) < 15 || math.Abs(first) > 0.3 || math.Abs(last-2) > 0.3 {
			t.Errorf("the front is %v", front)
		}
	})
}
