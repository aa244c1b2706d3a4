package experiment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/text/indexset"
)

const (
	// pruneJobPollInterval is needed because the manager's cache holds only the Jobs of trials.
	pruneJobPollInterval = 2 * time.Second
	// pruneJobTTLSeconds is how long a failed Job stays for inspection before another is created.
	pruneJobTTLSeconds int32 = 600
	// maxPruneBatchSize bounds the arguments of one Job.
	maxPruneBatchSize = 500
)

func getPruneJobKey(e *v1beta1.Experiment) client.ObjectKey {
	return client.ObjectKey{Namespace: e.Namespace, Name: e.Name + "-prune-outputs"}
}

// getPendingTrials returns the trials whose directories e's stored status prunes, and does not yet record as removed.
func getPendingTrials(e *v1beta1.Experiment, trials []*cachedTrial) (pending []*cachedTrial) {
	indexes := indexset.ParseOrEmpty(e.Status.Outputs.PendingIndexes)
	if len(indexes) == 0 {
		return nil
	}
	for _, trial := range trials {
		if indexes.Has(int(trial.Spec.Index)) && !trial.isActive && trial.Spec.Output != nil {
			pending = append(pending, trial)
		}
	}
	return pending
}

// observeRemovals sets observed.removedIndexes and observed.pruneJob.
func (r *reconciler) observeRemovals(ctx context.Context, observed *observedState) error {
	e := observed.experiment
	pending := getPendingTrials(e, observed.trials)
	if len(pending) > 0 && r.GetClaimPath == nil {
		job := &batchv1.Job{}
		if err := r.apiReader.Get(ctx, getPruneJobKey(e), job); err != nil || !metav1.IsControlledBy(job, e) {
			return client.IgnoreNotFound(err)
		}
		observed.pruneJob = job
	}
	for _, trial := range pending {
		if r.isOutputRemoved(trial, observed.pruneJob) {
			observed.removedIndexes = append(observed.removedIndexes, int(trial.Spec.Index))
		}
	}
	return nil
}

func (r *reconciler) isOutputRemoved(trial *cachedTrial, job *batchv1.Job) bool {
	if r.GetClaimPath != nil {
		_, err := os.Lstat(r.getLocalPath(trial.Namespace, trial.Spec.Output))
		return errors.Is(err, fs.ErrNotExist)
	}
	isComplete := podstatus.GetJobFinishedCondition(job).Type == batchv1.JobComplete
	return isComplete && slices.Contains(job.Spec.Template.Spec.Containers[0].Command, trial.Spec.Output.SubPath)
}

// removePrunedOutputs removes the directories that e's stored status records as pending. job is the observed pruneJob.
func (r *reconciler) removePrunedOutputs(ctx context.Context, e *v1beta1.Experiment, trials []*cachedTrial, job *batchv1.Job) error {
	request, pending := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e)}, getPendingTrials(e, trials)
	if job != nil && podstatus.GetJobFinishedCondition(job).Type == batchv1.JobComplete {
		err := r.client.Delete(ctx, job, client.Preconditions{UID: &job.UID}, client.PropagationPolicy(metav1.DeletePropagationBackground))
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		job = nil
	}
	if len(pending) == 0 {
		return nil
	}
	claimName := pending[0].Spec.Output.ClaimName
	var subPaths []string
	for _, trial := range pending {
		if trial.Spec.Output.ClaimName == claimName {
			subPaths = append(subPaths, trial.Spec.Output.SubPath)
		}
	}
	if r.GetClaimPath != nil {
		if _, err := outputdir.Remove(r.GetClaimPath(e.Namespace, claimName), subPaths); err != nil {
			return fmt.Errorf("removing pruned output directories: %w", err)
		}
		r.queue.Add(request)
		return nil
	}
	r.queue.AddAfter(request, pruneJobPollInterval)
	if job != nil {
		return nil
	}
	return r.createPruneJob(ctx, e, pending[0], subPaths[:min(len(subPaths), maxPruneBatchSize)])
}

// createPruneJob removes subPaths from the claim of a trial. The Job's fixed name allows one at a time, so the next takes as a batch
// all that has been pruned meanwhile.
func (r *reconciler) createPruneJob(ctx context.Context, e *v1beta1.Experiment, cached *cachedTrial, subPaths []string) error {
	trial := &v1beta1.Trial{} // The cache drops the job of a finished trial.
	if err := r.apiReader.Get(ctx, client.ObjectKeyFromObject(cached), trial); err != nil {
		return client.IgnoreNotFound(err)
	}
	pod, err := r.Render.NewRemovalPod(trial, cached.Spec.Output.ClaimName, subPaths)
	if err != nil {
		return err
	}
	key := getPruneJobKey(e)
	err = r.client.Create(ctx, &batchv1.Job{
		Namespace: key.Namespace, Name: key.Name,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(e, v1beta1.ExperimentKind)},
		Spec:            batchv1.JobSpec{Template: *pod, BackoffLimit: new(int32(2)), TTLSecondsAfterFinished: new(pruneJobTTLSeconds)},
	})
	return client.IgnoreAlreadyExists(err)
}
