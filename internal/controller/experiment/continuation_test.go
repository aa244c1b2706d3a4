package experiment

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// newTrials is like parseTrials, and gives the trial of index i the point x=i. edit may change each Trial.
func newTrials(words string, edit func(*v1beta1.Trial)) []*cachedTrial {
	trials := parseTrials(words)
	for i, trial := range trials {
		trial.Spec.ParameterAssignments = []v1beta1.ParameterAssignment{{Name: "x", Value: fmt.Sprint(trial.Spec.Index)}}
		if edit != nil {
			edit(trial.Trial)
		}
		trials[i] = newCachedTrial(trial.Trial)
	}
	return trials
}

func editSpec(t *testing.T, e *v1beta1.Experiment, fields string) *v1beta1.Experiment {
	t.Helper()
	if err := json.Unmarshal([]byte(fields), &e.Spec); err != nil {
		t.Fatal(err)
	}
	return e
}

func newExperiment(t *testing.T, fields string) *v1beta1.Experiment {
	t.Helper()
	return editSpec(t, &v1beta1.Experiment{Spec: v1beta1.ExperimentSpec{
		Objective: objective.DeepCopy(), ParallelTrialCount: new(int32(10)), ResumePolicy: v1beta1.LongRunning,
		Parameters: []v1beta1.ParameterSpec{{Name: "x", ParameterType: "int", FeasibleSpace: v1beta1.FeasibleSpace{Min: "1", Max: "5"}}},
	}}, fields)
}

// planAndStore returns the last reason, the best trial, the indexes to create and the points to run again.
func planAndStore(observed observedState) string {
	plan, status := planStatus(observed, now)
	observed.experiment.Status = status
	var reruns []string
	for _, rerun := range plan.selection.reruns {
		reruns = append(reruns, rerun.Params.Text("x"))
	}
	state := strings.TrimPrefix(condition.Last(status.Conditions).Reason, "Experiment") + string(status.FailureCause)
	return fmt.Sprintf("%s best=%s create=%v rerun=%v", state, status.CurrentOptimalTrial.BestTrialName, plan.newIndexes, reruns)
}

func TestAFinishedExperimentContinuesAfterAnEdit(t *testing.T) {
	const goal, failures = `{"maxTrialCount": 4, "objective": {"goal": 1}}`, `{"maxTrialCount": 5, "maxFailedTrialCount": 2}`
	for name, c := range map[string]struct{ spec, trials, edit, expected string }{
		"a killed trial runs again, at no cost": {
			goal, "1 Killed:0", `{"rerun": 1, "objective": {"goal": 0}}`, "Running best=t1 create=[3 4 5] rerun=[2]"},
		"a higher limit on failures": {
			failures, "1 Failed Failed", `{"maxFailedTrialCount": 3}`, "Running best=t1 create=[4 5] rerun=[]"},
		"which needs a resumePolicy": {
			failures, "1 Failed Failed", `{"maxFailedTrialCount": 3, "resumePolicy": "Never"}`,
			"FailedMaxFailedTrialsReached best=t1 create=[] rerun=[]"},
		"failures run again": {
			failures, "1 Failed MetricsUnavailable", `{"rerun": 1, "rerunFailedThrough": 3}`, "Running best=t1 create=[4 5 6 7] rerun=[2 3]"},
		"lower budgets keep the result": {
			`{"maxTrialCount": 3}`, "2 Failed 1", `{"rerun": 1, "maxTrialCount": 2, "maxFailedTrialCount": 1}`,
			"MaxTrialsReached best=t3 create=[] rerun=[]"},
		"a deleted trial is neither ranked nor replaced": {
			`{"maxTrialCount": 2}`, "2 1", `{"deletedTrials": [{"name": "t2", "index": 2}]}`, "MaxTrialsReached best=t1 create=[] rerun=[]"},
		"nor is its index used again": {
			`{"maxTrialCount": 2}`, "2 1", `{"maxTrialCount": 3, "deletedTrials": [{"name": "t2", "index": 2}]}`,
			"Running best=t1 create=[3] rerun=[]"},
	} {
		observed := observedState{experiment: newExperiment(t, c.spec), trials: newTrials(c.trials, nil)}
		planAndStore(observed)
		if !observed.experiment.Finished() || observed.experiment.IsRestartPending() {
			t.Fatalf("%s: the Experiment has not finished: %v", name, observed.experiment.Status)
		}
		editSpec(t, observed.experiment, c.edit)
		if actual := planAndStore(observed); actual != c.expected || observed.experiment.IsRestartPending() {
			t.Errorf("%s: the plan is %q; expected %q", name, actual, c.expected)
		}
	}
}

func TestOnlyAProgramsOwnFailureIsModelled(t *testing.T) {
	e := newExperiment(t, `{}`)
	e.Status.RestartedAfter = 1
	selection := selectTrials(e, newTrials("Killed Killed Failed Failed", func(trial *v1beta1.Trial) {
		if trial.Spec.Index == 4 {
			trial.Status.LostJobs = make([]string, wellknown.MaxLostJobs)
		}
	}), nil)
	if len(selection.modelled) != 1 || selection.modelled[0].Name != "t3" {
		t.Errorf("the search knows %d trials; expected only t3", len(selection.modelled))
	}
	study := newTrialStudy(e, nil)
	if points := study.suggest(selection, 1).points; fmt.Sprint(points) != "[{[{x 1}] <nil>}]" {
		t.Errorf("the first point is %v; expected the cancelled one", points)
	}
	for range 10 { // Each call adds at least one point.
		study.suggest(selection, 5)
	}
	if points := study.suggest(selection, 5).points; len(points) != 2 || points[1].Params.Text("x") != "5" {
		t.Errorf("the points are %v; expected 1 and 5", points)
	}
}

