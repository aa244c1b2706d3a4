package experiment

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

func TestPlanOutputs(t *testing.T) {
	const keepOne, keepTwo = `"outputs": {"keepBest": 1}`, `"outputs": {"keepBest": 2}`
	const pbt = `"algorithm": {"algorithmName": "pbt", "algorithmSettings": [
		{"name": "n_population", "value": "5"}, {"name": "truncation_threshold", "value": "0.2"}]}`
	const twoGenerations = "1 2 3 4 5 6 7 8 9 "
	for _, c := range []struct {
		spec, trials string
		edit         func(e *v1beta1.Experiment, status *v1beta1.ExperimentStatus, trials []*cachedTrial)
		expected     string // It has the pruned and the pending indexes.
	}{
		{"", "3 1 2", nil, " "},
		{keepTwo, "3 1 2 2 nan", nil, "1,4-5 1,4-5"},
		{keepOne, "Failed:9 Killed:9 MetricsUnavailable Running:9 1 EarlyStopped:2", nil, "6 6"},
		{keepOne, "1 2 3", func(_ *v1beta1.Experiment, s *v1beta1.ExperimentStatus, _ []*cachedTrial) { s.TrialsRereading = 1 }, " "},
		{keepOne, "1 2 3", func(_ *v1beta1.Experiment, s *v1beta1.ExperimentStatus, _ []*cachedTrial) {
			s.ParetoTrialList = []string{"t1", "t3"}
		}, "2 2"},
		{keepOne, "1 2 3", func(_ *v1beta1.Experiment, _ *v1beta1.ExperimentStatus, trials []*cachedTrial) {
			trials[0].Spec.Output = nil // An earlier release created it.
		}, "3 3"},
		{keepOne + `, "code": {"digest": "new"}`, "1 9 2 3", func(_ *v1beta1.Experiment, _ *v1beta1.ExperimentStatus, trials []*cachedTrial) {
			for i, digest := range []string{"old", "old", "new", "new"} {
				trials[i].Spec.Code = &v1beta1.CodeVersion{Digest: digest}
			}
		}, "4 4"},
		{"", "1 2 3 Running -", func(e *v1beta1.Experiment, _ *v1beta1.ExperimentStatus, _ []*cachedTrial) {
			e.Status.Outputs = v1beta1.OutputsStatus{PrunedIndexes: "2-5", PendingIndexes: "3-5"}
		}, "2-3 3"},
		{pbt, twoGenerations, nil, " "},
		{pbt, twoGenerations + "10", nil, "2-5 2-5"},
		{pbt, twoGenerations + "Running", nil, "2-4 2-4"},
		{pbt, twoGenerations + "Failed", nil, "2-4 2-4"},
		{pbt + ", " + keepTwo, twoGenerations + "10", nil, "3-5 3-5"},
	} {
		observed := observedState{experiment: newExperiment(t, "{"+c.spec+"}"), trials: parseTrials(c.trials)}
		for i, trial := range observed.trials {
			trial.Spec.Output = &v1beta1.TrialOutput{}
			if strings.Contains(c.spec, "pbt") {
				trial.Spec.Lineage = &v1beta1.Lineage{Round: int32(i/5 + 1), Place: int32(i % 5), Parent: fmt.Sprint("t", i-4)}
				observed.trials[i] = newCachedTrial(trial.Trial)
			}
		}
		_, status := planStatus(observed, now)
		if c.edit != nil {
			c.edit(observed.experiment, &status, observed.trials)
		}
		outputs := planOutputs(observed, observed.trials, status, trialtemplate.Config{})
		if actual := outputs.PrunedIndexes + " " + outputs.PendingIndexes; actual != c.expected {
			t.Errorf("{%s} with the trials %s prunes %q; expected %q", c.spec, c.trials, actual, c.expected)
		}
	}
}

const keepBestSpec = validTemplate + `, "maxTrialCount": 2, "outputs": {"keepBest": 1}`

func (f *fixture) expectFirstTrialPruned(pending string) {
	f.Helper()
	if status := f.experiment.Status.Outputs; status.PrunedIndexes != "1" || status.PendingIndexes != pending {
		f.Errorf("status.outputs is %+v; expected the pruned index 1 and the pending indexes %q", status, pending)
	}
}

