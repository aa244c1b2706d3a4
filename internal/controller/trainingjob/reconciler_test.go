package trainingjob

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/uuid"
	clientfeatures "k8s.io/client-go/features"
	clientfeaturestesting "k8s.io/client-go/features/testing"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

// reconcileFixture runs the reconciler of one PyTorchJob on a fake client. The tracker sees pods only after syncPods.
type reconcileFixture struct {
	*testing.T
	reconciler *reconciler
	clock      *clocktesting.FakePassiveClock
	// store bypasses the interceptors that record and fail the reconciler's writes.
	store client.WithWatch

	mu     sync.Mutex
	writes []string
	// writeErrors maps the prefix of a write, such as "create Pod", to its result.
	writeErrors map[string]error
}

func newReconcileFixture(t *testing.T, config Config, roles, specFields string) *reconcileFixture {
	t.Helper()
	f := &reconcileFixture{T: t, clock: clocktesting.NewFakePassiveClock(startTime)}
	scheme, job := runtime.NewScheme(), parseJob(t, &v1.PyTorchJob{}, roles, specFields)
	f.requireNoError(errors.Join(corev1.AddToScheme(scheme), v1.AddToScheme(scheme)))
	store := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(job).WithObjects(job).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).Build()
	recordingClient := interceptor.NewClient(store, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			object.SetUID(uuid.NewUUID())
			return f.recordWrite("create", object, func() error { return c.Create(ctx, object) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			return f.recordWrite("patch", object, func() error { return c.Patch(ctx, object, patch) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.DeleteOption) error {
			return f.recordWrite("delete", object, func() error { return c.Delete(ctx, object) })
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption) error {
			return f.recordWrite("status", object, func() error { return c.Status().Update(ctx, object) })
		},
	})
	tracker, _ := newTestTracker(t, testJobKey.operatorName)
	f.store, f.reconciler = store, &reconciler{kind: &v1.PyTorchJob{}, recorder: &events.FakeRecorder{}, Engine: &Engine{
		config: config, clock: f.clock, client: recordingClient, apiReader: store, tracker: tracker,
		namespaceLabels: cache.NewLRUExpireCacheWithClock(1, f.clock),
		ensureWatch:     func(context.Context, schema.GroupVersionKind) error { return nil },
		createPod:       func(ctx context.Context, pod client.Object) error { return recordingClient.Create(ctx, pod) },
	}}
	return f
}

func (f *reconcileFixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *reconcileFixture) recordWrite(verb string, object client.Object, send func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	kind, _ := f.store.GroupVersionKindFor(object)
	write := verb + " " + kind.Kind + " " + object.GetName()
	f.writes = append(f.writes, write)
	for prefix, err := range f.writeErrors {
		if strings.HasPrefix(write, prefix) {
			return err
		}
	}
	return send()
}

// reconcileAfter advances the clock and reconciles. The write latency is reset, since it is measured on the real clock.
func (f *reconcileFixture) reconcileAfter(delay time.Duration) reconcile.Result {
	f.Helper()
	f.clock.SetTime(f.clock.Now().Add(delay))
	f.writes = nil
	result, err := f.reconciler.Reconcile(f.Context(), reconcile.Request{NamespacedName: testJobKey.NamespacedName})
	f.requireNoError(err)
	f.reconciler.writeLatency.Store(0)
	return result
}

// assertWrites compares the writes of the last reconcile in any order, since some are concurrent.
func (f *reconcileFixture) assertWrites(expected ...string) {
	f.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(f.writes)), slices.Sorted(slices.Values(expected))) {
		f.Errorf("got writes %q, expected %q", f.writes, expected)
	}
}

func (f *reconcileFixture) getJob() *v1.PyTorchJob {
	f.Helper()
	job := &v1.PyTorchJob{}
	f.requireNoError(f.store.Get(f.Context(), testJobKey.NamespacedName, job))
	return job
}

func (f *reconcileFixture) listPods() []corev1.Pod {
	f.Helper()
	var pods corev1.PodList
	f.requireNoError(f.store.List(f.Context(), &pods))
	return pods.Items
}

// syncPods delivers the stored pods to the tracker, as the watch would.
func (f *reconcileFixture) syncPods() {
	for _, pod := range f.listPods() {
		newEventHandler(f.reconciler.tracker, podKind).OnAdd(toCachedObject(&pod), false)
	}
}

