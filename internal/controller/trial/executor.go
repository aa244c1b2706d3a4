package trial

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// Executor runs the workloads of Trials and reports facts about them. The controller makes every decision: when to start, stop
// or retry a workload, and the Trial's conditions. Package executortest tests this contract.
//
// Calls for one Trial never overlap, and must not modify it. Sync, Stop and Delete act on the result of the latest Observe.
// Observe and Start may return a reconcileerror.BlockedError or InvalidSpecError.
type Executor interface {
	// RegisterWatches is called once. The executor calls watch, then or later, with each source that enqueues Trials.
	RegisterWatches(watch func(source.Source) error) error

	// Observe returns the state of trial's workload, and writes nothing. It reads all metrics again if options is a new pointer.
	Observe(ctx context.Context, trial *v1beta1.Trial, options *MetricsOptions) (Execution, error)
	// Start creates the workload, unless it exists.
	Start(ctx context.Context, trial *v1beta1.Trial) error
	// Sync makes the writes that Execution.NeedsSync announced.
	Sync(ctx context.Context, trial *v1beta1.Trial) error
	// Stop ends the workload gracefully and keeps its metrics readable. It is called until no attempt is active.
	Stop(ctx context.Context, trial *v1beta1.Trial) (requeueAfter time.Duration, err error)
	// Delete removes the workload, so that Start can create one with another ID.
	Delete(ctx context.Context, trial *v1beta1.Trial) error

	// Cleanup releases the workload of a finished Trial, and keeps it if spec.retainRun is set. It needs no earlier Observe.
	Cleanup(ctx context.Context, trial *v1beta1.Trial) error
	// ReadLogs parses the output of a finished Trial under its current spec. It returns nothing unless all of it is available.
	ReadLogs(ctx context.Context, trial *v1beta1.Trial) ([]store.Log, error)
	// Forget releases the memory and the goroutines of a deleted Trial.
	Forget(key types.NamespacedName)
}

// MetricsOptions specifies how an Executor reads one Trial's metrics.
type MetricsOptions struct {
	Format *parse.Format
	// Checkpoints are the stored curves, from which reading can resume after a restart of the operator.
	Checkpoints []regatta.Source
	// Histories are the stored form of Execution.Histories.
	Histories []regatta.History
	// Notify enqueues the Trial. Any goroutine may call it when there are new metrics, or when a log is complete.
	Notify func(isComplete bool)
}

// Phase is the state of a workload.
type Phase int

const (
	// PhaseNotStarted means that there is no workload.
	PhaseNotStarted Phase = iota
	// PhaseUnknown means that the workload exists, but cannot be observed until Sync has been called.
	PhaseUnknown
	// PhaseQueued means that the workload waits for admission, for the first time or after a preemption.
	PhaseQueued
	// PhaseRunning includes a workload whose attempts have yet to start.
	PhaseRunning
	// PhaseSucceeded is terminal.
	PhaseSucceeded
	// PhaseFailed is terminal.
	PhaseFailed
)

// HasEnded reports whether the phase is terminal.
func (p Phase) HasEnded() bool { return p == PhaseSucceeded || p == PhaseFailed }

// Execution is the observed state of a Trial's workload.
type Execution struct {
	// ID differs for each workload that Start creates. It is empty in PhaseNotStarted.
	ID    string
	Phase Phase
	// Reason and Message explain a terminal phase, and Message also PhaseQueued.
	Reason, Message string
	// IsDisrupted is true if the terminal phase is only the result of evictions or deletions.
	IsDisrupted bool
	// Failure, if set, is the cause of PhaseFailed for a workload in which no attempt has failed.
	Failure *v1beta1.Failure
	// Attempts is ordered oldest first, and includes those of the Trial's earlier workloads.
	Attempts []Attempt
	// Histories must be stored for the curves to continue after a restart of the operator. It is empty unless an attempt
	// has been interrupted or repeated. A change of HistoryVersion means that they hold something that is in no log any more.
	Histories      []store.History
	HistoryVersion string
	// RunIntervals holds the times at which the program has run. It is set only if the Trial has a timeout.
	RunIntervals []RunInterval

	NeedsSync bool
	// RequeueAfter, if above zero, is when the state may have changed without an event.
	RequeueAfter time.Duration
}

// RunInterval is the time of one run of a program. End is zero while it runs.
type RunInterval struct{ Start, End time.Time }

// Continuation relates an attempt's metrics to the earlier runs of its program. It is zero for the first run.
type Continuation struct {
	// RunCount counts the runs, including the attempt's own.
	RunCount int
	// InheritedSteps is the number of the objective's values that the earlier runs reported.
	InheritedSteps int64
	// IsTentative is true while it is not known which of those count.
	IsTentative bool
}

// Attempt is one process that reports a Trial's metrics, with its restarts. A distributed workload has several at once.
type Attempt struct {
	ID   types.UID
	Name string
	// IsCurrent is true if the attempt belongs to the latest workload, and no other has replaced it under its name.
	IsCurrent bool
	// HasEnded is true once the program has exited for good. IsActive is true until the attempt has released its resources.
	HasEnded, IsActive bool
	// IsInterrupted is true if something other than its own program ended the attempt, or is ending it.
	IsInterrupted bool
	// IsAborted is true if an interruption or a failure has made its metrics unrepresentative.
	IsAborted bool
	// PendingMessage is set if the attempt cannot start. PendingReason may be empty even then.
	PendingReason, PendingMessage string
	// FailureCount counts the failures of the attempt's own program, of which LastFailure is the latest.
	FailureCount int32
	LastFailure  *v1beta1.Failure

	// EarlierPods names the attempts that this one has replaced, oldest first.
	EarlierPods []string
	Continuation

	// Metrics includes the values of the earlier runs that the attempt has resumed from.
	Metrics parse.Summary
	// Log holds the curves that Metrics summarises, if there are any. The receiver has stored them if IsPushed is true.
	Log      store.Log
	IsPushed bool
	// IsRead is true if Metrics covers every run of the program that has ended.
	IsRead bool
}

// CountFailures returns the number of failures whose output has been read, and the latest of them.
func (e Execution) CountFailures() (count int32, latest *v1beta1.Failure) {
	for _, attempt := range e.Attempts {
		if attempt.FailureCount > 0 && attempt.IsRead {
			count, latest = count+attempt.FailureCount, attempt.LastFailure
		}
	}
	return count, latest
}