func TestLocalDirectoriesAreRemovedAfterTheyAreRecorded(t *testing.T) {
	claim := t.TempDir()
	testReconciler(t, keepBestSpec, func(f *fixture) {
		f.Render.RunsLocally, f.GetClaimPath = true, func(string, string) string { return claim }
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		trials := f.trials.list(f.experiment)
		for i, trial := range trials {
			f.checkError(os.MkdirAll(filepath.Join(claim, trial.Spec.Output.SubPath, "checkpoints"), 0o700))
			f.finishTrial(i+1, fmt.Sprint(2-i))
		}
		f.expectReconcile("ExperimentMaxTrialsReached trials=2 writes=2")
		f.expectFirstTrialPruned("1")
		if remaining, _ := filepath.Glob(filepath.Join(claim, "e/*")); len(remaining) != 1 || filepath.Base(remaining[0]) != trials[1].Name {
			f.Errorf("the remaining directories are %q; expected that of %s", remaining, trials[1].Name)
		}
		f.expectReconcile("ExperimentMaxTrialsReached trials=2 writes=3")
		f.expectFirstTrialPruned("")
		f.expectReconcile("ExperimentMaxTrialsReached trials=2 writes=3")
	})
}

func TestOnAClusterAJobRemovesTheDirectories(t *testing.T) {
	testReconciler(t, keepBestSpec, func(f *fixture) {
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		f.checkError(f.client.Get(f.Context(), client.ObjectKey{Namespace: "ns", Name: "e-outputs"}, &corev1.PersistentVolumeClaim{}))
		first := f.trials.list(f.experiment)[0]
		if job := fmt.Sprint(first.Spec.RunSpec); !strings.Contains(job, "podAffinity") || !strings.Contains(job, "fsGroup") {
			f.Errorf("the job lacks the affinity or the fsGroup for a new ReadWriteOnce claim: %s", job)
		}
		f.finishTrial(1, "2")
		f.finishTrial(2, "1")
		for range 2 {
			f.expectReconcile("ExperimentMaxTrialsReached trials=2 writes=2")
			f.expectFirstTrialPruned("1")
		}
		job := &batchv1.Job{}
		f.checkError(f.client.Get(f.Context(), getPruneJobKey(f.experiment), job))
		if subPaths := job.Spec.Template.Spec.Containers[0].Command[3:]; len(subPaths) != 1 || subPaths[0] != "e/"+first.Name {
			f.Errorf("the Job removes %q; expected the directory of %s", subPaths, first.Name)
		}
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
		f.checkError(f.client.Status().Update(f.Context(), job))
		for range 2 {
			f.expectReconcile("ExperimentMaxTrialsReached trials=2 writes=3")
			f.expectFirstTrialPruned("")
		}
		if err := f.client.Get(f.Context(), getPruneJobKey(f.experiment), job); !apierrors.IsNotFound(err) {
			f.Errorf("the finished Job remains: %v", err)
		}
	})
}

func TestANamedClaimIsAwaitedAndNotCreated(t *testing.T) {
	testReconciler(t, validTemplate+`, "outputs": {"claimName": "data"}`, func(f *fixture) {
		f.expectReconcile("ExperimentWaiting trials=0 writes=1")
		claim := &corev1.PersistentVolumeClaim{Namespace: "ns", Name: "data"}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		f.checkError(f.client.Create(f.Context(), claim))
		f.expectReconcile("ExperimentRunning trials=2 writes=2")
		job := fmt.Sprint(f.trials.list(f.experiment)[0].Spec.RunSpec)
		if strings.Contains(job, "podAffinity") || strings.Contains(job, "fsGroup") {
			f.Errorf("the job has an affinity or an fsGroup for the user's ReadWriteMany claim: %s", job)
		}
	})
}

func TestAReplacedTrialGetsANewDirectory(t *testing.T) {
	testReconciler(t, keepBestSpec, func(f *fixture) {
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		deleted := f.trials.list(f.experiment)[1]
		f.checkError(f.client.Delete(f.Context(), deleted.Trial))
		f.trials.remove(deleted.Trial)
		time.Sleep(statusInterval)
		f.expectReconcile("ExperimentRunning trials=2 writes=2")
		replacement := f.trials.list(f.experiment)[1]
		subPath := replacement.Spec.Output.SubPath
		isMounted := strings.Contains(fmt.Sprint(replacement.Spec.RunSpec), subPath)
		if replacement.Name != deleted.Name || subPath == deleted.Spec.Output.SubPath || !isMounted {
			f.Errorf("%s has the subPath %s, and the job %v", replacement.Name, subPath, replacement.Spec.RunSpec)
		}
	})
}
