package experiment

import (
	"fmt"
	"slices"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const (
	narrowedSpace = `"rerun": 1, "parameters": [{"name": "x", "parameterType": "int", "feasibleSpace": {"min": "3", "max": "9"}}]`
	extendedSpace = `"rerun": 1, "parameters": [{"name": "x", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "5"}},
		{"name": "y", "parameterType": "int", "feasibleSpace": {"min": "0", "max": "4"}}]`
	startPoint = `"warmStart": {"points": [{"parameterAssignments": [{"name": "x", "value": "2"}]}]}`
)

func TestPlanAfterASpaceEditOrARetry(t *testing.T) {
	for name, c := range map[string]struct{ spec, trials, expected string }{
		"a trial outside the range stays ranked": {narrowedSpace, "1 2 3", "Running best=t1 create=[4] rerun=[]"},
		"no rerun lies outside the range": {
			narrowedSpace + `, "rerunFailedThrough": 3`, "1 Failed Failed", "Running best=t1 create=[4 5 6] rerun=[3]"},
		"failures outside the range do not end it": {
			narrowedSpace + `, "maxFailedTrialCount": 2`, "Failed Failed Failed", "Running best= create=[4] rerun=[]"},
		"only the named trials run again": {
			`"rerun": 1, "rerunTrials": ["t1", "t3", "t4"]`, "1 Failed Failed Killed", "Running best=t1 create=[5 6] rerun=[3 4]"},
	} {
		e := newExperiment(t, `{"maxTrialCount": 4, `+c.spec+`}`)
		if actual := planAndStore(observedState{experiment: e, trials: newTrials(c.trials, nil)}); actual != c.expected {
			t.Errorf("%s: the plan is %q; expected %q", name, actual, c.expected)
		}
	}
}

func TestATrialThatAUserKilledNeverRunsAgain(t *testing.T) {
	e := newExperiment(t, `{"maxTrialCount": 3}`)
	e.Status.RestartedAfter = 3
	trials := newTrials("1 Killed Killed", func(trial *v1beta1.Trial) { trial.Spec.KilledByUser = trial.Spec.Index == 2 })
	const expected = "Running best=t1 create=[4] rerun=[3]"
	if actual := planAndStore(observedState{experiment: e, trials: trials}); actual != expected {
		t.Errorf("the plan is %q; expected %q", actual, expected)
	}
}

func TestARetriedPointRunsOnceUnderEditedCode(t *testing.T) {
	trials := newTrials("Failed Failed 1", func(trial *v1beta1.Trial) { trial.Spec.Code = &v1beta1.CodeVersion{Digest: "a"} })
	trials[2].Spec.ParameterAssignments = trials[1].Spec.ParameterAssignments
	trials[2] = newCachedTrial(trials[2].Trial)
	e := newExperiment(t, `{"maxTrialCount": 1, "rerun": 1, "rerunFailedThrough": 2, "code": {"digest": "b", "submittedAfter": 3}}`)
	const expected = "Running best= create=[4] rerun=[1 2]"
	if actual := planAndStore(observedState{experiment: e, trials: trials}); actual != expected {
		t.Errorf("the plan is %q; expected %q", actual, expected)
	}
}

func TestEarlierTrialsGetTheValueOfANewParameter(t *testing.T) {
	for earlierValues, expected := range map[string]string{
		`[{"name": "y", "value": "1"}]`:                  "[{x 1} {y 1}] [{[{x 2} {y 1}] <nil>}] true",
		`[{"name": "y", "value": "1", "assumed": true}]`: "[{x 1}] [{[{x 2} {y 1}] <nil>}] true",
		`[{"name": "y", "value": "99"}]`:                 "[{x 1} {y 99}] [{[{x 2} {y 2}] <nil>}] true",
		`[]`:                                             "[{x 1}] [{[{x 2} {y 2}] <nil>}] true",
	} {
		e := newExperiment(t, `{"rerunFailedThrough": 2, "earlierValues": `+earlierValues+", "+extendedSpace+`}`)
		trials := newTrials("1 Failed", nil)
		plan, status := planStatus(observedState{experiment: e, trials: trials}, now)
		study := newTrialStudy(e, nil)
		points := study.suggest(plan.selection, 1).points
		isModelled := len(study.study.Best()) == 1
		if actual := fmt.Sprint(status.CurrentOptimalTrial.ParameterAssignments, points, isModelled); actual != expected {
			t.Errorf("with %s, the best values, the next point and isModelled are %s; expected %s", earlierValues, actual, expected)
		}

		rerun := newTrials("- - 2", func(trial *v1beta1.Trial) { trial.Spec.ParameterAssignments = toAssignments(points[0].Params) })
		if selection := selectTrials(e, slices.Concat(trials, rerun), nil); len(selection.reruns) > 0 {
			t.Errorf("with %s, %v would run a third time", earlierValues, selection.reruns)
		}
	}
}

func TestBaselineIsTheTrialOfTheStartPoint(t *testing.T) {
	for trials, expected := range map[string]string{"1": "<nil>", "1 4": "&{t2 Succeeded 4}", "1 Failed:4": "&{t2 Failed }"} {
		_, status := planStatus(observedState{experiment: newExperiment(t, "{"+startPoint+"}"), trials: newTrials(trials, nil)}, now)
		if actual := fmt.Sprint(status.Baseline); actual != expected {
			t.Errorf("with %q the baseline is %s; expected %s", trials, actual, expected)
		}
	}
}

func TestStartPointRunsNextWithoutEarlyStopping(t *testing.T) {
	e := newExperiment(t, `{"rerun": 1, `+startPoint+"}")
	selection := selectTrials(e, newTrials("1 - 3", nil), nil)
	study := newTrialStudy(e, nil)
	var points []trialtemplate.Point
	for len(points) < 2 { // Each call adds at least one point.
		points = study.suggest(selection, 2).points
	}
	for i, point := range points {
		trial := &v1beta1.Trial{}
		trial.Spec.ParameterAssignments = toAssignments(point.Params)
		selection.exemptBaseline(trial)
		_, isExempt := trial.Annotations[wellknown.AnnotationBaseline]
		if isExempt != (i == 0) || isExempt != (point.Params.Text("x") == "2") {
			t.Errorf("point %d is %v, and isExempt is %v", i, point, isExempt)
		}
	}
}