func TestOnlyTrialsOfTheCurrentCodeAreRanked(t *testing.T) {
	for name, c := range map[string]struct{ code, digests, expected string }{
		"an edit between two commands": {`"digest": "b", "submittedAfter": 3`, "a a a", "Running best= create=[4 5 6 7] rerun=[2 1 3]"},
		"an edit during the search":    {`"digest": "a"`, "a a b", "Running best=t3 create=[4] rerun=[2 1]"},
		"an edit that was reverted":    {`"digest": "a", "submittedAfter": 3`, "a b a", "Running best=t1 create=[4 5] rerun=[2]"},
		"results that were accepted": {`"digest": "b", "submittedAfter": 2, "acceptedThrough": 2`, "a - b",
			"Running best=t2 create=[4] rerun=[]"},
		"until the next edit": {`"digest": "b", "submittedAfter": 2, "acceptedThrough": 2`, "a - c",
			"Running best=t3 create=[4 5 6] rerun=[2 1]"},
	} {
		trials := newTrials("2 1 3", func(trial *v1beta1.Trial) {
			if digest := strings.Fields(c.digests)[trial.Spec.Index-1]; digest != "-" {
				trial.Spec.Code = &v1beta1.CodeVersion{Digest: digest}
			}
		})
		e := newExperiment(t, `{"maxTrialCount": 4, "code": {`+c.code+`}}`)
		if actual := planAndStore(observedState{experiment: e, trials: trials}); actual != c.expected {
			t.Errorf("%s: the plan is %q; expected %q", name, actual, c.expected)
		}
	}
	trials := newTrials("1 1 1 1 1", func(trial *v1beta1.Trial) { trial.Spec.Code = &v1beta1.CodeVersion{Digest: trial.Name} })
	actual := planAndStore(observedState{experiment: newExperiment(t, `{"code": {"digest": "t1"}}`), trials: trials})
	if !strings.HasPrefix(actual, "FailedCodeUnstable") {
		t.Errorf("with other code in each trial, the plan is %q", actual)
	}
}

func TestADivergedTrialNeverWins(t *testing.T) {
	for _, last := range []string{"nan", "-nan", "NaN", "inf", "-Infinity"} {
		trials := newTrials("0.001 5", func(trial *v1beta1.Trial) {
			if trial.Spec.Index == 1 {
				trial.Status.Observation.Metrics[0].Latest = last
			}
		})
		e := newExperiment(t, `{"maxTrialCount": 2, "objective": {"goal": 0.1}}`)
		actual := planAndStore(observedState{experiment: e, trials: trials})
		isDiverged := e.Status.TrialsDiverged == 1 && trials[0].DisplayState(e) == v1beta1.StateDiverged
		if actual != "MaxTrialsReached best=t2 create=[] rerun=[]" || !isDiverged {
			t.Errorf("with %s, the plan is %q and the first trial is %s", last, actual, trials[0].DisplayState(e))
		}
	}
}

func TestATieInTheFirstObjectiveGoesToTheNext(t *testing.T) {
	e := newExperiment(t, `{"objective": {"additionalObjectives": [{"type": "maximize", "objectiveMetricName": "speed"}]}}`)
	trials := newTrials("1 1 1 2", func(trial *v1beta1.Trial) {
		speed := []string{"5", "7", "6", "9"}[trial.Spec.Index-1]
		trial.Spec.Objective = e.Spec.Objective
		trial.Status.Observation.Metrics = append(trial.Status.Observation.Metrics, v1beta1.Metric{Name: "speed", Max: speed, Latest: speed})
	})
	planAndStore(observedState{experiment: e, trials: trials})
	if actual := fmt.Sprint(e.Status.CurrentOptimalTrial.BestTrialName, e.Status.ParetoTrialList); actual != "t2[t2 t4]" {
		t.Errorf("the best trial and the Pareto set are %s", actual)
	}
}

func TestInheritedResultsAreRankedUnlessTheirCodeDiffers(t *testing.T) {
	for digest, expected := range map[string]string{
		"": "best=t3 create=[2] rerun=[]", "a": "best=t3 create=[2] rerun=[]", "b": "best=t1 create=[2] rerun=[3]",
	} {
		e := newExperiment(t, `{"maxTrialCount": 2, "code": {"digest": "a"}}`)
		trials := newTrials("2 - 1", func(trial *v1beta1.Trial) { trial.Spec.Code = &v1beta1.CodeVersion{Digest: "a"} })
		inherited := []inheritedResult{{cachedTrial: trials[1], codeDigest: digest}}
		actual := planAndStore(observedState{experiment: e, trials: trials[:1], inherited: inherited})
		if actual != "Running "+expected || e.Status.CurrentOptimalTrial.Inherited != (digest != "b") {
			t.Errorf("with a result of the code %q, the plan is %q; expected %q", digest, actual, expected)
		}
	}
}

func TestASearchStopsIfItsFirstTrialsLackTheMetric(t *testing.T) {
	const missing = "MetricsUnavailable MetricsUnavailable MetricsUnavailable "
	for trials, expected := range map[string]string{
		"MetricsUnavailable MetricsUnavailable Failed": "Running", missing + "Running": "FailedMetricMissing",
		missing + "Running:1": "Running", "1 " + missing: "Running",
	} {
		e := newExperiment(t, `{"maxInitialTrialsWithoutMetric": 3}`)
		if actual := planAndStore(observedState{experiment: e, trials: newTrials(trials, nil)}); !strings.HasPrefix(actual, expected+" ") {
			t.Errorf("with %q the plan is %q; expected %s", trials, actual, expected)
		}
	}
}
