package workload

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

func TestWidenParameter(t *testing.T) {
	for _, c := range []struct {
		kind                        v1beta1.ParameterType
		space                       v1beta1.FeasibleSpace
		expectedBottom, expectedTop string
	}{
		{"double", v1beta1.FeasibleSpace{Min: "1e-5", Max: "0.1", Distribution: "logUniform"}, "log:1e-6..0.1", "log:1e-5..1.0"},
		{"double", v1beta1.FeasibleSpace{Min: "1e-5", Max: "1", Distribution: "logUniform"}, "log:1e-6..1", "log:1e-5..10.0"},
		{"double", v1beta1.FeasibleSpace{Min: "0.0", Max: "0.3"}, "", "0.0..0.6"},
		{"double", v1beta1.FeasibleSpace{Min: "0.0", Max: "1.0"}, "", ""},
		{"double", v1beta1.FeasibleSpace{Min: "0.5", Max: "0.9"}, "0.1..0.9", "0.5..0.99"},
		{"double", v1beta1.FeasibleSpace{Min: "0.1", Max: "0.4", Step: "0.1"}, "", "0.1..0.8:0.1"},
		{"double", v1beta1.FeasibleSpace{Min: "0.1", Max: "4"}, "0.01..4", "0.1..8.0"},
		{"double", v1beta1.FeasibleSpace{Min: "-2", Max: "3"}, "-7.0..3", "-2..8.0"},
		{"double", v1beta1.FeasibleSpace{Min: "-3", Max: "-1"}, "-5.0..-1", "-3..0.0"},
		{"int", v1beta1.FeasibleSpace{Min: "1", Max: "8"}, "", "1..16"},
		{"int", v1beta1.FeasibleSpace{Min: "64", Max: "256", Step: "32"}, "32..256:32", "64..512:32"},
		{"int", v1beta1.FeasibleSpace{Min: "16", Max: "512", Distribution: "logUniform"}, "log:8..512", "log:16..1024"},
		{"discrete", v1beta1.FeasibleSpace{List: []string{"16", "32", "64"}}, "8,16,32,64", "16,32,64,128"},
		{"discrete", v1beta1.FeasibleSpace{List: []string{"0", "0.1", "0.2"}}, "", "0,0.1,0.2,0.3"},
		{"discrete", v1beta1.FeasibleSpace{List: []string{"1", "2", "3"}}, "", "1,2,3,4"},
	} {
		for isAtTop, expected := range map[bool]string{false: c.expectedBottom, true: c.expectedTop} {
			var actual string
			if wider, isWidened := widenParameter(v1beta1.ParameterSpec{ParameterType: c.kind, FeasibleSpace: c.space}, isAtTop); isWidened {
				actual = formatParameterValues(wider)
			}
			if actual != expected {
				t.Errorf("%+v with isAtTop %v becomes %q; expected %q", c.space, isAtTop, actual, expected)
			}
		}
	}
}

// newFinishedSearch returns an Experiment of 30 trials whose best has x=8, at the top of its range, and loss=0.4.
func newFinishedSearch() *v1beta1.Experiment {
	e := &v1beta1.Experiment{Name: "s"}
	e.Spec = v1beta1.ExperimentSpec{
		MaxTrialCount: new(int32(30)), Objective: &v1beta1.ObjectiveSpec{Type: v1beta1.ObjectiveTypeMinimize, ObjectiveMetricName: "loss"},
		Parameters: []v1beta1.ParameterSpec{{Name: "x", ParameterType: "int", FeasibleSpace: v1beta1.FeasibleSpace{Min: "1", Max: "8"}}},
	}
	e.Status.Trials, e.Status.CurrentOptimalTrial = 30, v1beta1.OptimalTrial{
		BestTrialName: "best", ParameterAssignments: []v1beta1.ParameterAssignment{{Name: "x", Value: "8"}},
		Observation: v1beta1.Observation{Metrics: []v1beta1.Metric{{Name: "loss", Min: "0.4", Max: "0.4", Latest: "0.4"}}},
	}
	condition.Set(&e.Status.Conditions, v1beta1.ConditionSucceeded, true, v1beta1.ReasonMaxTrialsReached, "", time.Time{})
	return e
}

func TestDescribeWidening(t *testing.T) {
	for arguments, expected := range map[string]string{
		"--context c tune -n ns --param x=1..8 --trials=30 --replace -- t --trials 2 {x} $y": "regatta --context c tune -n ns " +
			"--param x=1..16 --trials 45 --name s -- t --trials 2 {x} '$y'\n",
		"tune -px=1..8 -p xx=1,2 -j4 --name s --detach t -p {x}": "regatta tune --param x=1..16 -p xx=1,2 -j4 --name s --detach " +
			"--trials 45 t -p {x}\n",
		"tune --state d sweep.yaml --retain": "regatta tune --state d sweep.yaml --retain --param x=1..16 --trials 45 --name s\n",

		"": `(x).feasibleSpace: min: "1", max: "16"` + "\n  spec.maxTrialCount: 45\n  spec.resumePolicy: LongRunning\n",
	} {
		e := newFinishedSearch()
		annotation, _ := json.Marshal(strings.Fields(arguments))
		e.Annotations = map[string]string{wellknown.AnnotationTuneArguments: string(annotation)}
		if actual := DescribeBestTrial(e); !strings.HasSuffix(actual, expected) {
			t.Errorf("after %q the report is\n%s\nexpected it to end in\n%s", arguments, actual, expected)
		}
	}
}

func TestBestValueOutsideItsRangeGetsANote(t *testing.T) {
	e := newFinishedSearch()
	e.Spec.Rerun, e.Spec.Parameters[0].FeasibleSpace.Max = 1, "5"
	const expected = "x=8 is outside its current range, 1..5; the best trial ran before that was edited.\n"
	if actual := DescribeBestTrial(e); !strings.HasSuffix(actual, expected) {
		t.Errorf("the report is\n%s", actual)
	}
}

func TestDescribeGain(t *testing.T) {
	for expected, baseline := range map[string]*v1beta1.Baseline{
		"Gain: 0.1 (20.0%) over the start point, t, which has loss=0.5.": {TrialName: "t", State: "Succeeded", Value: "0.5"},
		"Gain: none; the start point is still the best.":                 {TrialName: "best", State: "Succeeded", Value: "0.4"},
		"Gain: unknown, because the start point, t, failed.":             {TrialName: "t", State: "Failed"},
		"Gain: unknown, because the start point, t, was stopped early.":  {TrialName: "t", State: "EarlyStopped", Value: "9"},
		"Gain: unknown, because the start point, t, has not finished.":   {TrialName: "t", State: "Running"},
		"Gain: unknown, because the start point has not run.":            nil,
	} {
		e := newFinishedSearch()
		e.Status.Baseline, e.Spec.WarmStart = baseline, &v1beta1.WarmStart{Points: []v1beta1.WarmPoint{
			{ParameterAssignments: []v1beta1.ParameterAssignment{{Name: "x", Value: "1"}}},
		}}
		if actual := describeGain(e); actual != expected+"\n" {
			t.Errorf("the line is %q; expected %q", actual, expected)
		}
	}
}
