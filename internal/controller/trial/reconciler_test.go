package trial

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

var now = time.Unix(1e9, 0)

// fakeExecutor returns a fixed execution, and records its calls in the same list as the writes to the API server.
type fakeExecutor struct {
	Executor
	execution            Execution
	observeErr, startErr error
	logs                 []store.Log
	calls                []string
}

func (x *fakeExecutor) recordCall(name string, err error) error {
	x.calls = append(x.calls, name)
	return err
}

func (x *fakeExecutor) Observe(context.Context, *v1beta1.Trial, *MetricsOptions) (Execution, error) {
	return x.execution, x.observeErr
}

func (x *fakeExecutor) Stop(context.Context, *v1beta1.Trial) (time.Duration, error) {
	return 0, x.recordCall("stop", nil)
}
func (x *fakeExecutor) ReadLogs(context.Context, *v1beta1.Trial) ([]store.Log, error) {
	return x.logs, nil
}
func (x *fakeExecutor) Start(context.Context, *v1beta1.Trial) error {
	return x.recordCall("start", x.startErr)
}
func (x *fakeExecutor) Sync(context.Context, *v1beta1.Trial) error { return x.recordCall("sync", nil) }
func (x *fakeExecutor) Delete(context.Context, *v1beta1.Trial) error {
	return x.recordCall("delete", nil)
}
func (x *fakeExecutor) Cleanup(context.Context, *v1beta1.Trial) error {
	return x.recordCall("cleanup", nil)
}

// fakeQueue records the delay of the latest AddAfter.
type fakeQueue struct {
	workQueue
	delay time.Duration
}

func (q *fakeQueue) AddAfter(_ reconcile.Request, delay time.Duration) { q.delay = delay }

type fixture struct {
	*testing.T
	fakeExecutor
	reconciler *reconciler
	clock      *clocktesting.FakePassiveClock
	queue      fakeQueue
	trial      *v1beta1.Trial
	result     reconcile.Result
}

func newTrial(name string) *v1beta1.Trial {
	owner := metav1.NewControllerRef(&v1beta1.Experiment{Name: "e", UID: "e"}, v1beta1.ExperimentKind)
	return &v1beta1.Trial{Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{*owner}, Spec: v1beta1.TrialSpec{
		Objective:            &v1beta1.ObjectiveSpec{Type: v1beta1.ObjectiveTypeMinimize, ObjectiveMetricName: "loss"},
		RunSpec:              &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.org/v1", "kind": "Task"}},
		PrimaryContainerName: "main", SuccessCondition: "a", FailureCondition: "b",
	}}
}

// newFixture stores trial and others. Unless isNew is true, the reconciler has known trial for longer than initialStatusDelay.
func newFixture(t *testing.T, trial *v1beta1.Trial, isNew bool, others ...client.Object) *fixture {
	f, scheme := &fixture{T: t, trial: trial, clock: clocktesting.NewFakePassiveClock(now)}, runtime.NewScheme()
	if err := errors.Join(v1beta1.AddToScheme(scheme), regatta.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	api := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).WithObjects(append(others, trial)...).
		WithStatusSubresource(trial).WithInterceptorFuncs(interceptor.Funcs{
		Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
			return f.recordCall("curves", nil)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption) error {
			return f.recordCall("status", c.Status().Update(ctx, object))
		},
	}).Build()
	f.reconciler = &reconciler{
		Executor: &f.fakeExecutor, Clock: f.clock, client: api, apiReader: api, store: store.Store{Writer: api, APIReader: api},
		events: &events.FakeRecorder{}, queue: &f.queue,
	}
	if !isNew {
		f.reconciler.states.GetOrCreate(trial, func() *trialState { return &trialState{} })
	}
	return f
}

// reconcileAfter advances the clock, and returns the calls and the writes of one reconcile.
func (f *fixture) reconcileAfter(delay time.Duration) string {
	f.Helper()
	f.clock.SetTime(f.clock.Now().Add(delay))
	f.calls = nil
	key := client.ObjectKeyFromObject(f.trial)
	result, err := f.reconciler.Reconcile(f.Context(), reconcile.Request{NamespacedName: key})
	f.result, f.trial = result, &v1beta1.Trial{}
	if err := errors.Join(err, f.reconciler.client.Get(f.Context(), key, f.trial)); err != nil {
		f.Fatal(err)
	}
	return strings.Join(f.calls, " ")
}

func (f *fixture) expectCalls(delay time.Duration, expected string) {
	f.Helper()
	if actual := f.reconcileAfter(delay); actual != expected {
		f.Errorf("at %v, the calls are %q; expected %q", f.clock.Since(now), actual, expected)
	}
}

// parseLog returns the log of an output whose lines are separated by spaces.
func parseLog(t *testing.T, trial *v1beta1.Trial, output string) store.Log {
	t.Helper()
	format, err := observation.NewFormat(trial)
	if err != nil {
		t.Fatal(err)
	}
	var stream strings.Builder
	for line := range strings.FieldsSeq(output) {
		stream.WriteString("2027-01-01T00:00:00Z " + line + "\n")
	}
	log := parse.NewLog(format)
	if err := log.Read(strings.NewReader(stream.String()), true, func() {}); err != nil {
		t.Fatal(err)
	}
	return store.Log{Log: log}
}

