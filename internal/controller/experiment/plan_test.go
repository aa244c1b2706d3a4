package experiment

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

var (
	now       = time.Unix(1e9, 0)
	objective = &v1beta1.ObjectiveSpec{Type: v1beta1.ObjectiveTypeMinimize, ObjectiveMetricName: "loss"}
)

// parseTrials returns trials from words: a value for one that succeeded, a state, or - for a missing index.
func parseTrials(words string) []*cachedTrial {
	var all []*cachedTrial
	for i, word := range strings.Fields(words) {
		trial := &v1beta1.Trial{
			Name: fmt.Sprint("t", i+1), UID: types.UID(fmt.Sprint(i)),
			Spec: v1beta1.TrialSpec{Index: int32(i + 1), Objective: objective},
		}
		state, value, _ := strings.Cut(word, ":")
		if state == "-" {
			continue
		}
		if state[0] < 'A' || state == "nan" {
			state, value = "Succeeded", state
		}
		if value != "" {
			trial.Status.Observation = &v1beta1.Observation{Metrics: []v1beta1.Metric{{Name: "loss", Min: value, Max: value, Latest: value}}}
		}
		condition.Set(&trial.Status.Conditions, v1beta1.ConditionType(state), true, "", "", now)
		all = append(all, newCachedTrial(trial))
	}
	return all
}

// planStatus returns the plan for observed, and the status that follows if no Trial is created.
func planStatus(observed observedState, now time.Time) (experimentPlan, v1beta1.ExperimentStatus) {
	plan := planExperiment(observed, nil, now)
	return plan, computeStatus(plan, createResult{}, nil, now)
}

func TestPlanExperiment(t *testing.T) {
	for _, c := range []struct {
		spec, trials string
		isExhausted  bool
		expected     string // It has the last reason, the best trial, the indexes to create and the number to kill.
	}{
		{`{}`, "", false, "ExperimentCreated  [1 2 3] 0"},
		{`{"maxTrialCount": 2}`, "", false, "ExperimentCreated  [1 2] 0"},
		{`{"maxTrialCount": 4}`, "2 MetricsUnavailable Running", false, "ExperimentRunning t1 [4] 0"},
		{`{"maxTrialCount": 4}`, "2 - Created 1", false, "ExperimentRunning t4 [2] 0"},
		{`{"parallelTrialCount": 1}`, "Running Running", false, "ExperimentRunning  [] 0"},
		{`{"maxTrialCount": 4}`, "nan 2 Failed:0 2", false, "ExperimentMaxTrialsReached t2 [] 0"},
		{`{"maxTrialCount": 2}`, "Failed:0 nan", false, "ExperimentFailed  [] 0"},
		{`{"objective": {"goal": 1}}`, "Running:0 nan Killed:0", false, "ExperimentRunning  [4 5] 0"},
		{`{"objective": {"goal": 1}, "maxFailedTrialCount": 1}`, "Running Failed 1 Created", false, "ExperimentGoalReached t3 [] 2"},
		{`{"objective": {"goal": 1}, "keepRunningTrials": true}`, "Running 1", false, "ExperimentGoalReached t2 [] 0"},
		{`{"objective": {"goal": 3, "type": "maximize"}}`, "1 2", false, "ExperimentRunning t2 [3 4 5] 0"},
		{`{"maxFailedTrialCount": 0}`, "1", false, "ExperimentRunning t1 [2 3 4] 0"},
		{`{"maxFailedTrialCount": 0}`, "1 MetricsUnavailable Running", false, "ExperimentFailed t1 [] 1"},
		{`{"parallelTrialCount": 1}`, "1 Running", true, "ExperimentRunning t1 [] 0"},
		{`{}`, "1 EarlyStopped:0", true, "ExperimentSuggestionEndReached t2 [3 4 5] 0"},
	} {
		e := &v1beta1.Experiment{Spec: v1beta1.ExperimentSpec{Objective: objective.DeepCopy()}}
		if err := json.Unmarshal([]byte(c.spec), &e.Spec); err != nil {
			t.Fatal(err)
		}
		observed := observedState{experiment: e, trials: parseTrials(c.trials)}
		plan, result := planExperiment(observed, nil, now), createResult{isExhausted: c.isExhausted}
		e.Status = computeStatus(plan, result, nil, now)
		actual := fmt.Sprint(condition.Last(e.Status.Conditions).Reason, " ", e.Status.CurrentOptimalTrial.BestTrialName, " ",
			plan.newIndexes, len(getTrialsToKill(e, plan.trials)))
		if actual != c.expected {
			t.Errorf("%s with %q: the plan is %q; expected %q", c.spec, c.trials, actual, c.expected)
		}
		later := now.Add(time.Hour)
		first, again := fmt.Sprint(e.Status), fmt.Sprint(computeStatus(planExperiment(observed, nil, later), result, nil, later))
		if first != again {
			t.Errorf("%s with %q: with no other change, the status changes from\n%s to\n%s", c.spec, c.trials, first, again)
		}
	}
}

func TestStatusesStaySmall(t *testing.T) {
	e := &v1beta1.Experiment{Spec: v1beta1.ExperimentSpec{Objective: objective}}
	trials := parseTrials("0 " + strings.Repeat("1 ", 19_999))
	_, s := planStatus(observedState{experiment: e, trials: trials}, now)
	list := s.SucceededTrialList
	listsLatest := len(list) == v1beta1.MaxListedTrials && list[len(list)-1] == "t20000"
	if s.TrialsSucceeded != 20_000 || !listsLatest || s.CurrentOptimalTrial.BestTrialName != "t1" {
		t.Errorf("got %d trials, %d listed, best %s", s.TrialsSucceeded, len(list), s.CurrentOptimalTrial.BestTrialName)
	}
	suggestion := planSuggestion(e, trials, &v1beta1.Suggestion{}, now).Status
	if suggestion.SuggestionCount != 20_000 || len(suggestion.Suggestions) != maxListedSuggestions {
		t.Errorf("got %d suggestions, %d listed", suggestion.SuggestionCount, len(suggestion.Suggestions))
	}
}

