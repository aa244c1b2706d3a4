package submit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/local"
)

// createExperimentWithOutputs returns an Experiment and its Trials, each of which has its output directory in one of claimNames.
func (f *fixture) createExperimentWithOutputs(claimNames ...string) (e *v1beta1.Experiment, trials []client.Object) {
	f.Printf = func(format string, args ...any) { fmt.Fprintf(&f.output, format+"\n", args...) }
	e = f.mustSubmit[*v1beta1.Experiment](options{UsesImages: true}, experimentManifest)
	f.setStatus(e, "{outputs: {helperImage: operator}}")
	for i, claimName := range claimNames {
		trial := f.createTrial(e, int32(i+1))
		trial.Spec.RunSpec, trial.Spec.PrimaryContainerName = e.Spec.TrialTemplate.TrialSpec, "main"
		trial.Spec.Output = &v1beta1.TrialOutput{ClaimName: claimName, SubPath: "e-1/" + trial.Name}
		f.requireNoError(f.Update(f.Context(), trial))
		trials = append(trials, trial)
	}
	f.output.Reset()
	return e, trials
}

// startDeleteWithTrials also plays the garbage collector.
func (f *fixture) startDeleteWithTrials(e *v1beta1.Experiment, trials []client.Object) <-chan error {
	result := f.startDelete(e)
	for _, trial := range trials {
		f.requireNoError(f.Client.Delete(f.Context(), trial))
	}
	return result
}

func TestDeleteKeepsTheUsersFilesInANamedClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newLocalFixture(t)
		e, trials := f.createExperimentWithOutputs("e-1-outputs", "data")
		volumes := f.State.Path(local.VolumesDir, "ns")
		for _, directory := range []string{"e-1-outputs/e-1/trial1", "e-1-outputs/e-1/orphan", "data/e-1/trial2", "data/e-1/dataset"} {
			f.requireNoError(os.MkdirAll(filepath.Join(volumes, directory), 0o700))
			f.requireNoError(os.WriteFile(filepath.Join(volumes, directory, "file"), make([]byte, 1000), 0o600))
		}
		f.requireNoError(<-f.startDeleteWithTrials(e, trials))
		f.expectEqual("the report", f.output.String(),
			"experiment/e-1: removed 2 trials and 3 output directories (3.0 kB)\nthe claim data stays, with any other files that it holds\n")
		remaining, _ := filepath.Glob(filepath.Join(volumes, "*/*/*"))
		f.expectEqual("the remaining directories", remaining, []string{filepath.Join(volumes, "data/e-1/dataset")})
	})
}

func TestOnAClusterAPodRemovesTheDirectoriesInANamedClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		e, trials := f.createExperimentWithOutputs("e-1-outputs", "data")
		owned := &corev1.PersistentVolumeClaim{ObjectMeta: newChildMeta(e, "e-1-outputs")}
		owned.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("20Gi")}
		named := &corev1.PersistentVolumeClaim{Namespace: "ns", Name: "data"}
		f.requireNoError(f.Create(t.Context(), owned))
		f.requireNoError(f.Create(t.Context(), named))
		f.bindClaim(named)

		result := f.startDeleteWithTrials(e, trials)
		f.expectStillWaiting(result)
		pod := f.getOutputPod()
		f.expectEqual("the subPaths", pod.Spec.Containers[0].Command[3:], []string{"e-1/trial2"})
		f.setPodStatus(pod, "{phase: Pending, containerStatuses: [{state: {waiting: {reason: ErrImagePull, message: gone}}}]}")
		f.expectStillWaiting(result)
		pod = f.getOutputPod()
		f.expectEqual("the image of the second pod", pod.Spec.Containers[0].Image, "operator")
		f.setPodStatus(pod, `{phase: Succeeded, containerStatuses: [{state: {terminated: {message: '{"directories": 1, "bytes": 5}'}}}]}`)
		f.requireNoError(<-result)
		f.expectEqual("the report", f.output.String(), "experiment/e-1: removed 2 trials, the claim e-1-outputs (20Gi) with 1 output directory, "+
			"and 1 output directory (5 B)\nthe claim data stays, with any other files that it holds\n")
		f.expectEqual("whether the pod and the claim are stored", []bool{f.isStored(pod), f.isStored(named)}, []bool{false, true})
	})
}

func TestAnInterruptedCopyDeletesItsPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		e, trials := f.createExperimentWithOutputs("data")
		trial, claim := trials[0].(*v1beta1.Trial), &corev1.PersistentVolumeClaim{Namespace: "ns", Name: "data"}
		f.requireNoError(f.Create(t.Context(), claim))
		f.bindClaim(claim)
		ctx, interrupt := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- f.StreamOutput(ctx, nil, TrialOutput{e, trial, trial.Spec.Output}, ".", nil) }()
		f.expectStillWaiting(result)
		pod := f.getOutputPod()
		interrupt()
		f.expectEqual("whether there is an error", <-result != nil, true)
		f.expectEqual("whether the pod is stored", f.isStored(pod), false)
	})
}

func (f *fixture) getOutputPod() *corev1.Pod {
	f.Helper()
	var pods corev1.PodList
	f.requireNoError(f.List(f.Context(), &pods))
	if len(pods.Items) != 1 {
		f.Fatalf("there are %d pods; expected 1", len(pods.Items))
	}
	return &pods.Items[0]
}

func TestTheOutputClaimIsCheckedOnSubmission(t *testing.T) {
	withOutputs := func(fields string) string {
		return editManifest(experimentManifest, "maxTrialCount: 2,", "maxTrialCount: 2, parallelTrialCount: 2, outputs: {"+fields+"},")
	}
	f := newFixture(t)
	f.expectUsageError(f.getSubmitError(options{}, withOutputs("claimName: data")), "there is no PersistentVolumeClaim data in ns")
	for fields, hasNote := range map[string]bool{"": true, "accessMode: ReadWriteMany": false} {
		f := newFixture(t)
		f.mustSubmit[*v1beta1.Experiment](options{}, withOutputs(fields))
		f.expectEqual("whether {"+fields+"} draws the note", strings.Contains(f.output.String(), "share one node"), hasNote)
	}
}

func (f *fixture) bindClaim(claim *corev1.PersistentVolumeClaim) {
	f.Helper()
	claim.Status.Phase = corev1.ClaimBound
	f.requireNoError(f.Status().Update(f.Context(), claim))
}

func (f *fixture) setPodStatus(pod *corev1.Pod, status string) {
	f.Helper()
	pod.Status = corev1.PodStatus{}
	f.requireNoError(yaml.Unmarshal([]byte(status), &pod.Status))
	f.requireNoError(f.Status().Update(f.Context(), pod))
}