// newAttempts takes, for each attempt, its output, a colon and its state. Commas separate the attempts.
func newAttempts(t *testing.T, descriptions string) (attempts []Attempt) {
	t.Helper()
	for description := range strings.FieldsFuncSeq(descriptions, func(r rune) bool { return r == ',' }) {
		output, state, _ := strings.Cut(description, ":")
		log := parseLog(t, newTrial("t"), output)
		attempt := Attempt{
			ID: types.UID(fmt.Sprint(len(attempts))), Metrics: log.GetSummary(), Log: log, IsCurrent: state != "replaced", IsRead: state != "unread",
			IsActive: state == "active", IsInterrupted: state == "interrupted", IsAborted: state == "interrupted" || state == "failed",
		}
		if state == "failed" {
			attempt.FailureCount, attempt.LastFailure = 1, &v1beta1.Failure{ExitCode: 1}
		}
		attempts = append(attempts, attempt)
	}
	return attempts
}

func TestStateMachine(t *testing.T) {
	blocked, invalid := reconcileerror.BlockedError{Message: "quota"}, reconcileerror.InvalidSpecError{Message: "bad"}
	for name, c := range map[string]struct {
		phase                 Phase
		attempts              string
		observeErr, startErr  error
		isKilled, isDisrupted bool
		lostJobs              []string
		// expected is the state, the loss, the number of failed attempts, and the calls in order.
		expected string
	}{
		"a new trial starts":             {expected: "Running unavailable 0 [start status]"},
		"a denied start is blocked":      {startErr: blocked, expected: "Created unavailable 0 [start status]"},
		"an invalid workload fails":      {startErr: invalid, expected: "Failed unavailable 0 [start status]"},
		"a blocked trial does not start": {observeErr: blocked, expected: "Created unavailable 0 [status]"},
		"nor does an invalid one":        {observeErr: invalid, expected: "Failed unavailable 0 [status]"},
		"a blocked trial can be killed":  {observeErr: blocked, isKilled: true, expected: "Killed unavailable 0 [status stop]"},
		"a queued trial is pending":      {phase: PhaseQueued, expected: "Created unavailable 0 [status]"},
		"so is a preempted one":          {phase: PhaseQueued, attempts: "loss=1:interrupted", expected: "Created 1 0 [status]"},
		"an unknown phase only syncs":    {phase: PhaseUnknown, isKilled: true, expected: "Created unavailable 0 [status sync]"},
		"success":                        {phase: PhaseSucceeded, attempts: "loss=1:", expected: "Succeeded 1 0 [status]"},
		"curves precede the status":      {phase: PhaseSucceeded, attempts: "loss=2 loss=1:", expected: "Succeeded 1 0 [curves status]"},
		"success waits for the log":      {phase: PhaseSucceeded, attempts: "loss=1:unread", expected: "Running 1 0 [status]"},
		"success needs the objective":    {phase: PhaseSucceeded, attempts: "other=1:", expected: "MetricsUnavailable unavailable 0 [status]"},
		"a failed attempt is not ranked": {phase: PhaseSucceeded, attempts: "loss=0:failed,loss=1:", expected: "Succeeded 1 1 [status]"},
		"nor is a replaced one":          {phase: PhaseRunning, attempts: "loss=0:replaced,loss=1:active", expected: "Running 1 0 [status]"},
		"failure keeps the last output":  {phase: PhaseFailed, attempts: "loss=1:failed,:failed", expected: "Failed 1 2 [status]"},
		"a disruption is recorded first": {
			phase: PhaseFailed, attempts: "loss=1:interrupted", isDisrupted: true, expected: "Created 1 0 [status delete]"},
		"a recorded disruption is deleted": {
			phase: PhaseFailed, isDisrupted: true, lostJobs: []string{"id"}, expected: "Created unavailable 0 [status delete]"},
		"retries are limited": {
			phase: PhaseFailed, attempts: "loss=1:interrupted", isDisrupted: true, lostJobs: make([]string, wellknown.MaxLostJobs),
			expected: "Failed 1 0 [status]"},
		"a kill waits for the attempt": {phase: PhaseRunning, attempts: "loss=1:active", isKilled: true, expected: "Created 1 0 [status stop]"},
		"a kill is no success": {
			phase: PhaseSucceeded, attempts: "loss=1:interrupted", isKilled: true, expected: "Killed 1 0 [status stop]"},
		"a late kill has no effect": {phase: PhaseSucceeded, attempts: "loss=1:", isKilled: true, expected: "Succeeded 1 0 [status]"},
	} {
		trial := newTrial("t")
		trial.Spec.Kill, trial.Status.LostJobs = c.isKilled, c.lostJobs
		f := newFixture(t, trial, false)
		f.observeErr, f.startErr = c.observeErr, c.startErr
		f.execution = Execution{
			ID: "id", Phase: c.phase, Attempts: newAttempts(t, c.attempts), IsDisrupted: c.isDisrupted, NeedsSync: c.phase == PhaseUnknown,
		}
		calls := f.reconcileAfter(0)
		status := f.trial.Status
		actual := fmt.Sprintf("%s %s %d [%s]",
			f.trial.State(), trial.Spec.Objective.Value(status.Observation, "loss"), status.FailedAttempts, calls)
		if actual != c.expected {
			t.Errorf("%s: the result is %q; expected %q", name, actual, c.expected)
		}
	}
}

