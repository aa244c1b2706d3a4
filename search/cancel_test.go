package search

import (
	"errors"
	"math"
	"slices"
	"testing"
)

func newCountingStudy(t *testing.T, stopperName string) *Study {
	t.Helper()
	space, err := NewSpace(Parameter{Name: "x", Type: Int, Min: 1, Max: 4})
	if err != nil {
		t.Fatal(err)
	}
	opts := Options{Algorithm: "grid"}
	if stopperName != "" {
		opts.Stopper, err = NewStopper(stopperName, map[string]string{"start_step": "2", "min_trials_required": "1"}, Minimize)
	}
	study, newErr := New(space, opts)
	if err := errors.Join(err, newErr); err != nil {
		t.Fatal(err)
	}
	return study
}

// reportAll runs a trial that reports some values, and returns the answer to each.
func reportAll(t *testing.T, study *Study, values ...float64) (answers []bool) {
	t.Helper()
	trial, err := study.Ask()
	for _, value := range values {
		stop, reportErr := study.Report(trial.ID, value)
		answers, err = append(answers, stop), errors.Join(err, reportErr)
	}
	if err := errors.Join(err, study.Tell(trial.ID, values[0])); err != nil {
		t.Fatal(err)
	}
	return answers
}

func TestACancelledTrialRunsAgainAndAnExcludedPointNeverDoes(t *testing.T) {
	study := newCountingStudy(t, "")
	if err := study.Exclude(Params{{"x", "3"}}); err != nil {
		t.Fatal(err)
	}
	cancelled, _ := study.Ask()
	if err := study.Cancel(cancelled.ID); err != nil || study.Tell(cancelled.ID, 1) == nil {
		t.Fatalf("Cancel returned %v, or the cancelled trial could be told", err)
	}
	var values []string
	for trial, err := study.Ask(); err == nil; trial, err = study.Ask() {
		values = append(values, trial.Params.Text("x"))
	}
	if values[0] != cancelled.Params.Text("x") || !slices.Equal(slices.Sorted(slices.Values(values)), []string{"1", "2", "4"}) {
		t.Errorf("after %v was cancelled, the points were %v", cancelled.Params, values)
	}
}

func TestAStoppedTrialStaysStopped(t *testing.T) {
	study := newCountingStudy(t, "medianstop")
	reportAll(t, study, 1, 1)
	if answers := reportAll(t, study, 9, 9, 9); !slices.Equal(answers, []bool{false, true, true}) {
		t.Errorf("the answers are %v", answers)
	}
	if answers := reportAll(t, study, 3, 3); !answers[1] {
		t.Error("the stopped trial has entered the median")
	}
}

func TestADivergedTrialStopsAtTheNextRungAndSetsNoThreshold(t *testing.T) {
	study, nan := newCountingStudy(t, "asha"), math.NaN()
	if answers := reportAll(t, study, 0.001, 0.001, nan, nan, nan, nan); slices.Index(answers, true) != 5 {
		t.Errorf("the answers are %v; expected a stop at step 6", answers)
	}
	if answers := reportAll(t, study, math.Inf(1), 5); answers[1] {
		t.Error("a trial was stopped by the early values of one that diverged")
	}
}
