package submit

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/workload"
)

func newChildMeta(owner client.Object, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "ns", Name: name, Labels: workload.Adapt(owner).GetPodLabels(),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, workload.GetKind(owner).GroupVersionKind)},
	}
}

func (f *fixture) createTrial(e *v1beta1.Experiment, index int32) *v1beta1.Trial {
	trial := &v1beta1.Trial{ObjectMeta: newChildMeta(e, fmt.Sprint("trial", index))}
	trial.Spec.Index, trial.Spec.Objective = index, e.Spec.Objective
	f.requireNoError(f.Create(f.Context(), trial))
	return trial
}

// startDelete calls Delete in the background, and fails unless that is still waiting after a second of fake time.
func (f *fixture) startDelete(object client.Object) <-chan error {
	f.Helper()
	result := make(chan error, 1)
	go func() { result <- f.Delete(f.Context(), object) }()
	f.expectStillWaiting(result)
	return result
}

func (f *fixture) expectStillWaiting(result <-chan error) {
	f.Helper()
	select {
	case err := <-result:
		f.Fatalf("Delete returned early, with the error %v", err)
	case <-time.After(time.Second):
	}
}

func (f *fixture) isStored(object client.Object) bool {
	return !apierrors.IsNotFound(f.Get(f.Context(), client.ObjectKeyFromObject(object), apiobject.Clone(object)))
}

func TestDeleteWaitsForOwnDescendantsAndRemovesLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newLocalFixture(t)
		e := f.mustSubmit[*v1beta1.Experiment](options{UsesImages: true}, experimentManifest)
		trial, pod, unowned := f.createTrial(e, 1), &corev1.Pod{ObjectMeta: newChildMeta(e, "p")}, &corev1.Pod{ObjectMeta: newChildMeta(e, "q")}
		unowned.OwnerReferences = nil
		f.requireNoError(f.Create(t.Context(), pod))
		f.requireNoError(f.Create(t.Context(), unowned))
		logDirectory := f.State.Logs("ns", "Experiment", e.Name)
		f.requireNoError(os.MkdirAll(logDirectory, 0o700))

		result := f.startDelete(e)
		f.expectEqual("whether the Experiment is stored", f.isStored(e), false)
		f.requireNoError(f.Client.Delete(t.Context(), trial))
		f.expectStillWaiting(result)
		f.requireNoError(f.Client.Delete(t.Context(), pod))
		f.requireNoError(<-result)
		_, err := os.Stat(logDirectory)
		f.expectEqual("whether the logs are gone", os.IsNotExist(err), true)
	})
}

func TestTrialIsDeletedOnlyAfterItsExperimentHasRecordedThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newLocalFixture(t)
		e := f.mustSubmit[*v1beta1.Experiment](options{UsesImages: true}, experimentManifest)
		trial, logDirectory := f.createTrial(e, 1), f.State.Logs("ns", "Experiment", e.Name)
		for _, pod := range []string{"trial1-a", "trial10-a"} {
			f.requireNoError(os.MkdirAll(filepath.Join(logDirectory, pod), 0o700))
		}
		f.requireNoError(CheckDeletable(trial))

		result := f.startDelete(trial)
		f.expectEqual("whether the Trial is stored", f.isStored(trial), true)
		f.setStatus(e, "{trialsDeleted: 1}")
		f.requireNoError(<-result)
		f.expectEqual("spec.deletedTrials", e.Spec.DeletedTrials, []v1beta1.DeletedTrial{{Name: "trial1", Index: 1}})
		f.expectEqual("whether the Trial is stored", f.isStored(trial), false)
		remaining, _ := filepath.Glob(filepath.Join(logDirectory, "*"))
		f.expectEqual("the remaining logs", remaining, []string{filepath.Join(logDirectory, "trial10-a")})
		f.expectUsageError(CheckDeletable(&batchv1.Job{ObjectMeta: newChildMeta(trial, "j")}), "job/j belongs to trial/trial1")
	})
}

func TestDeleteReportsAStalledFinalizer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		template := &ehpc.JobTemplate{Namespace: "ns", Name: "t", Finalizers: []string{"regatta.run/test"}}
		f.requireNoError(f.Create(t.Context(), template))
		result := f.startDelete(template.DeepCopy())
		f.setStatus(template, "{phase: Terminating, conditions: [{type: Stalled, status: 'True', message: protected}]}")
		f.expectEqual("the error", fmt.Sprint(<-result), "jobtemplate/t cannot be deleted yet: protected")
	})
}