func (f *reconcileFixture) updatePod(name string, change func(*corev1.Pod)) {
	f.Helper()
	pod := &corev1.Pod{}
	f.requireNoError(f.store.Get(f.Context(), client.ObjectKey{Namespace: "ns", Name: name}, pod))
	change(pod)
	status := pod.Status
	f.requireNoError(f.store.Update(f.Context(), pod))
	pod.Status = status
	f.requireNoError(f.store.Status().Update(f.Context(), pod))
	f.syncPods()
}

func (f *reconcileFixture) setPodPhase(name string, phase corev1.PodPhase) {
	f.Helper()
	f.updatePod(name, func(pod *corev1.Pod) { pod.Status.Phase = phase })
}

func (f *reconcileFixture) formatGangSizes() string {
	var sizes []string
	for _, pod := range f.listPods() {
		sizes = append(sizes, strings.TrimPrefix(pod.Name, "j-")+"="+pod.Annotations[wellknown.AnnotationGangSize])
	}
	return strings.Join(sizes, " ")
}

const statusWrite = "status PyTorchJob j"

var loopbackConfig = Config{Loopback: true}

func TestReconcileCreatesEachChildOnceAndThrottlesStatus(t *testing.T) {
	f := newReconcileFixture(t, Config{}, "Master:1 Worker:2", "")
	assertEqual(t, "first requeue", f.reconcileAfter(0).RequeueAfter, initialStatusDelay)
	f.assertWrites("create Service j-pods", "create Service j-master-0",
		"create Pod j-master-0", "create Pod j-worker-0", "create Pod j-worker-1")
	assertEqual(t, "write after the Services", f.writes[2], "create Pod j-master-0")
	assertEqual(t, "gang sizes on a cluster", f.formatGangSizes(), "master-0= worker-0= worker-1=")

	f.reconcileAfter(initialStatusDelay) // The tracker has not observed any child yet.
	f.assertWrites(statusWrite)

	f.setPodPhase("j-master-0", corev1.PodRunning)
	assertEqual(t, "delay of a condition", f.reconcileAfter(0).RequeueAfter, conditionWriteInterval)
	f.assertWrites()
	f.reconcileAfter(conditionWriteInterval)
	f.assertWrites(statusWrite)

	f.setPodPhase("j-worker-0", corev1.PodRunning)
	assertEqual(t, "delay of a count", f.reconcileAfter(0).RequeueAfter, countWriteInterval)
	f.reconciler.writeLatency.Store(int64(25 * time.Millisecond))
	assertEqual(t, "delay of a count with a slow server", f.reconcileAfter(0).RequeueAfter, countWriteInterval+time.Second)
	f.assertWrites()
}

func TestReconcileRecreatesPodThatTheWatchMissed(t *testing.T) {
	f := newReconcileFixture(t, loopbackConfig, "Master:1", "")
	f.reconcileAfter(0)
	f.requireNoError(f.store.Delete(f.Context(), &f.listPods()[0]))
	assertEqual(t, "requeue while the creation is unobserved", f.reconcileAfter(time.Second).RequeueAfter, expectationCheckInterval)
	f.assertWrites(statusWrite)
	f.reconcileAfter(expectationTimeout)
	f.assertWrites("create Pod j-master-0")

	f.reconcileAfter(expectationTimeout) // The pod exists this time, and AlreadyExists is no error.
	f.reconcileAfter(0)
	assertEqual(t, "conditions", formatConditions(&f.getJob().Status), "Created=True:PyTorchJobCreated")
}

func TestReconcileStoresStatusBeforeDeletingPod(t *testing.T) {
	f := newReconcileFixture(t, loopbackConfig, "Master:1", "runPolicy: {cleanPodPolicy: All}")
	f.reconcileAfter(0)
	f.setPodPhase("j-master-0", corev1.PodSucceeded)

	f.writes, f.writeErrors = nil, map[string]error{"status": errors.New("connection reset")}
	if _, err := f.reconciler.Reconcile(f.Context(), reconcile.Request{NamespacedName: testJobKey.NamespacedName}); err == nil {
		t.Error("got no error from a failed status write")
	}
	f.assertWrites(statusWrite)

	f.writeErrors = nil
	f.reconcileAfter(0)
	assertEqual(t, "writes", strings.Join(f.writes, ", "), statusWrite+", delete Pod j-master-0")
	f.reconcileAfter(0) // The tracker has not observed the deletion yet.
	f.assertWrites()
}

