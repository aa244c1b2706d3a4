package progress

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clientfeatures "k8s.io/client-go/features"
	clientfeaturestesting "k8s.io/client-go/features/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
)

var testScheme = scheme.New()

func newExperiment() *v1beta1.Experiment {
	return &v1beta1.Experiment{Name: "e", UID: "e", Spec: v1beta1.ExperimentSpec{
		MaxTrialCount: new(int32(10)), Objective: &v1beta1.ObjectiveSpec{Type: v1beta1.ObjectiveTypeMaximize, ObjectiveMetricName: "acc"},
	}}
}

func newTrial(e *v1beta1.Experiment, name string, state v1beta1.ConditionType, accuracy, x string) *v1beta1.Trial {
	trial := &v1beta1.Trial{Name: name, UID: types.UID(name), Labels: workload.Adapt(e).GetPodLabels(), CreationTimestamp: metav1.Unix(0, 0)}
	trial.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(e, v1beta1.ExperimentKind)}
	trial.Spec = v1beta1.TrialSpec{Objective: e.Spec.Objective, ParameterAssignments: []v1beta1.ParameterAssignment{{Name: "x", Value: x}}}
	trial.Status.Observation = &v1beta1.Observation{Metrics: []v1beta1.Metric{{Name: "acc", Max: accuracy, Latest: accuracy}}}
	condition.Set(&trial.Status.Conditions, state, true, "Trial"+string(state), "", time.Time{})
	return trial
}

func TestProgressOfAResumedExperiment(t *testing.T) {
	e, startedAt := newExperiment(), time.Unix(0, 0)
	e.Status.StartTime = new(metav1.NewTime(startedAt))
	old, crashed := newTrial(e, "a", v1beta1.ConditionSucceeded, "0.7", "1"), newTrial(e, "c", v1beta1.ConditionFailed, "0.99", "two words")
	crashed.Status.LastFailure = &v1beta1.Failure{ExitCode: 2, Reason: "Error", LastLines: []string{"\x1b]0;title\a"}}
	blocked, unattended := newTrial(e, "f", v1beta1.ConditionRunning, "", "1"), newTrial(e, "g", v1beta1.ConditionRunning, "", "2")
	condition.Set(&blocked.Status.Conditions, v1beta1.ConditionRunning, true, "Unschedulable", "no node", startedAt)
	condition.Set(&unattended.Status.Conditions, v1beta1.ConditionRunning, true, wellknown.ReasonNoSession, "no session", startedAt)
	events := []workload.Event{{Time: startedAt}}
	for _, trial := range []*v1beta1.Trial{
		old, newTrial(e, "b", v1beta1.ConditionSucceeded, "0.8", "0.123456789012"), crashed,
		newTrial(e, "d", v1beta1.ConditionRunning, "1", ""), blocked, unattended,
	} {
		events = append(events, workload.Event{Trial: trial}, workload.Event{Trial: trial})
	}

	var out strings.Builder
	c := &workload.Client{WithWatch: fake.NewClientBuilder().WithScheme(testScheme).WithObjects(old).Build()}
	track := workload.Adapt(e).NewTracker(c, &workload.Printer{Printf: NewConsole(&out).Printf})
	for _, event := range append(events, workload.Event{IsTick: true, Time: startedAt.Add(2 * time.Minute)}) {
		event.Workload = e
		progress, err := track(t.Context(), event)
		if err != nil {
			t.Fatal(err)
		}
		out.WriteString(renderView(progress.View))
	}
	expected := `experiment/e: maximize acc with auto, 3 at a time; carrying on after 1/10 trials
[2/10] b  acc=0.8  x=0.123457  (best so far)
An attempt at c failed: exit code 2
  | �]0;title�
[3/10] c  failed (exit code 2)  x="two words"
f is waiting: no node

e: 3/10 trials done, 1 running, 2 pending, best acc=0.8, about 7m1s left
  0.8 │ █
      │ █
  0.7 │▁█ best so far
  d  2m  acc=1    x=""
  f  2m  waiting  x=1
  g  2m  waiting  x=2`
	if out.String() != expected {
		t.Errorf("actual:\n%s\nexpected:\n%s", &out, expected)
	}
}

// watchFixture runs WatchUntilDone on a fake cluster, in a synctest bubble.
type watchFixture struct {
	*testing.T
	client.WithWatch
	out    strings.Builder
	result chan error
}

