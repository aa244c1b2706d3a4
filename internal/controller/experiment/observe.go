package experiment

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/reconcileerror"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

// observedState is the input of planExperiment.
type observedState struct {
	experiment *v1beta1.Experiment
	trials     []*cachedTrial
	inherited  []inheritedResult
	// changedCode is the version on disk, if a trial is about to run it and the latest trial did not.
	changedCode *v1beta1.CodeVersion
	// isPaused is true if the Experiment's pods may not run now. Otherwise they have been allowed to since runnableSince.
	isPaused      bool
	runnableSince time.Time
	// removedIndexes holds those of status.outputs.pendingIndexes whose directories are gone.
	removedIndexes indexset.Set
	// pruneJob is the Job that removes pruned directories on a cluster, if any are pending and it exists.
	pruneJob *batchv1.Job
}

// observe writes nothing. Its result is also valid with a BlockedError or an InvalidSpecError.
func (r *reconciler) observe(ctx context.Context, e *v1beta1.Experiment, state *experimentState) (observedState, error) {
	observed := observedState{experiment: e, changedCode: state.changedCode}
	state.changedCode = nil
	if e.Spec.Objective == nil || e.Spec.DecodeError != "" {
		return observed, reconcileerror.InvalidSpecError{Message: trialtemplate.Check(e).String()}
	}
	var err error
	observed.trials, err = r.listVerifiedTrials(ctx, e, state)
	if err != nil {
		return observed, err
	}
	state.highestIndex = max(state.highestIndex, e.Status.Trials)
	if count := len(observed.trials); count > 0 {
		state.highestIndex = max(state.highestIndex, observed.trials[count-1].Spec.Index)
	}
	if err := r.observeRemovals(ctx, &observed); err != nil {
		return observed, err
	}
	if r.RunnableSince != nil && e.Spec.MaxDurationSeconds != nil {
		since, isRunnable := r.RunnableSince(ctx, e)
		observed.runnableSince, observed.isPaused = since, !isRunnable
	}
	if !state.isWarmStartLoaded {
		state.inherited, err = r.loadWarmStart(ctx, e, len(observed.trials) > 0)
		state.isWarmStartLoaded = err == nil
	}
	observed.inherited = state.inherited
	return observed, err
}

// listVerifiedTrials returns e's cached Trials. It asks the API server for any that the watch has not shown within expectationTimeout
// of its creation: a watch that missed both its creation and its deletion would leave it active indefinitely.
func (r *reconciler) listVerifiedTrials(ctx context.Context, e *v1beta1.Experiment, state *experimentState) ([]*cachedTrial, error) {
	trials := r.trials.list(e)
	verified, hasExpectations := trials[:0], false
	for _, trial := range trials {
		if !trial.isExpected {
			verified = append(verified, trial)
			continue
		}
		hasExpired := state.creations.Add(trial.UID, r.Clock.Now())
		if hasExpired {
			stored := &v1beta1.Trial{}
			if err := r.apiReader.Get(ctx, client.ObjectKeyFromObject(trial), stored); client.IgnoreNotFound(err) != nil {
				state.creations.Remove(trial.UID)
				return nil, err
			}
			if stored.UID != trial.UID {
				r.trials.remove(trial.Trial)
				continue
			}
		}
		verified, hasExpectations = append(verified, trial), true
	}
	if hasExpectations {
		r.queue.AddAfter(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e)}, expectationTimeout)
	} else {
		state.creations.Clear()
	}
	return verified, nil
}

// getCodeVersion returns the version of the code that a new trial would run, or nil if the Experiment records none.
// Code that cannot be read is assumed to have plannedDigest still.
func (r *reconciler) getCodeVersion(observed observedState, plannedDigest string) (version *v1beta1.CodeVersion, hasChanged bool) {
	code := observed.experiment.Spec.Code
	if code == nil || observed.changedCode != nil {
		return observed.changedCode, false
	}
	if code.HasArchive() { // A trial of the previous archive may have been created after the submitter listed the trials.
		return &code.CodeVersion, code.Digest != plannedDigest
	}
	if r.ReadCodeVersion != nil {
		if onDisk, err := r.ReadCodeVersion(code); err == nil {
			return &onDisk, onDisk.Digest != plannedDigest
		}
	}
	if plannedDigest == code.Digest {
		return &code.CodeVersion, false
	}
	return &v1beta1.CodeVersion{Digest: plannedDigest}, false
}
