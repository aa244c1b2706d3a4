package experiment

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

const validTemplate = `"parallelTrialCount": 2, "trialTemplate": {
	"primaryContainerName": "main", "trialParameters": [{"name": "x", "reference": "x"}],
	"trialSpec": {"apiVersion": "batch/v1", "kind": "Job",
		"spec": {"template": {"spec": {"containers": [{"name": "main", "command": ["t", "${trialParameters.x}"]}]}}}}}`

// fakeQueue counts the calls of Add, and records the delays of AddAfter.
type fakeQueue struct {
	workQueue
	addCount atomic.Int32
	delays   sync.Map
}

func (q *fakeQueue) Add(reconcile.Request) { q.addCount.Add(1) }

func (q *fakeQueue) AddAfter(_ reconcile.Request, delay time.Duration) { q.delays.Store(delay, true) }

// fixture reconciles one Experiment on a fake client. No watch updates its trialCache.
type fixture struct {
	*testing.T
	*reconciler
	fakeQueue        fakeQueue
	experiment       *v1beta1.Experiment
	createErr        error
	statusWriteCount int
}

// testReconciler runs test in a synctest bubble, in which no search exceeds searchWaitTimeout.
func testReconciler(t *testing.T, specFields string, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f, scheme := &fixture{T: t, experiment: newExperiment(t, "{"+specFields+"}")}, runtime.NewScheme()
		f.experiment.Name, f.experiment.Namespace, f.experiment.UID = "e", "ns", "e"
		f.checkError(errors.Join(v1beta1.AddToScheme(scheme), batchv1.AddToScheme(scheme), corev1.AddToScheme(scheme)))
		tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
		api := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).WithObjects(f.experiment).
			WithStatusSubresource(f.experiment, &v1beta1.Suggestion{}).WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
				if f.createErr != nil {
					return f.createErr
				}
				object.SetUID(types.UID(object.GetName()))
				return c.Create(ctx, object)
			},
			SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, o client.Object, _ ...client.SubResourceUpdateOption) error {
				if _, isExperiment := o.(*v1beta1.Experiment); isExperiment {
					f.statusWriteCount++
				}
				return c.Status().Update(ctx, o)
			},
		}).Build()
		f.reconciler = &reconciler{
			Render: trialtemplate.NewDefaultConfig(scheme), Clock: clock.RealClock{}, client: api, apiReader: api, queue: &f.fakeQueue,
		}
		test(f)
	})
}

func (f *fixture) checkError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// expectReconcile takes the last reason, the number of trials in the status, and the total number of status writes.
func (f *fixture) expectReconcile(expected string) {
	f.Helper()
	key := client.ObjectKeyFromObject(f.experiment)
	_, err := f.Reconcile(f.Context(), reconcile.Request{NamespacedName: key})
	f.experiment = &v1beta1.Experiment{}
	f.checkError(errors.Join(err, f.client.Get(f.Context(), key, f.experiment)))
	last := condition.Last(f.experiment.Status.Conditions)
	actual := fmt.Sprintf("%s%s trials=%d writes=%d",
		last.Reason, f.experiment.Status.FailureCause, f.experiment.Status.Trials, f.statusWriteCount)
	if actual != expected {
		f.Errorf("the result is %q (%s); expected %q", actual, last.Message, expected)
	}
}

// finishTrial makes the cache show that the trial of an index has succeeded.
func (f *fixture) finishTrial(index int, loss string) {
	trial := f.trials.list(f.experiment)[index-1].DeepCopy()
	trial.Status = parseTrials(loss)[0].Status
	f.trials.addObserved(trial)
}

func TestOneStatusWriteCoversTheCreatedTrials(t *testing.T) {
	const setting = `, "algorithm": {"algorithmName": "bayesianoptimization",
		"algorithmSettings": [{"name": "base_estimator", "value": "RF"}]}`
	testReconciler(t, validTemplate+setting, func(f *fixture) {
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		if message := f.experiment.Status.Conditions[0].Message; !strings.Contains(message, "base_estimator") {
			f.Errorf("the Created condition lacks the notice: %s", message)
		}
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		f.finishTrial(1, "1")
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		time.Sleep(statusInterval)
		f.expectReconcile("ExperimentRunning trials=3 writes=2")
	})
}

func TestCreateErrorsAreClassified(t *testing.T) {
	testReconciler(t, validTemplate, func(f *fixture) {
		f.createErr = apierrors.NewBadRequest(`admission webhook "policy" denied the request`)
		f.expectReconcile("ExperimentWaiting trials=0 writes=1")
		if _, isRetried := f.fakeQueue.delays.Load(time.Second); !isRetried {
			f.Error("a blocked Experiment is not retried")
		}
		f.createErr = apierrors.NewInvalid(v1beta1.TrialKind.GroupKind(), "t", nil)
		f.expectReconcile("ExperimentFailed" + string(v1beta1.CauseInvalidSpec) + " trials=0 writes=2")
	})
}

