package cli

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/inspect/results"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

// newRunningObjects returns a workload of each kind, then a Trial of the first and a pod of the second, all stored as running.
func newRunningObjects() []client.Object {
	newMetadata := func(name string) metav1.ObjectMeta {
		annotations := map[string]string{wellknown.AnnotationAttached: "true"}
		return metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name), Annotations: annotations}
	}
	e, trial := &v1beta1.Experiment{ObjectMeta: newMetadata("e")}, &v1beta1.Trial{ObjectMeta: newMetadata("trial")}
	e.Status.TrialsRunning, e.Status.TrialsPending, e.Status.TrialsSucceeded = 1, 1, 3
	condition.Set(&e.Status.Conditions, v1beta1.ConditionRunning, true, v1beta1.ReasonExperimentRunning, "", time.Time{})
	trial.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(e, v1beta1.ExperimentKind)}
	condition.Set(&trial.Status.Conditions, v1beta1.ConditionRunning, true, v1beta1.ReasonTrialRunning, "Trial is running", time.Time{})

	job, pod := &batchv1.Job{ObjectMeta: newMetadata("job")}, &corev1.Pod{ObjectMeta: newMetadata("pod")}
	job.Spec.Selector = &metav1.LabelSelector{}
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	pod.Status.Phase = corev1.PodRunning

	training := &v1.PyTorchJob{ObjectMeta: newMetadata("training")}
	training.Spec.PyTorchReplicaSpecs = map[v1.ReplicaType]*v1.ReplicaSpec{"Master": {}}
	training.Status.ReplicaStatuses = map[v1.ReplicaType]*v1.ReplicaStatus{"Master": {Active: 1}}
	condition.Set(&training.Status.Conditions, v1.JobRunning, true, "", "", time.Time{})

	run := &regatta.JobRun{ObjectMeta: newMetadata("array"), Status: regatta.JobRunStatus{Elements: 3, Succeeded: 1, Running: 2}}
	condition.Set(&run.Status.Conditions, regatta.JobRunRunning, true, "", "", time.Time{})
	return []client.Object{e, job, training, run, trial, pod}
}

func (f *fixture) markWithSessions(objects []client.Object, sessions ...local.Session) []client.Object {
	f.cluster.State = local.State(f.TempDir())
	f.cluster.ListSessions = func(context.Context) (local.Sessions, error) { return sessions, nil }
	marked, err := f.cluster.MarkInterruptions(f.Context(), objects)
	f.requireNoError(err)
	return marked
}

func formatStates(objects []client.Object) string {
	var states []string
	for _, object := range objects {
		states = append(states, workload.GetStatus(object).State)
	}
	return fmt.Sprint(states)
}

func TestEveryKindIsInterruptedExactlyIfNoSessionRunsIt(t *testing.T) {
	objects := newRunningObjects()
	f := newFixture(t, objects...)
	marked := f.markWithSessions(objects, local.Session{IsDefault: true})
	f.expectText(formatStates(marked), "[Interrupted Interrupted Interrupted Interrupted Interrupted Interrupted]")
	for i, expected := range []string{
		"experiment/e is interrupted; regatta resume e continues it\nTrials: 3 succeeded, 2 interrupted\n", "job/job is interrupted",
		"Master: 1 interrupted\n", "Elements: 1 succeeded, 2 interrupted\n", "Trial is interrupted; regatta resume e", "pod/pod: Interrupted",
	} {
		text := workload.Adapt(marked[i]).Describe() + workload.FormatSummary(marked[i])
		if !strings.Contains(text, expected) || strings.Contains(strings.ToLower(text), "running") {
			t.Errorf("got %q, expected %q and nothing that is running", text, expected)
		}
	}
	f.expectText(formatStates(objects), "[Running Running Running Running Running Running]")

	reservation := local.Session{Reserved: []local.ObjectKey{{Kind: "Job", Namespace: "a", Name: "job"}}}
	marked = f.markWithSessions(objects, local.Session{Objects: []types.UID{"e", "array"}}, reservation)
	f.expectText(formatStates(marked), "[Running Running Interrupted Running Running Running]")

	objects[1].SetAnnotations(nil) // This is how kubectl submits it.
	f.requireNoError(f.cluster.Update(t.Context(), objects[1]))
	marked = f.markWithSessions(objects, local.Session{IsDefault: true})
	f.expectText(formatStates(marked), "[Interrupted Running Interrupted Interrupted Interrupted Running]")
}

func TestWorkThatEndsDuringAReadIsNotInterrupted(t *testing.T) {
	finished, suspended := newRunningObjects()[1].(*batchv1.Job), newRunningObjects()[0].(*v1beta1.Experiment)
	finished.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	suspended.Spec.Suspend = true
	f, stale := newFixture(t, finished, suspended), newRunningObjects()
	f.expectText(formatStates(f.markWithSessions(stale[:3])), "[Suspended Complete Running]")
}

func TestTheTimeOfAnInterruptedTrialStopsGrowing(t *testing.T) {
	objects, createdAt := newRunningObjects(), time.Unix(1000, 0)
	e, trial := objects[0].(*v1beta1.Experiment), objects[4].(*v1beta1.Trial)
	trial.CreationTimestamp = metav1.NewTime(createdAt)
	workload.SetInterruption(e, workload.Interruption{Workload: "e", Time: createdAt.Add(time.Minute)})
	table := results.NewTable(e, []*v1beta1.Trial{trial}, createdAt.Add(time.Hour))
	f := newFixture(t)
	f.requireNoError(table.Filter("state=interrupted"))
	f.expectText(formatTrialRecords(table), "[trial Interrupted 1970-01-01T00:16:40Z 60]")
}

func TestASuspendedWorkloadIsIdleOnlyOnceNothingOfItRuns(t *testing.T) {
	objects := newRunningObjects()
	e, job, pod := objects[0].(*v1beta1.Experiment), objects[1].(*batchv1.Job), objects[5]
	f := newFixture(t, pod)
	expectIdle := func(object client.Object, expected bool) {
		t.Helper()
		if actual, err := f.cluster.IsIdle(t.Context(), object); err != nil || actual != expected {
			t.Errorf("got %t, %v for %s, expected %t", actual, err, workload.GetTitle(object), expected)
		}
	}
	e.Spec.Suspend = true
	condition.Set(&e.Status.Conditions, v1beta1.ConditionRunning, true, v1beta1.ReasonExperimentSuspended, "", time.Time{})
	expectIdle(e, false)
	e.Status.TrialsRunning, e.Status.TrialsPending = 0, 0
	expectIdle(e, true)
	e.Spec.Suspend = false // The status of a resumed Experiment lags behind its spec.
	expectIdle(e, false)

	job.Spec.Suspend = new(true)
	expectIdle(job, false)
	f.requireNoError(f.cluster.Delete(t.Context(), pod))
	expectIdle(job, true)
}