func runWatchTest(t *testing.T, object client.Object, test func(*watchFixture)) {
	clientfeaturestesting.SetFeatureDuringTest(t, clientfeatures.WatchListClient, false) // The fake client cannot stream a list.
	synctest.Test(t, func(t *testing.T) {
		c := fake.NewClientBuilder().WithScheme(testScheme).WithObjects(object).
			WithIndex(object, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} }).Build()
		f, submitted := &watchFixture{T: t, WithWatch: c, result: make(chan error, 1)}, apiobject.Clone(object)
		go func() {
			_, err := WatchUntilDone(t.Context(), &inspect.Cluster{WithWatch: c}, NewConsole(&f.out), submitted)
			f.result <- err
		}()
		synctest.Wait()
		test(f)
	})
}

// expectRunning takes the error of a write, and checks that the watch continues after it.
func (f *watchFixture) expectRunning(err error) {
	f.Helper()
	synctest.Wait()
	if err != nil || len(f.result) > 0 {
		f.Fatalf("the write returned %v, and the watch has %d results", err, len(f.result))
	}
}

// expectEnd takes the error of a write, and checks how the watch ends after it.
func (f *watchFixture) expectEnd(err error, expectedErr string, expectedDelay time.Duration) {
	f.Helper()
	writtenAt := time.Now()
	if err != nil {
		f.Fatal(err)
	}
	if actual := fmt.Sprint(<-f.result); actual != expectedErr || time.Since(writtenAt) != expectedDelay {
		f.Errorf("the watch returned %s after %v, expected %s after %v", actual, time.Since(writtenAt), expectedErr, expectedDelay)
	}
}

func TestWatchWaitsForTheEditAndForEveryTrial(t *testing.T) {
	e := newExperiment()
	e.Spec.Rerun = 1
	condition.Set(&e.Status.Conditions, v1beta1.ConditionSucceeded, true, "", "", time.Time{})
	runWatchTest(t, e, func(f *watchFixture) {
		f.expectRunning(f.Create(f.Context(), newTrial(e, "a", v1beta1.ConditionSucceeded, "0.7", "1")))
		if f.out.Len() > 0 {
			f.Errorf("the output before the edit was applied is %q", &f.out)
		}
		e.Status.Rerun, e.Status.Trials = 1, 2
		f.expectRunning(f.Update(f.Context(), e))
		unowned := newTrial(e, "unowned", v1beta1.ConditionSucceeded, "1", "1")
		unowned.OwnerReferences = nil
		f.expectRunning(f.Create(f.Context(), unowned))
		f.expectEnd(f.Create(f.Context(), newTrial(e, "b", v1beta1.ConditionSucceeded, "0.8", "2")), "<nil>", 0)
		if !strings.HasSuffix(f.out.String(), "[1/10] a  acc=0.7  x=1  (best so far)\n[2/10] b  acc=0.8  x=2  (best so far)\n") {
			f.Errorf("the output is %q", &f.out)
		}
	})
}

func TestWatchReportsADeletion(t *testing.T) {
	e := newExperiment()
	runWatchTest(t, e, func(f *watchFixture) { f.expectEnd(f.Delete(f.Context(), e), "experiment/e was deleted", 0) })
}

func TestWatchOfATrainingJobThatEndsWithActivePods(t *testing.T) {
	for _, isDeleted := range []bool{false, true} {
		job := &v1.PyTorchJob{Name: "j", UID: "j"}
		job.Spec.PyTorchReplicaSpecs = map[v1.ReplicaType]*v1.ReplicaSpec{"Worker": {}}
		runWatchTest(t, job, func(f *watchFixture) {
			condition.Set(&job.Status.Conditions, v1.JobWaiting, true, wellknown.ReasonNoSession, "no session", time.Time{})
			f.expectRunning(f.Update(f.Context(), job))
			condition.Set(&job.Status.Conditions, v1.JobWaiting, true, "Unschedulable", "no node", time.Time{})
			f.expectRunning(f.Update(f.Context(), job))
			condition.Set(&job.Status.Conditions, v1.JobFailed, true, "", "", time.Time{})
			job.Status.ReplicaStatuses = map[v1.ReplicaType]*v1.ReplicaStatus{"Worker": {Active: 1}}
			f.expectRunning(f.Update(f.Context(), job))
			if isDeleted {
				f.expectEnd(f.Delete(f.Context(), job), "<nil>", 0)
			} else {
				f.expectEnd(nil, "<nil>", 15*time.Second)
			}
			if f.out.String() != "no node\n" {
				f.Errorf("the output is %q", &f.out)
			}
		})
	}
}