func TestReconcileClassifiesCreateErrors(t *testing.T) {
	policyDenial := apierrors.NewInvalid(podKind.GroupKind(), "p", nil)
	policyDenial.ErrStatus.Message = "ValidatingAdmissionPolicy 'p' denied request"
	for name, test := range map[string]struct {
		err            error
		expectedReason string
	}{
		"quota":            {apierrors.NewForbidden(corev1.Resource("pods"), "p", errors.New("exceeded quota")), "FailedCreatePod"},
		"admission policy": {policyDenial, "FailedCreatePod"},
		"timeout":          {apierrors.NewTimeoutError("no response", 1), "FailedCreatePod"},
		"invalid pod":      {apierrors.NewInvalid(podKind.GroupKind(), "p", nil), "PyTorchJobFailedValidation"},
		"oversized pod":    {apierrors.NewRequestEntityTooLargeError("limit is 3145728"), "PyTorchJobFailedValidation"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newReconcileFixture(t, loopbackConfig, "Master:1 Worker:1", "")
			f.writeErrors = map[string]error{"create Pod": test.err}
			f.reconcileAfter(0)
			f.assertWrites("create Pod j-master-0")
			result := f.reconcileAfter(0)
			f.assertWrites(statusWrite)
			last := condition.Last(f.getJob().Status.Conditions)
			assertEqual(t, "reason", last.Reason, test.expectedReason)
			assertEqual(t, "message quotes the error", strings.HasSuffix(last.Message, test.err.Error()), true)
			if last.Type == v1.JobFailed {
				return
			}

			assertEqual(t, "retry delay", result.RequeueAfter, createRetryInterval)
			f.writeErrors = nil
			f.reconcileAfter(createRetryInterval)
			f.assertWrites("create Pod j-master-0", "create Pod j-worker-0")
			f.reconcileAfter(0)
			assertEqual(t, "still waiting", f.getJob().Status.Is(v1.JobWaiting), false)
		})
	}
}

func TestReconcileSendsWritesInBatches(t *testing.T) {
	f := newReconcileFixture(t, loopbackConfig, fmt.Sprint("Worker:", maxBatchSize+3), "")
	f.reconciler.createPod = func(_ context.Context, pod client.Object) error {
		return f.recordWrite("create", pod, func() error { return nil })
	}
	assertEqual(t, "requeue", f.reconcileAfter(0).RequeueAfter, time.Nanosecond)
	assertEqual(t, "pods in the first reconcile", len(f.writes), 1+maxBatchSize)
	f.reconcileAfter(0)
	assertEqual(t, "pods in the second reconcile", len(f.writes), 2)
}

func TestGangSizeOfPendingPodsFollowsEndedReplicas(t *testing.T) {
	f := newReconcileFixture(t, loopbackConfig, "Master:1 Worker:2", "")
	f.reconcileAfter(0)
	assertEqual(t, "at creation", f.formatGangSizes(), "master-0=3 worker-0=3 worker-1=3")
	f.setPodPhase("j-master-0", corev1.PodRunning)
	f.setPodPhase("j-worker-0", corev1.PodSucceeded)
	f.reconcileAfter(time.Second)
	f.assertWrites(statusWrite)
	f.reconcileAfter(0)
	f.assertWrites("patch Pod j-worker-1")
	assertEqual(t, "after a replica has ended", f.formatGangSizes(), "master-0=3 worker-0=3 worker-1=2")

	f.reconcileAfter(0) // The tracker has not observed the patch yet.
	f.assertWrites()
	f.syncPods()
	f.reconcileAfter(0)
	f.assertWrites()
}

