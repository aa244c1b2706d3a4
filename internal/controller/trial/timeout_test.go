package trial

import (
	"context"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// newTimeoutFixture returns a Trial with a timeout of 100 seconds, whose program has just started and printed output.
func newTimeoutFixture(t *testing.T, output string) *fixture {
	trial := newTrial("t")
	trial.Spec.MaxDurationSeconds = new(int64(100))
	f := newFixture(t, trial, false)
	f.execution = Execution{Phase: PhaseRunning, Attempts: newAttempts(t, output+":active"), RunIntervals: []RunInterval{{Start: now}}}
	f.reconcileAfter(0)
	return f
}

func (f *fixture) expectElapsed(expected time.Duration) {
	f.Helper()
	if runTime := f.trial.Status.RunTime; runTime == nil || runTime.Elapsed.Duration != expected {
		f.Errorf("at %v, the run time is %+v; expected %v", f.clock.Since(now), runTime, expected)
	}
}

func TestTheTimeoutSumsAttemptsAcrossARestartOfTheOperator(t *testing.T) {
	f := newTimeoutFixture(t, "loss=1")
	f.execution.RunIntervals = []RunInterval{{now, now.Add(30 * time.Second)}, {now.Add(20 * time.Second), now.Add(60 * time.Second)}}
	f.expectCalls(time.Hour, "status")
	f.expectElapsed(time.Minute)
	f.expectCalls(time.Hour, "")

	f.reconciler.states.Delete(client.ObjectKeyFromObject(f.trial))
	f.execution.RunIntervals = []RunInterval{{Start: f.clock.Now()}}
	f.expectCalls(39*time.Second, "status")
	if f.result.RequeueAfter != time.Second {
		t.Errorf("with one second left, the Trial is reconciled after %v", f.result.RequeueAfter)
	}
	f.expectCalls(time.Second, "status stop")
	f.execution = Execution{Attempts: newAttempts(t, "loss=1:interrupted")}
	f.reconcileAfter(time.Second)
	if !f.trial.HasTimedOut() || f.trial.State() != v1beta1.ConditionEarlyStopped || f.trial.Scores() == nil {
		t.Errorf("the status is %+v; expected a ranked trial that has timed out", f.trial.Status)
	}
}

func TestTheTimeoutDoesNotCountPauses(t *testing.T) {
	f := newTimeoutFixture(t, "loss=1")
	f.reconcileAfter(10 * time.Second)
	resumedAt, isRunnable := now.Add(time.Hour), false
	f.reconciler.RunnableSince = func(context.Context, metav1.Object) (time.Time, bool) { return resumedAt, isRunnable }
	f.reconcileAfter(time.Hour - 10*time.Second)
	f.expectElapsed(10 * time.Second)
	isRunnable = true
	f.expectCalls(20*time.Second, "status")
	f.expectElapsed(30 * time.Second)
}

func TestAProgramThatHasFinishedDoesNotTimeOut(t *testing.T) {
	f := newTimeoutFixture(t, "loss=1")
	f.execution.Attempts[0].HasEnded, f.execution.RunIntervals[0].End = true, now.Add(100*time.Second)
	f.expectCalls(time.Hour, "status")
}

func TestATimeoutWithoutTheObjectiveFailsUntilTheObjectiveIsCorrected(t *testing.T) {
	f := newTimeoutFixture(t, "error=1")
	f.expectCalls(100*time.Second, "status stop")
	f.execution = Execution{Attempts: newAttempts(t, "error=1:interrupted")}
	f.reconcileAfter(0)
	const expected = `it reached its timeout of 1m40s before it reported "loss"`
	if !f.trial.HasTimedOut() || f.trial.State() != v1beta1.ConditionFailed || f.trial.Status.LastFailure.Message != expected {
		t.Fatalf("the status is %+v; expected the failure %q", f.trial.Status, expected)
	}
	f.trial.Spec.Reread, f.trial.Spec.Objective.ObjectiveMetricName = 1, "error"
	if err := f.reconciler.client.Update(t.Context(), f.trial); err != nil {
		t.Fatal(err)
	}
	f.logs = []store.Log{parseLog(t, f.trial, "error=1")}
	f.reconcileAfter(0)
	if !f.trial.HasTimedOut() || f.trial.Scores() == nil || f.trial.Status.LastFailure != nil {
		t.Errorf("after the correction, the status is %+v", f.trial.Status)
	}
}
