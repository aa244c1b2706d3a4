package search

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func TestMedianStopUsesTheMedianOfSucceededTrials(t *testing.T) {
	stopper, err := NewStopper("medianstop", map[string]string{"start_step": "2"}, Minimize)
	must(t, err)
	trial := func(succeeded bool, values ...float64) Progress {
		return Progress{[]Milestone{stopper.Milestone(2, values)}, succeeded}
	}
	others := []Progress{trial(true, 0.15, 0.05), trial(true, 0.2, 0.2), trial(true, 10, 8), trial(false, 0, 0), trial(true, math.NaN(), 0)}
	for _, c := range []struct {
		values []float64
		want   string
	}{
		{[]float64{5, 0.2}, "0.2 false"}, {[]float64{0.21, 3}, "0.2 true"}, {[]float64{math.NaN(), 0.1}, "0.2 false"}, {[]float64{math.NaN(), math.Inf(-1)}, "NaN true"},
	} {
		if got := fmt.Sprint(stopper.Stops(stopper.Milestone(2, c.values), slices.Values(others))); got != c.want {
			t.Errorf("%v gave %s; want %s", c.values, got, c.want)
		}
	}
	if _, stop := stopper.Stops(stopper.Milestone(2, []float64{99, 99}), slices.Values(others[1:])); stop {
		t.Error("a trial was stopped on the word of two others")
	}
}

func TestASHALetsTheBestThirdPassEachRung(t *testing.T) {
	stopper, err := NewStopper("asha", nil, Maximize)
	must(t, err)
	study := open(t, Options{Algorithm: "random", Directions: []Direction{Maximize}, Stopper: stopper, Seed: new(uint64(1))}, unitX)
	lengths := map[int]int{}
	for range 900 {
		trial, err := study.Ask()
		must(t, err)
		step := 0
		for stop := false; !stop && step < 20; step++ {
			stop, err = study.Report(trial.ID, trial.Params.Float("x"))
			must(t, err)
		}
		lengths[step]++
		must(t, study.Tell(trial.ID, trial.Params.Float("x")))
	}
	for length, want := range map[int]float64{1: 600, 3: 200, 9: 67, 20: 33} { // the first few at each rung pass more easily
		if got := float64(lengths[length]); len(lengths) != 4 || math.Abs(got-want) > 35 {
			t.Errorf("the trials by their steps are %v", lengths)
		}
	}
}
