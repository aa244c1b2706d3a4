package search

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// evaluateTrials asks for count trials, tells each its loss, and returns their points.
func evaluateTrials(t *testing.T, study *Study, count int, computeLoss func(Params) float64) (points []Params) {
	t.Helper()
	for range count {
		trial, err := study.Ask()
		if err == nil {
			err = study.Tell(trial.ID, computeLoss(trial.Params))
		}
		if err != nil {
			t.Fatal(err)
		}
		points = append(points, trial.Params)
	}
	return points
}

// carryOver adds each point that the study can use, and returns how many those are.
func carryOver(t *testing.T, study *Study, points []Params, computeLoss func(Params) float64) (addedCount int) {
	t.Helper()
	for _, params := range points {
		trial, err := study.Add(Trial{Params: params})
		if err != nil {
			trial, err = study.AddApproximate(Trial{Params: params})
		}
		if err != nil {
			continue
		}
		if err := study.Tell(trial.ID, computeLoss(params)); err != nil {
			t.Fatal(err)
		}
		addedCount++
	}
	return addedCount
}

// computeEditLoss has its minimum at x=1.3, y=0.3 and z=0.8. A trial without z runs with 0.1.
func computeEditLoss(params Params) float64 {
	z := 0.1
	if params.Text("z") != "" {
		z = params.Float("z")
	}
	dx, dy, dz := params.Float("x")-1.3, params.Float("y")-0.3, z-0.8
	return dx*dx + 4*dy*dy + 0.3*dz*dz
}

func TestEditedSearchBeatsAFreshOne(t *testing.T) {
	const seedCount, earlierCount, laterCount = 4, 12, 5
	newRange := func(name string, lower, upper float64) Parameter {
		return Parameter{Name: name, Type: Double, Min: lower, Max: upper}
	}
	y, z := newRange("y", 0, 2), newRange("z", 0, 1)
	for name, c := range map[string]struct{ before, after []Parameter }{
		"optimum beyond the old range": {[]Parameter{newRange("x", 0, 1), y}, []Parameter{newRange("x", 0, 2), y}},
		"narrower range":               {[]Parameter{newRange("x", 0, 3), y}, []Parameter{newRange("x", 1, 2), newRange("y", 0, 1.2)}},
		"new parameter":                {[]Parameter{newRange("x", 0, 2), y}, []Parameter{newRange("x", 0, 2), y, z}},
	} {
		winCount := 0
		for seed := range uint64(seedCount) {
			earlier := evaluateTrials(t, open(t, Options{Seed: &seed}, c.before...), earlierCount, computeEditLoss)
			continued, fresh := open(t, Options{Seed: &seed}, c.after...), open(t, Options{Seed: &seed}, c.after...)
			carryOver(t, continued, earlier, computeEditLoss)
			getLowestLoss := func(study *Study) float64 {
				lowest := math.Inf(1)
				for _, params := range evaluateTrials(t, study, laterCount, computeEditLoss) {
					lowest = min(lowest, computeEditLoss(params))
				}
				return lowest
			}
			continuedLoss, freshLoss := getLowestLoss(continued), getLowestLoss(fresh)
			if continuedLoss < freshLoss {
				winCount++
			}
		}
		if winCount < seedCount {
			t.Errorf("%s: the continued search was ahead for %d of %d seeds", name, winCount, seedCount)
		}
	}
}

func TestApproximateTrialsNeitherLeaveNorExhaustTheSpace(t *testing.T) {
	forEach(t, isSpecial, func(t *testing.T, algorithm string) {
		study := open(t, Options{Algorithm: algorithm, Seed: new(uint64(1))},
			Parameter{Name: "x", Type: Int, Min: 2, Max: 6, Step: 2}, Parameter{Name: "z", Type: Categorical, List: []string{"0", "1"}})
		var earlier []Params
		for i := range 12 {
			earlier = append(earlier, Params{{"x", fmt.Sprint(float64(i) * 0.7)}})
		}
		if addedCount := carryOver(t, study, earlier, computeEditLoss); addedCount != len(earlier) {
			t.Fatalf("%d trials were added; expected %d", addedCount, len(earlier))
		}
		var actual []string
		for _, params := range evaluateTrials(t, study, 6, computeEditLoss) {
			actual = append(actual, params.Text("x")+params.Text("z"))
		}
		if expected := []string{"20", "21", "40", "41", "60", "61"}; !slices.Equal(slices.Sorted(slices.Values(actual)), expected) {
			t.Errorf("the points are %v; expected %v", actual, expected)
		}
	})
}

func TestApproximatePosition(t *testing.T) {
	logRange := Parameter{Type: Double, Min: 0.01, Max: 1, Distribution: LogUniform}
	for _, c := range []struct {
		parameter       Parameter
		value, expected string
	}{
		{Parameter{Type: Double, Min: 0, Max: 2}, "2.5", "1.25"},
		{Parameter{Type: Double, Min: 0, Max: 2}, "3.5", "rejected"},
		{Parameter{Type: Double, Min: 0, Max: 2}, "nan", "rejected"},
		{Parameter{Type: Int, Min: 3, Max: 3}, "5", "unknown"},
		{logRange, "0.002", "-0.35"},
		{logRange, "0", "rejected"},
		{Parameter{Type: Discrete, List: []string{"16", "64"}}, "40", "0.50"},
		{Parameter{Type: Categorical, List: []string{"adam", "sgd"}}, "rmsprop", "rejected"},
	} {
		c.parameter.Name = "x"
		_, position, err := open(t, Options{}, c.parameter).history.space.approximate(Params{{"x", c.value}})
		actual := "rejected"
		if err == nil && position.isUnknown[0] {
			actual = "unknown"
		} else if err == nil {
			actual = fmt.Sprintf("%.2f", position.unit[0])
		}
		if actual != c.expected {
			t.Errorf("%s in %+v is %s; expected %s", c.value, c.parameter, actual, c.expected)
		}
	}
}