func TestASearchIsRebuiltFromItsTrials(t *testing.T) {
	e := &v1beta1.Experiment{UID: "e", Spec: v1beta1.ExperimentSpec{
		Objective:  objective,
		Parameters: []v1beta1.ParameterSpec{{Name: "x", ParameterType: "int", FeasibleSpace: v1beta1.FeasibleSpace{Min: "1", Max: "30"}}},
	}}
	all := parseTrials(strings.Repeat("3 1 Failed ", 10))
	suggest := func(study *trialStudy, trials []*cachedTrial, count int) []trialtemplate.Point {
		result := study.suggest(trialSelection{modelled: trials}, count)
		if result.err != nil {
			t.Fatal(result.err)
		}
		return result.points
	}
	steady := newTrialStudy(e, nil)
	for i, trial := range all {
		points, restarted := suggest(steady, all[:i], 1), suggest(newTrialStudy(e, nil), all[:i], 1)
		if fmt.Sprint(points) != fmt.Sprint(restarted) {
			t.Fatalf("trial %d: got %v, and %v after a restart", i, points, restarted)
		}
		trial.Spec.ParameterAssignments = []v1beta1.ParameterAssignment{{Name: "x", Value: points[0].Params.Text("x")}}
	}
	if points := suggest(steady, all, 3); len(points) != 0 {
		t.Errorf("a spent space gave %v", points)
	}
	points := suggest(steady, all[1:], 3)
	if len(points) != 1 || points[0].Params.Text("x") != all[0].Spec.ParameterAssignments[0].Value {
		t.Errorf("with the first trial deleted, got %v", points)
	}
}

func TestATimeBudgetCountsOnlyWhileTheExperimentMayRun(t *testing.T) {
	e := &v1beta1.Experiment{Spec: v1beta1.ExperimentSpec{Objective: objective, MaxDurationSeconds: new(int64(100))}}
	observed, at := observedState{experiment: e, trials: parseTrials("1")}, now
	planAfter := func(seconds time.Duration) experimentPlan {
		at = at.Add(seconds * time.Second)
		plan, status := planStatus(observed, at)
		e.Status = status
		return plan
	}
	planAfter(0)
	e.Spec.Suspend = true
	if p := planAfter(30); len(p.newIndexes) > 0 || p.requeueAfter != 0 {
		t.Errorf("while suspended, it creates %v and is requeued after %v", p.newIndexes, p.requeueAfter)
	}
	e.Spec.Suspend = false
	planAfter(1000)
	planAfter(20)
	observed.runnableSince = at.Add(5000 * time.Second) // The laptop was closed, and nothing was written.
	if p := planAfter(5048); e.Finished() || p.requeueAfter != 2*time.Second {
		t.Fatalf("with 98 of 100 seconds spent, the clock is %v and it is requeued after %v", e.Status.Clock, p.requeueAfter)
	}
	planAfter(2)
	if condition.Last(e.Status.Conditions).Reason != v1beta1.ReasonMaxDurationReached {
		t.Errorf("the conditions are %v", e.Status.Conditions)
	}
}

func TestTextIsBestOnlyWhereThereIsNoNumber(t *testing.T) {
	for trials, expected := range map[string]string{
		"Succeeded:Genotype 5": "t2", "5 Succeeded:Genotype": "t1", "nan Succeeded:Genotype Failed:Other": "t2",
	} {
		e := newExperiment(t, `{"objective": {"goal": 0.1}}`)
		_, e.Status = planStatus(observedState{experiment: e, trials: parseTrials(trials)}, now)
		if e.Status.CurrentOptimalTrial.BestTrialName != expected || e.Finished() {
			t.Errorf("of %s the best is %s, with %v", trials, e.Status.CurrentOptimalTrial.BestTrialName, e.Status.Conditions)
		}
	}
}

func TestAResultOutlivesItsTrials(t *testing.T) {
	e := newExperiment(t, `{"maxTrialCount": 2}`)
	e.Status = v1beta1.ExperimentStatus{Trials: 2, TrialsSucceeded: 2, CurrentOptimalTrial: v1beta1.OptimalTrial{BestTrialName: "deleted"}}
	condition.SetFinal(&e.Status.Conditions, v1beta1.ConditionSucceeded, v1beta1.ReasonMaxTrialsReached, "", time.Unix(1, 0))
	p, status := planStatus(observedState{experiment: e}, time.Unix(2, 0))
	if len(p.newIndexes) > 0 || !equality.Semantic.DeepEqual(status, e.Status) {
		t.Errorf("it creates %v, with the status %+v", p.newIndexes, status)
	}
}

func TestAPageNeedsAHundredFinishedTrials(t *testing.T) {
	repeatSuccess := func(n int) string { return strings.Repeat("1 ", n) }
	all := parseTrials(repeatSuccess(99) + "Running " + repeatSuccess(99) + "Failed " + "- " +
		repeatSuccess(99) + repeatSuccess(100) + repeatSuccess(99))
	var spans []string
	for _, page := range planPages(&v1beta1.Experiment{}, all) {
		spans = append(spans, page[0].Name+"-"+page[len(page)-1].Name)
	}
	slices.Sort(spans)
	if fmt.Sprint(spans) != "[t101-t200 t301-t400]" {
		t.Errorf("the pages are %v", spans)
	}
}
