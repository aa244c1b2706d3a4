package trial

import (
	"fmt"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

func TestTheAggregateChoosesATrialsValue(t *testing.T) {
	for aggregate, expected := range map[v1beta1.Aggregate]string{
		"": "1", "auto": "1", "best": "1", "last": "4", "mean:2": "3", "mean:1": "4",
	} {
		trial := newPeer("t", "0")
		trial.Spec.Reread, trial.Spec.Objective.Aggregate = 1, aggregate
		f := newFixture(t, trial, true)
		f.logs = []store.Log{parseLog(t, trial, "loss=5 loss=1 loss=2 loss=4")}
		f.expectCalls(0, "curves status")
		if actual := fmt.Sprint(f.trial.Scores()[0]); actual != expected {
			t.Errorf("under %q the value is %s; expected %s", aggregate, actual, expected)
		}
	}
}

func TestARereadReplacesTheTerminalState(t *testing.T) {
	trial := newPeer("t", "0.5")
	f := newFixture(t, trial, true)
	for _, c := range []struct {
		metric   string
		expected v1beta1.ConditionType
	}{{"absent", v1beta1.ConditionMetricsUnavailable}, {"error", v1beta1.ConditionSucceeded}} {
		f.trial.Spec.Reread++
		f.trial.Spec.Objective.ObjectiveMetricName = c.metric
		if err := f.reconciler.client.Update(t.Context(), f.trial); err != nil {
			t.Fatal(err)
		}
		f.logs = []store.Log{parseLog(t, f.trial, "loss=0.5 error=2")}
		f.expectCalls(0, "curves status")
		if f.trial.State() != c.expected || f.trial.Status.Reread != f.trial.Spec.Reread {
			t.Errorf("for the metric %s, the status is %+v; expected %s", c.metric, f.trial.Status, c.expected)
		}
	}
}

func TestATrialWithNoLogKeepsItsValuesAndRunsAgain(t *testing.T) {
	trial := newPeer("t", "0.5")
	trial.Spec.Reread, trial.Spec.Objective.ObjectiveMetricName = 1, "error"
	f := newFixture(t, trial, true)
	f.expectCalls(0, "status")
	if !new(v1beta1.Experiment).IsCancelled(f.trial) || f.trial.Status.Observation.GetMetric("loss").Latest != "0.5" {
		t.Errorf("the status is %+v", f.trial.Status)
	}
}
