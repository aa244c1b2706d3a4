package trial

import (
	"fmt"
	"testing"
	"time"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

func TestAResumedTrialIsComparedOnlyAtItsNewMilestones(t *testing.T) {
	trial := newTrial("t")
	trial.Spec.EarlyStopping = &v1beta1.EarlyStoppingSpec{AlgorithmName: "asha"}
	trial.Status.Milestones, trial.Status.MilestonesOf = []v1beta1.Milestone{{Step: 1, Best: "7", Mean: "7"}}, "0"
	f := newFixture(t, trial, false)
	for _, name := range []string{"a", "b", "c"} {
		f.reconciler.milestones.update(nil, newPeer(name, "0.5"))
	}
	f.execution = Execution{Phase: PhaseRunning, Attempts: newAttempts(t, "loss=9 loss=8 loss=7 loss=6:active")}
	for _, c := range []struct {
		continuation Continuation
		expected     string
	}{
		{Continuation{RunCount: 2, IsTentative: true}, "[] false"},
		{Continuation{RunCount: 2, InheritedSteps: 2}, "[{1 9 9} {3 7 8}] false"},
		{Continuation{RunCount: 3}, "[{1 9 9} {3 7 8}] true"},
	} {
		f.execution.Attempts[0].Continuation = c.continuation
		f.reconcileAfter(time.Minute)
		if actual := fmt.Sprint(f.trial.Status.Milestones, f.trial.Status.StopReason != ""); actual != c.expected {
			t.Errorf("with %+v, the milestones and the stop are %s; expected %s", c.continuation, actual, c.expected)
		}
	}
}

func TestTheHistoryOfAnInterruptedAttemptIsStoredAtOnceAndRemovedAtTheEnd(t *testing.T) {
	f := newFixture(t, newTrial("t"), false)
	f.execution = Execution{Phase: PhaseRunning, Attempts: newAttempts(t, "loss=1:active")}
	f.expectCalls(0, "status")
	f.execution.Attempts, f.execution.HistoryVersion = newAttempts(t, "loss=1:interrupted"), "1"
	f.execution.Histories = []store.History{{Attempts: []store.Attempt{{Log: f.execution.Attempts[0].Log}}}}
	f.expectCalls(0, "curves")
	f.expectCalls(0, "")
	f.execution.Phase, f.execution.Attempts = PhaseSucceeded, newAttempts(t, "loss=1:")
	f.expectCalls(0, "curves status")
}
