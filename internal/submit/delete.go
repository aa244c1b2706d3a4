package submit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/workload"
)

const deletionPollInterval = 50 * time.Millisecond

// CheckDeletable rejects an object that its controller would create again. A Trial's deletion is recorded instead.
func CheckDeletable(object client.Object) error {
	owner := metav1.GetControllerOf(object)
	if owner == nil || workload.GetKind(object).Role == workload.RoleChild {
		return nil
	}
	return workload.UsageErrorf("%s belongs to %s/%s, which would create it again; delete that",
		workload.GetTitle(object), strings.ToLower(owner.Kind), owner.Name)
}

// Delete deletes an object, waits until none of its descendants runs or can be listed, and removes its output directories and local files.
func (s *Submitter) Delete(ctx context.Context, object client.Object) error {
	if s.OnDelete != nil {
		defer s.OnDelete(object)()
	}
	if trial, isTrial := object.(*v1beta1.Trial); isTrial {
		if err := s.recordTrialDeletion(ctx, trial); err != nil {
			return err
		}
	}
	outputs, err := s.planOutputRemoval(ctx, object)
	if err != nil {
		return err
	}
	deletedAt, precondition := time.Now(), client.Preconditions{UID: new(object.GetUID())}
	err = s.Client.Delete(ctx, apiobject.Clone(object), precondition, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return err
	}
	if workload.Adapt(object).GetPodLabels() == nil {
		return s.waitForFinalizers(ctx, object)
	}
	// A label is no proof of ownership: an object with no controller, or a newer one, is never garbage-collected with this one.
	if workload.GetKind(object).HasTrials {
		isOwned := func(trial metav1.PartialObjectMetadata) bool { return metav1.IsControlledBy(&trial, object) }
		if err := s.waitForDescendants(ctx, object, v1beta1.TrialKind, isOwned); err != nil {
			return err
		}
	}
	err = s.waitForDescendants(ctx, object, corev1.SchemeGroupVersion.WithKind("Pod"), func(pod metav1.PartialObjectMetadata) bool {
		mayBeIndirectChild := metav1.GetControllerOf(&pod) != nil && !pod.CreationTimestamp.After(deletedAt)
		return mayBeIndirectChild || metav1.IsControlledBy(&pod, object)
	})
	if err != nil {
		return err
	}
	if err := s.removeOutputs(ctx, outputs); err != nil || !s.IsLocal {
		return err
	}
	return s.removeLocalFiles(object)
}

// waitForFinalizers waits until an object is gone. A JobTemplate, for one, remains until its copy in E-HPC is deleted.
func (s *Submitter) waitForFinalizers(ctx context.Context, object client.Object) error {
	return wait.PollUntilContextCancel(ctx, 2*deletionPollInterval, true, func(ctx context.Context) (bool, error) {
		latest, err := s.GetObject(ctx, workload.GetKind(object).GroupVersionKind, client.ObjectKeyFromObject(object))
		if err != nil {
			return true, client.IgnoreNotFound(err)
		}
		if blocker := workload.GetStatus(latest).DeletionBlocker; blocker != "" {
			return true, fmt.Errorf("%s cannot be deleted yet: %s", workload.GetTitle(object), blocker)
		}
		return latest.GetUID() != object.GetUID(), nil
	})
}

// waitForDescendants waits until isOwned accepts none of the objects of a kind that have owner's labels.
func (s *Submitter) waitForDescendants(
	ctx context.Context, owner client.Object, gvk schema.GroupVersionKind, isOwned func(metav1.PartialObjectMetadata) bool,
) error {
	return wait.PollUntilContextCancel(ctx, deletionPollInterval, true, func(ctx context.Context) (bool, error) {
		remaining := &metav1.PartialObjectMetadataList{}
		remaining.SetGroupVersionKind(gvk)
		err := s.List(ctx, remaining, workload.MatchDescendants(owner), client.Limit(20))
		return !slices.ContainsFunc(remaining.Items, isOwned), err
	})
}

func (s *Submitter) removeLocalFiles(object client.Object) error {
	if err := errors.Join(s.State.RemoveContext(object.GetUID()), s.State.RemoveSessionRecord(object.GetUID())); err != nil {
		return err
	}
	if trial, isTrial := object.(*v1beta1.Trial); isTrial {
		return s.removeTrialLogs(trial)
	}
	return os.RemoveAll(s.State.Logs(object.GetNamespace(), workload.GetKind(object).Kind, object.GetName()))
}

// recordTrialDeletion prevents a Trial's Experiment, if it has one, from running it again. It must precede the deletion.
func (s *Submitter) recordTrialDeletion(ctx context.Context, trial *v1beta1.Trial) error {
	owner := metav1.GetControllerOf(trial)
	if owner == nil || owner.Kind != v1beta1.ExperimentKind.Kind {
		return nil
	}
	key, e := client.ObjectKey{Namespace: trial.Namespace, Name: owner.Name}, &v1beta1.Experiment{}
	backoff := retry.DefaultRetry
	backoff.Steps = 20 // The controller writes the status twice a second.
	err := retry.RetryOnConflict(backoff, func() error {
		if err := s.Get(ctx, key, e); err != nil {
			return err
		}
		isRecorded := slices.ContainsFunc(e.Spec.DeletedTrials, func(deleted v1beta1.DeletedTrial) bool { return deleted.Name == trial.Name })
		if e.UID != owner.UID || isRecorded {
			return nil
		}
		before := e.DeepCopy()
		e.Spec.DeletedTrials = append(e.Spec.DeletedTrials, v1beta1.DeletedTrial{
			Name: trial.Name, Index: trial.Spec.Index, ParameterAssignments: trial.Spec.ParameterAssignments, Lineage: trial.Spec.Lineage,
			IsUncounted: trial.Finished() && !e.UsesBudget(trial),
		})
		return s.Patch(ctx, e, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil || e.UID != owner.UID {
		return client.IgnoreNotFound(err)
	}
	// A controller that observed the deletion before this record would create the Trial again.
	recordedCount := int32(len(e.Spec.DeletedTrials))
	return wait.PollUntilContextCancel(ctx, deletionPollInterval, true, func(ctx context.Context) (bool, error) {
		err := s.Get(ctx, key, e)
		return err != nil || e.UID != owner.UID || e.Status.TrialsDeleted >= recordedCount, client.IgnoreNotFound(err)
	})
}

// removeTrialLogs deletes the logs that the local cluster keeps of a trial, which are in its Experiment's directory.
func (s *Submitter) removeTrialLogs(trial *v1beta1.Trial) error {
	experimentName := trial.Labels[v1beta1.LabelExperiment]
	if experimentName == "" {
		return nil
	}
	directory := s.State.Logs(trial.Namespace, v1beta1.ExperimentKind.Kind, experimentName)
	entries, err := os.ReadDir(directory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), trial.Name+"-") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(directory, entry.Name())))
		}
	}
	return err
}