func TestGangSizeOfPendingPodsFollowsScaling(t *testing.T) {
	f := newReconcileFixture(t, loopbackConfig, "Worker:2", "elasticPolicy: {minReplicas: 1, maxReplicas: 4}")
	f.reconcileAfter(0)
	for _, step := range []struct {
		workerCount int32
		expected    string
	}{
		{3, "worker-0=3 worker-1=3 worker-2=3"},
		{1, "worker-0=1"},
	} {
		f.syncPods()
		job := f.getJob()
		job.Generation++
		job.Spec.PyTorchReplicaSpecs["Worker"].Replicas = &step.workerCount
		f.requireNoError(f.store.Update(t.Context(), job))
		f.reconcileAfter(0)
		assertEqual(t, fmt.Sprint("with ", step.workerCount, " workers"), f.formatGangSizes(), step.expected)
	}
}

func TestGangSizeIsAddedToPodOfEarlierRelease(t *testing.T) {
	f := newReconcileFixture(t, loopbackConfig, "Master:1 Worker:1", "")
	f.reconcileAfter(0)
	f.updatePod("j-worker-0", func(pod *corev1.Pod) { pod.Annotations = nil })
	f.reconcileAfter(0)
	f.assertWrites("patch Pod j-worker-0")
	assertEqual(t, "gang sizes", f.formatGangSizes(), "master-0=2 worker-0=2")
}

func TestReconcilePatchesOutdatedChildResourceOnce(t *testing.T) {
	f := newReconcileFixture(t, Config{}, "Master:1", "")
	f.reconcileAfter(0)
	service, key := &corev1.Service{}, client.ObjectKey{Namespace: "ns", Name: "j-pods"}
	f.requireNoError(f.store.Get(t.Context(), key, service))
	service.Annotations[trainingpod.AnnotationDigest], service.Spec.PublishNotReadyAddresses = "outdated", false
	f.requireNoError(f.store.Update(t.Context(), service))
	newEventHandler(f.reconciler.tracker, serviceKey.GroupVersionKind).OnAdd(toCachedObject(service), false)

	f.reconcileAfter(0)
	f.assertWrites("patch Service j-pods")
	f.requireNoError(f.store.Get(t.Context(), key, service))
	assertEqual(t, "publishNotReadyAddresses", service.Spec.PublishNotReadyAddresses, true)
	f.reconcileAfter(0) // The tracker has not observed the patch yet.
	f.assertWrites()
}

func TestNamespaceLabelsAreCachedUntilTheTimeout(t *testing.T) {
	f := newReconcileFixture(t, Config{}, "Master:1", "")
	assertEqual(t, "label count of a missing namespace", len(f.reconciler.getNamespaceLabels(t.Context(), "ns")), 0)
	f.requireNoError(f.store.Create(t.Context(), &corev1.Namespace{Name: "ns", Labels: map[string]string{"key": "value"}}))
	assertEqual(t, "label before the timeout", f.reconciler.getNamespaceLabels(t.Context(), "ns")["key"], "")
	f.clock.SetTime(startTime.Add(namespaceCacheTimeout + 1))
	assertEqual(t, "label after the timeout", f.reconciler.getNamespaceLabels(t.Context(), "ns")["key"], "value")
}

func TestEnsureWatchReturnsAfterTheInitialList(t *testing.T) {
	f := newReconcileFixture(t, loopbackConfig, "Master:1 Worker:2", "")
	f.reconcileAfter(0)
	tracker, _ := newTestTracker(t, testJobKey.operatorName)
	// The fake client cannot stream an initial list through a watch.
	clientfeaturestesting.SetFeatureDuringTest(t, clientfeatures.WatchListClient, false)
	watcher := &childWatcher{client: f.store, namespaces: []string{"other", "ns"}, tracker: tracker}
	watcher.startInformer = func(informer toolscache.Controller) { go informer.RunWithContext(t.Context()) }
	f.requireNoError(watcher.ensureWatch(t.Context(), podKind))
	assertEqual(t, "observed pods", len(tracker.getSnapshot(testJobKey, startTime).pods), 3)
}

func TestSendConcurrentlyStopsAfterTheFirstError(t *testing.T) {
	var sentCount atomic.Int32
	expected := errors.New("injected")
	actual := sendConcurrently(make([]int, maxBatchSize), func(int) error {
		sentCount.Add(1)
		return expected
	})
	assertEqual(t, "error", actual, expected)
	assertEqual(t, "only the first concurrent writes were sent", sentCount.Load() <= maxConcurrentWrites, true)
}
