package experiment

import (
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

// readOutput gives a finished trial the status that follows from its output under its spec.
func readOutput(t *testing.T, trial *v1beta1.Trial, output string) {
	t.Helper()
	format, err := observation.NewFormat(trial)
	if err != nil {
		t.Fatal(err)
	}
	var stream strings.Builder
	for line := range strings.SplitSeq(output, "\n") {
		stream.WriteString("2027-01-01T00:00:00Z " + line + "\n")
	}
	log := parse.NewLog(format)
	if err := log.Read(strings.NewReader(stream.String()), true, func() {}); err != nil {
		t.Fatal(err)
	}
	objective, status, summaries := trial.Spec.Objective, &trial.Status, []parse.Summary{log.GetSummary()}
	*status = v1beta1.TrialStatus{
		Reread: trial.Spec.Reread, Observation: observation.FromSummaries(objective, summaries),
		Reading: observation.NewReading(objective, summaries),
	}
	if missing := observation.GetMissingObjective(objective, status.Observation); missing != "" {
		reason, message := observation.ExplainMissingMetric(trial, missing, summaries, false)
		condition.SetFinal(&status.Conditions, v1beta1.ConditionMetricsUnavailable, reason, message, now)
	} else {
		condition.SetFinal(&status.Conditions, v1beta1.ConditionSucceeded, "", "", now)
	}
}

// applyRereads applies the planned rereads until none is left, and returns the plan and each trial's value.
func applyRereads(t *testing.T, e *v1beta1.Experiment, trials []*cachedTrial, outputs []string) string {
	t.Helper()
	for range 3 {
		selection := planExperiment(observedState{experiment: e, trials: trials}, nil, now).selection
		for _, trial := range selection.rereads {
			trial.Spec.Objective, trial.Spec.MetricLabels = e.Spec.Objective, selection.metricLabels
			trial.Spec.Reread++
			readOutput(t, trial.Trial, outputs[trial.Spec.Index-1])
			trials[trial.Spec.Index-1] = newCachedTrial(trial.Trial)
		}
	}
	result, _, _ := strings.Cut(planAndStore(observedState{experiment: e, trials: trials}), " create=")
	for _, trial := range trials {
		result += " " + e.Spec.Objective.Value(trial.Status.Observation, e.Spec.Objective.ObjectiveMetricName)
	}
	return result
}

func newTrialsWithOutputs(t *testing.T, outputs []string) []*cachedTrial {
	t.Helper()
	return newTrials(strings.Repeat("0 ", len(outputs)), func(trial *v1beta1.Trial) { readOutput(t, trial, outputs[trial.Spec.Index-1]) })
}

func TestOneLabelRanksAllTrials(t *testing.T) {
	for expected, outputs := range map[string][]string{
		"Running best=t3 unavailable unavailable 0.5": {"Train loss: 0.01", "Train loss: 0.02", "Train loss: 0.3 | Val loss: 0.5"},
		"Running best=t3 unavailable 0.7 0.6":         {"Val loss: 0.1", "loss: 0.7", "loss: 0.6"},
		"Running best=t2 0.9 0.4 0.5":                 {"loss: 0.001\nVal loss: 0.9", "Val loss: 0.4", "Val loss: 0.5"},
		"Running best=t1 0.2 0.4":                     {"Val loss: 0.2 | Test loss: 0.1", "Val loss: 0.4"},
	} {
		if actual := applyRereads(t, newExperiment(t, `{}`), newTrialsWithOutputs(t, outputs), outputs); actual != expected {
			t.Errorf("%q gives %q; expected %q", outputs, actual, expected)
		}
	}
}

func TestAnAmbiguousNameStopsTheSearchUntilItIsCorrected(t *testing.T) {
	outputs := []string{"generator loss: 1 | critic loss: 4", "generator loss: 2 | critic loss: 3"}
	e, trials := newExperiment(t, `{}`), newTrialsWithOutputs(t, outputs)
	if actual := applyRereads(t, e, trials, outputs); actual != "FailedMetricAmbiguous best= unavailable unavailable" {
		t.Fatalf("the result is %q", actual)
	}
	if message := condition.Last(e.Status.Conditions).Message; !strings.Contains(message, `"generator loss", "critic loss"`) {
		t.Errorf("the message does not list the labels: %s", message)
	}
	editSpec(t, e, `{"rerun": 1, "objective": {"objectiveMetricName": "critic loss"}}`)
	if actual := planAndStore(observedState{experiment: e, trials: trials}); actual != "Restarting best= create=[] rerun=[]" {
		t.Errorf("before the logs have been read again, the plan is %q", actual)
	}
	if actual := applyRereads(t, e, trials, outputs); actual != "Running best=t2 4 3" {
		t.Errorf("after the correction, the result is %q", actual)
	}
}

func TestAParametersValueIsNoPartOfALabel(t *testing.T) {
	optimizers, outputs := []string{"adam", "sgd"}, []string{"adam loss=0.4", "sgd loss=0.3"}
	trials := newTrials("0 0", func(trial *v1beta1.Trial) {
		trial.Spec.ParameterAssignments[0].Value = optimizers[trial.Spec.Index-1]
		readOutput(t, trial, outputs[trial.Spec.Index-1])
	})
	if actual := applyRereads(t, newExperiment(t, `{}`), trials, outputs); actual != "Running best=t2 0.4 0.3" {
		t.Errorf("the result is %q", actual)
	}
}

func TestAnInheritedResultWithAnotherLabelRunsAgain(t *testing.T) {
	trials := newTrialsWithOutputs(t, []string{"Val loss: 0.5", "Train loss: 0.1"})
	observed := observedState{
		experiment: newExperiment(t, `{"maxTrialCount": 2}`), trials: trials[:1], inherited: []inheritedResult{{cachedTrial: trials[1]}},
	}
	if actual, expected := planAndStore(observed), "Running best=t1 create=[2] rerun=[2]"; actual != expected {
		t.Errorf("the plan is %q; expected %q", actual, expected)
	}
}
