package trial

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/metrics/observation"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// earlyStoppingDelay is how soon new metrics are evaluated under early stopping.
const earlyStoppingDelay = 50 * time.Millisecond

// observedState is the input of planAction and computeStatus.
type observedState struct {
	trial     *v1beta1.Trial
	now       time.Time
	execution Execution
	// current holds the attempts that have IsCurrent, and ranked those of them whose metrics are the Trial's.
	current, ranked []Attempt
	earlyStopping   earlyStoppingResult
	timeout         timeoutResult
	// code is nil unless it has been read from disk.
	code *v1beta1.CodeVersion
}

// isLost reports whether the status records the workload as disrupted, so that it only awaits its deletion.
func (o observedState) isLost() bool {
	return o.execution.Phase != PhaseNotStarted && slices.Contains(o.trial.Status.LostJobs, o.execution.ID)
}

func (o observedState) hasAttempt(predicate func(Attempt) bool) bool {
	return slices.ContainsFunc(o.current, predicate)
}

// observe writes nothing. With a BlockedError or an InvalidSpecError, it returns the state of a Trial that has no workload.
func (r *reconciler) observe(ctx context.Context, trial *v1beta1.Trial, state *trialState) (observedState, error) {
	observed := observedState{trial: trial, now: r.Clock.Now()}
	if state.metricsOptions == nil || state.validatedGeneration != trial.Generation {
		if problems := trial.Validate(); len(problems) > 0 {
			return observed, reconcileerror.InvalidSpecError{Message: problems.String()}
		}
		state.validatedGeneration = trial.Generation
	}
	if state.metricsOptions == nil || state.reread != trial.Spec.Reread {
		if err := r.resetMetrics(ctx, trial, state); err != nil {
			return observed, err
		}
	}
	execution, err := r.Executor.Observe(ctx, trial, state.metricsOptions)
	if err != nil {
		return observed, err
	}
	observed.execution = execution
	if execution.Phase == PhaseUnknown || observed.isLost() {
		return observed, nil
	}
	observed.current = slices.DeleteFunc(slices.Clone(execution.Attempts), func(a Attempt) bool { return !a.IsCurrent })
	observed.ranked = selectRankedAttempts(observed.current)
	if err := r.refreshCodeVersion(ctx, observed, &state.code); err != nil {
		return observed, err
	}
	observed.code = state.code.version
	observed.earlyStopping = evaluateEarlyStopping(observed, state.stopper, &r.milestones)
	observed.timeout = r.observeTimeout(ctx, observed)
	return observed, nil
}

// resetMetrics gives state new MetricsOptions, since nothing that was read under an earlier objective counts.
func (r *reconciler) resetMetrics(ctx context.Context, trial *v1beta1.Trial, state *trialState) error {
	format, err := observation.NewFormat(trial)
	if err != nil {
		return err
	}
	options, notifyDelay := &MetricsOptions{Format: format}, initialStatusDelay
	if trial.Status.StartTime != nil {
		stored, err := r.store.GetCurves(ctx, trial)
		if err != nil {
			return err
		}
		if len(stored.Sources) > 0 || len(stored.Histories) > 0 {
			state.storedStepCount = unknownStepCount
		}
		if trial.Spec.Reread == trial.Status.Reread {
			options.Checkpoints, options.Histories = stored.Sources, stored.Histories
		}
	}
	if rule := trial.Spec.EarlyStopping; rule != nil {
		notifyDelay = earlyStoppingDelay
		state.stopper, err = rule.NewStopper(trial.Spec.Objective)
		if err != nil {
			return err
		}
	}
	request := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(trial)}
	options.Notify = func(isComplete bool) {
		if isComplete {
			r.queue.Add(request)
		} else {
			r.queue.AddAfter(request, notifyDelay)
		}
	}
	state.metricsOptions, state.reread = options, trial.Spec.Reread
	return nil
}

// selectRankedAttempts returns the attempts that were not aborted or, if all were, the last one that has any output.
func selectRankedAttempts(current []Attempt) []Attempt {
	ranked := slices.DeleteFunc(slices.Clone(current), func(a Attempt) bool { return a.IsAborted })
	if len(ranked) > 0 || len(current) == 0 {
		return ranked
	}
	for i, attempt := range slices.Backward(current) {
		if len(attempt.Metrics.LastLines) > 0 || observation.HasObjective(attempt.Metrics) {
			return current[i : i+1]
		}
	}
	return current[len(current)-1:]
}

// codeTracker holds the version of the code that was last read from disk, and the Trial's state at the last reconcile.
type codeTracker struct {
	version                *v1beta1.CodeVersion
	isObserved, wasBlocked bool
	attemptCount           int
}

// refreshCodeVersion reads the version again for a trial that may start long after its creation: one that
// has been interrupted, has been blocked, or is retried.
func (r *reconciler) refreshCodeVersion(ctx context.Context, observed observedState, code *codeTracker) error {
	trial, owner := observed.trial, trialtemplate.GetExperimentRef(observed.trial)
	if trial.Spec.Code == nil || trial.Spec.Code.HasArchive() || owner == nil || r.ReadCodeVersion == nil {
		return nil
	}
	attemptCount := len(observed.execution.Attempts)
	hasEnded := len(observed.current) > 0 && !observed.hasAttempt(func(a Attempt) bool { return !a.HasEnded })
	isFirstObservation := !code.isObserved && !hasEnded
	hasNewAttempt := attemptCount > code.attemptCount && code.attemptCount > 0
	if isFirstObservation || code.wasBlocked || hasNewAttempt {
		e := &v1beta1.Experiment{}
		key := client.ObjectKey{Namespace: trial.Namespace, Name: owner.Name}
		if err := r.client.Get(ctx, key, e, client.UnsafeDisableDeepCopy); err != nil || e.Spec.Code == nil {
			return client.IgnoreNotFound(err)
		}
		if version, err := r.ReadCodeVersion(e.Spec.Code); err == nil {
			code.version = &version
		}
	}
	code.isObserved, code.attemptCount = true, attemptCount
	code.wasBlocked = observed.execution.Phase == PhaseQueued || observed.hasAttempt(func(a Attempt) bool { return a.PendingMessage != "" })
	return nil
}