func TestAMissingInputBlocksAndAnInvalidSpecFails(t *testing.T) {
	const configMap = `"trialTemplate": {"primaryContainerName": "main", "trialParameters": [{"name": "x", "reference": "x"}],
		"configMap": {"configMapName": "c", "configMapNamespace": "ns", "templatePath": "p"}}`
	failed := "ExperimentFailed" + string(v1beta1.CauseInvalidSpec)
	for fields, expected := range map[string]string{
		configMap: "ExperimentWaiting", validTemplate + `, "warmStart": {"experiments": ["absent"]}`: "ExperimentWaiting",
		`"maxTrialCount": 1`: failed, `"objective": null, "maxTrialCount": 0`: failed,
	} {
		testReconciler(t, fields, func(f *fixture) { f.expectReconcile(expected + " trials=0 writes=1") })
	}
}

func TestChangedCodeIsPlannedBeforeATrialRunsIt(t *testing.T) {
	testReconciler(t, validTemplate+`, "code": {"digest": "a"}`, func(f *fixture) {
		readCount := 0
		f.ReadCodeVersion = func(*v1beta1.CodeSpec) (v1beta1.CodeVersion, error) {
			readCount++
			return v1beta1.CodeVersion{Digest: fmt.Sprint("read-", readCount)}, nil
		}
		f.expectReconcile(" trials=0 writes=0")
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		digests := f.experiment.Status.CodeDigest + " " + f.trials.list(f.experiment)[0].Spec.Code.Digest
		if digests != "read-1 read-1" || f.fakeQueue.addCount.Load() != 1 {
			f.Errorf("the digests are %s, after %d requeues", digests, f.fakeQueue.addCount.Load())
		}
	})
}

func TestAFinishedExperimentKillsItsTrialsAndDropsItsSearch(t *testing.T) {
	testReconciler(t, validTemplate+`, "objective": {"goal": 1}`, func(f *fixture) {
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		f.finishTrial(1, "1")
		f.expectReconcile("ExperimentGoalReached trials=2 writes=2")
		other := &v1beta1.Trial{}
		f.checkError(f.client.Get(f.Context(), client.ObjectKeyFromObject(f.trials.list(f.experiment)[1]), other))
		if state := f.states.GetOrCreate(f.experiment, nil); !other.Spec.Kill || state.template != nil || state.suggester != nil {
			f.Errorf("spec.kill is %t, and the search state is %+v", other.Spec.Kill, state.searchState)
		}
	})
}

func TestATrialThatTheWatchNeverShowsStopsCounting(t *testing.T) {
	testReconciler(t, validTemplate, func(f *fixture) {
		f.expectReconcile("ExperimentRunning trials=2 writes=1")
		f.checkError(f.client.Delete(f.Context(), f.trials.list(f.experiment)[1].Trial))
		state := f.states.GetOrCreate(f.experiment, nil)
		for i, expectedCount := range []int{2, 1, 1} {
			verified, err := f.listVerifiedTrials(f.Context(), f.experiment, state)
			if err != nil || len(verified) != expectedCount || verified[0].Spec.Index != 1 {
				f.Errorf("after %d timeouts there are %d trials (%v); expected %d", i, len(verified), err, expectedCount)
			}
			time.Sleep(expectationTimeout)
		}
	})
}

// A search that ran in the caller's goroutine would deadlock the bubble.
func TestASlowSearchHoldsNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var searchCount, enqueueCount atomic.Int32
		release := make(chan struct{})
		s := &suggester{enqueue: func() { enqueueCount.Add(1) }, search: func(_ trialSelection, count int) suggestionResult {
			searchCount.Add(1)
			<-release
			return suggestionResult{points: make([]trialtemplate.Point, count)}
		}}
		for range 2 {
			startedAt := time.Now()
			result := s.getPoints(trialSelection{}, 3)
			if len(result.points) > 0 || result.isExhausted || time.Since(startedAt) > searchWaitTimeout {
				t.Fatalf("during the search, getPoints returned %+v after %v", result, time.Since(startedAt))
			}
		}
		if enqueueCount.Load() != 0 {
			t.Error("the Experiment was enqueued before the search ended")
		}
		close(release)
		synctest.Wait()
		if enqueueCount.Load() != 1 {
			t.Errorf("the end of the search enqueued the Experiment %d times; expected once", enqueueCount.Load())
		}
		result := s.getPoints(trialSelection{}, 2)
		if len(result.points) != 2 || searchCount.Load() != 1 {
			t.Errorf("getPoints returned %d points after %d searches; expected 2 after 1", len(result.points), searchCount.Load())
		}
	})
}
