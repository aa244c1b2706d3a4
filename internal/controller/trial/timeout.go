package trial

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
)

const (
	// The run time is stored this many times within the timeout, between the two intervals. A pause or a kill of
	// a local cluster forfeits the time that has not been stored.
	runTimeStoreCount                                = 20
	minRunTimeStoreInterval, maxRunTimeStoreInterval = time.Second, time.Minute
	// minTimeoutCheckInterval keeps a paused trial that has almost no time left from being reconciled continuously.
	minTimeoutCheckInterval = 100 * time.Millisecond
	// failureReasonDeadline is Kubernetes' reason for a pod that has exceeded its own deadline.
	failureReasonDeadline = "DeadlineExceeded"
)

// timeoutResult is the state of a Trial's timeout.
type timeoutResult struct {
	// runTime is the value to store, or nil if the stored one is recent enough.
	runTime      *v1beta1.RunTime
	isExpired    bool
	requeueAfter time.Duration
}

func getTimeout(trial *v1beta1.Trial) time.Duration {
	return time.Duration(min(*trial.Spec.MaxDurationSeconds, 1<<32)) * time.Second
}

// observeTimeout asks for the pauses only if they can affect what is stored, since that takes a request.
func (r *reconciler) observeTimeout(ctx context.Context, observed observedState) timeoutResult {
	result := evaluateTimeout(observed, time.Time{})
	if result.runTime == nil || r.RunnableSince == nil {
		return result
	}
	runnableSince, isRunnable := r.RunnableSince(ctx, observed.trial)
	if !isRunnable {
		runnableSince = observed.now
	}
	return evaluateTimeout(observed, runnableSince)
}

// evaluateTimeout adds the time for which the program has run since the stored time, or since runnableSince if that is later.
func evaluateTimeout(observed observedState, runnableSince time.Time) (result timeoutResult) {
	trial, intervals := observed.trial, observed.execution.RunIntervals
	if trial.Spec.MaxDurationSeconds == nil || trial.Spec.Kill || trial.Status.StopReason != "" {
		return result
	}
	stored, timeout := *cmp.Or(trial.Status.RunTime, &v1beta1.RunTime{}), getTimeout(trial)
	unstored := measureIntervals(intervals, getLaterTime(stored.CountedUntil.Time, runnableSince), observed.now)
	remaining := timeout - stored.Elapsed.Duration - unstored
	isRunning := slices.ContainsFunc(intervals, func(i RunInterval) bool { return i.End.IsZero() })
	storeInterval := min(max(timeout/runTimeStoreCount, minRunTimeStoreInterval), maxRunTimeStoreInterval)
	if isDue := unstored >= storeInterval || !isRunning || remaining <= 0; isDue && unstored > 0 {
		result.runTime = &v1beta1.RunTime{
			Elapsed:      metav1.Duration{Duration: stored.Elapsed.Duration + unstored},
			CountedUntil: metav1.NewMicroTime(observed.now.Add(time.Microsecond - 1).Truncate(time.Microsecond)),
		}
		unstored = 0
	}
	// A program that has finished by itself keeps its result, even if its job takes a while to end.
	hasFinished := !isRunning && observed.hasAttempt(func(a Attempt) bool { return a.HasEnded && !a.IsAborted })
	result.isExpired = remaining <= 0 && !hasFinished
	if isRunning && remaining > 0 {
		result.requeueAfter = max(min(remaining, storeInterval-unstored), minTimeoutCheckInterval)
	}
	return result
}

// measureIntervals returns for how long between from and to at least one of intervals lasts.
func measureIntervals(intervals []RunInterval, from, to time.Time) (total time.Duration) {
	byStart := slices.SortedFunc(slices.Values(intervals), func(a, b RunInterval) int { return a.Start.Compare(b.Start) })
	for _, interval := range byStart {
		start, end := getLaterTime(interval.Start, from), interval.End
		if end.IsZero() || end.After(to) {
			end = to
		}
		if end.After(start) {
			total, from = total+end.Sub(start), end
		}
	}
	return total
}

func getLaterTime(a, b time.Time) time.Time {
	return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare)
}

func formatTimeoutReason(trial *v1beta1.Trial) string {
	return fmt.Sprintf("it reached its timeout of %v", getTimeout(trial))
}

// classifyTimeout returns the state and the message of a Trial that has timed out with status, and sets its LastFailure.
// A trial that has reported its objective is an observation at a lower fidelity, as one that early stopping has pruned.
func classifyTimeout(
	objective *v1beta1.ObjectiveSpec, status *v1beta1.TrialStatus, summaries []parse.Summary,
) (state v1beta1.ConditionType, message string) {
	missing := observation.GetMissingObjective(objective, status.Observation)
	if missing == "" {
		if status.LastFailure != nil && status.LastFailure.Pod == "" { // That was the timeout, under an earlier objective.
			status.LastFailure = nil
		}
		return v1beta1.ConditionEarlyStopped, earlyStoppedMessage + status.StopReason
	}
	cause := fmt.Sprintf("%s before it reported %q", status.StopReason, missing)
	status.LastFailure = &v1beta1.Failure{Reason: failureReasonDeadline, Message: cause}
	if len(summaries) > 0 {
		status.LastFailure.LastLines = summaries[0].LastLines
	}
	return v1beta1.ConditionFailed, "Trial has failed: " + cause
}