func TestTheRunningConditionHasTheReasonForWaiting(t *testing.T) {
	f := newFixture(t, newTrial("t"), false)
	expectCondition := func(expected string) {
		t.Helper()
		f.reconcileAfter(0)
		running := condition.Find(f.trial.Status.Conditions, v1beta1.ConditionRunning)
		if actual := fmt.Sprint(running.Status, " ", running.Reason, " ", running.Message); actual != expected {
			t.Errorf("the condition is %q; expected %q", actual, expected)
		}
	}
	f.startErr = reconcileerror.BlockedError{Message: "denied"}
	expectCondition("False TrialWaiting denied")
	if f.result.RequeueAfter != reconcileerror.BlockedRetryInterval {
		t.Errorf("a blocked start is retried after %v", f.result.RequeueAfter)
	}
	f.execution = Execution{Phase: PhaseRunning, Attempts: []Attempt{{IsCurrent: true, PendingReason: "NoSession", PendingMessage: "m"}}}
	expectCondition("True NoSession m")
	f.execution.Attempts[0].PendingReason = ""
	expectCondition("True TrialWaiting m")
	f.execution.Attempts[0].PendingMessage = ""
	expectCondition("True TrialRunning Trial is running")
}

func TestAShortTrialHasOneStatusWrite(t *testing.T) {
	f := newFixture(t, newTrial("t"), true)
	f.expectCalls(0, "start")
	if f.queue.delay != initialStatusDelay {
		t.Errorf("the throttled write is retried after %v", f.queue.delay)
	}
	f.execution = Execution{Phase: PhaseSucceeded, Attempts: newAttempts(t, "loss=1:")}
	f.expectCalls(time.Millisecond, "status")
	f.expectCalls(0, "cleanup")
}

func TestTheMetricsOfARunningTrialAreThrottled(t *testing.T) {
	f := newFixture(t, newTrial("t"), false)
	f.expectCalls(0, "start status")
	f.execution = Execution{Phase: PhaseRunning, Attempts: newAttempts(t, "loss=3 loss=2:active")}
	f.expectCalls(time.Second, "curves")
	f.expectCalls(ExitStatusDelay, "status")
	f.execution.Attempts = newAttempts(t, "loss=3 loss=2 loss=1:active")
	f.expectCalls(time.Millisecond, "")
	f.expectCalls(time.Second, "status")
	f.expectCalls(3*time.Second, "curves")
	f.expectCalls(time.Hour, "")
}

func TestEarlyStoppingRecordsItsReasonAndThenStops(t *testing.T) {
	trial := newTrial("t")
	trial.Spec.EarlyStopping = &v1beta1.EarlyStoppingSpec{AlgorithmName: "asha"}
	f := newFixture(t, trial, true)
	for _, name := range []string{"a", "b", "c"} {
		f.reconciler.milestones.update(nil, newPeer(name, "0.5"))
	}
	f.execution = Execution{Phase: PhaseRunning, Attempts: newAttempts(t, "loss=2:active")}
	f.expectCalls(0, "status stop")
	if expected := "asha pruned the trial at step 1: best loss 2, threshold 0.5"; f.trial.Status.StopReason != expected || f.trial.Finished() {
		t.Errorf("the status is %+v; expected the stop reason %q", f.trial.Status, expected)
	}
	f.execution = Execution{Attempts: newAttempts(t, "loss=2:interrupted")}
	f.expectCalls(0, "status stop")
	if f.trial.State() != v1beta1.ConditionEarlyStopped || len(f.trial.Status.Milestones) != 1 {
		t.Errorf("the status is %+v", f.trial.Status)
	}
}

func TestTheCodeVersionIsReadAgainAfterABlockedStart(t *testing.T) {
	trial, digest := newTrial("t"), "a"
	trial.Spec.Code = &v1beta1.CodeVersion{Digest: digest}
	f := newFixture(t, trial, false, &v1beta1.Experiment{Name: "e", Spec: v1beta1.ExperimentSpec{Code: &v1beta1.CodeSpec{}}})
	f.reconciler.ReadCodeVersion = func(*v1beta1.CodeSpec) (v1beta1.CodeVersion, error) { return v1beta1.CodeVersion{Digest: digest}, nil }
	f.startErr = reconcileerror.BlockedError{Message: "quota"}
	f.reconcileAfter(0)
	f.startErr, digest = nil, "b"
	f.reconcileAfter(time.Second)
	f.execution.Phase, digest = PhaseRunning, "c"
	f.reconcileAfter(time.Minute)
	if actual := f.trial.GetCode().Digest; actual != "b" {
		t.Errorf("the digest is %q; expected b, which was on disk when the workload started", actual)
	}
}
