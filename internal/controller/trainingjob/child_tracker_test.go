package trainingjob

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/render/trainingpod"
)

var (
	pytorchFramework = (&v1.PyTorchJob{}).Parts().Framework
	testJobKey       = jobKey{pytorchFramework.OperatorName(), types.NamespacedName{Namespace: "ns", Name: "j"}}
	serviceKey       = trainingpod.ChildKey{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Service"), Name: "p"}
	startTime        = time.Unix(1e9, 0)
)

// recordingQueue records the delay of each enqueue.
type recordingQueue struct {
	workQueue
	delays []time.Duration
}

func (q *recordingQueue) AddAfter(_ reconcile.Request, delay time.Duration) {
	q.delays = append(q.delays, delay)
}

func newTestTracker(t *testing.T, operatorName string) (*childTracker, *recordingQueue) {
	t.Helper()
	tracker, queue := newChildTracker(), &recordingQueue{}
	if err := tracker.newSource(operatorName).Start(t.Context(), queue); err != nil {
		t.Fatal(err)
	}
	return tracker, queue
}

// newRunningPod returns a pod of testJobKey. An empty uid gives the pod as it is before its creation.
func newRunningPod(name string, uid types.UID) *corev1.Pod {
	return &corev1.Pod{
		Namespace: "ns", Name: name, UID: uid,
		Labels: map[string]string{v1.JobNameLabel: "j", v1.OperatorNameLabel: testJobKey.operatorName},
		Spec:   corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "pytorch"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

func newSummary(name string, uid types.UID) *podSummary {
	return summarizePod(newRunningPod(name, uid), pytorchFramework)
}

func toCachedObject(object any) any {
	cached, _ := transformForCache(object)
	return cached
}

// describeChildren lists the snapshot's children as KIND/NAME=UID, sorted.
func describeChildren(tracker *childTracker, now time.Time) string {
	snapshot := tracker.getSnapshot(testJobKey, now)
	var items []string
	for i, pod := range snapshot.pods {
		kind := "Pod"
		if i < snapshot.deletedPodCount {
			kind = "DeletedPod"
		}
		items = append(items, fmt.Sprintf("%s/%s=%s", kind, pod.name, pod.uid))
	}
	for key, resource := range snapshot.resources {
		items = append(items, fmt.Sprintf("%s/%s=%s", key.Kind, key.Name, resource.uid))
	}
	slices.Sort(items)
	return strings.Join(items, " ")
}

func TestExpectationsAndWatchEventsInAnyOrder(t *testing.T) {
	operations := map[string]func(*childTracker){
		"expect": func(c *childTracker) {
			c.expectPod(testJobKey, newSummary("p", ""), startTime)
			c.expectResource(testJobKey, serviceKey, childResourceSummary{}, startTime)
		},
		"cancel": func(c *childTracker) {
			c.cancelExpectation(testJobKey, newSummary("p", "").getKey())
			c.cancelExpectation(testJobKey, serviceKey)
		},
	}
	for _, uid := range []types.UID{"old", "new"} {
		for verb, isDeleted := range map[string]bool{"add-": false, "delete-": true} {
			operations[verb+string(uid)] = func(c *childTracker) {
				c.observePod(testJobKey, newSummary("p", uid), isDeleted)
				c.observeResource(testJobKey, serviceKey, childResourceSummary{uid: uid}, isDeleted)
			}
		}
	}
	const placeholders, created = "Pod/p= Service/p=", "Pod/p=new Service/p=new"
	for _, test := range []struct{ sequence, expected, expectedAfterTimeout string }{
		{"expect", placeholders, ""},
		{"expect add-new", created, created},
		{"add-new expect", created, created},
		{"expect cancel", "", ""},
		{"expect add-new cancel", created, created},
		{"expect cancel add-new", created, created},
		{"expect add-new delete-new", "DeletedPod/p=new", "DeletedPod/p=new"},
		{"expect delete-old", "DeletedPod/p=old " + placeholders, "DeletedPod/p=old"},
		{"add-new delete-old", "DeletedPod/p=old " + created, "DeletedPod/p=old " + created},
	} {
		tracker, _ := newTestTracker(t, testJobKey.operatorName)
		for name := range strings.FieldsSeq(test.sequence) {
			operations[name](tracker)
		}
		hasExpectations := tracker.getSnapshot(testJobKey, startTime).hasExpectations
		assertEqual(t, test.sequence+": hasExpectations", hasExpectations, strings.Contains(test.expected, placeholders))
		assertEqual(t, test.sequence, describeChildren(tracker, startTime.Add(expectationTimeout-1)), test.expected)
		actual := describeChildren(tracker, startTime.Add(expectationTimeout))
		assertEqual(t, test.sequence+" after the timeout", actual, test.expectedAfterTimeout)
	}
}

func TestConcurrentExpectationsAndWatchEventsLeaveNoPlaceholder(t *testing.T) {
	const podCount = 200
	tracker, _ := newTestTracker(t, testJobKey.operatorName)
	var group sync.WaitGroup
	for i := range podCount {
		name := fmt.Sprint(i)
		group.Go(func() { tracker.expectPod(testJobKey, newSummary(name, ""), startTime) })
		group.Go(func() { tracker.observePod(testJobKey, newSummary(name, "uid"), false) })
		group.Go(func() { tracker.getSnapshot(testJobKey, startTime) })
	}
	group.Wait()
	assertEqual(t, "hasExpectations", tracker.getSnapshot(testJobKey, startTime).hasExpectations, false)
	assertEqual(t, "observed pods", strings.Count(describeChildren(tracker, startTime), "=uid"), podCount)
}

func TestPodDeletedAfterSnapshotIsKept(t *testing.T) {
	tracker, _ := newTestTracker(t, testJobKey.operatorName)
	tracker.observePod(testJobKey, newSummary("a", "1"), true)
	snapshot := tracker.getSnapshot(testJobKey, startTime)
	tracker.observePod(testJobKey, newSummary("b", "2"), true)
	tracker.forgetDeletedPods(testJobKey, snapshot.deletedPodCount)
	assertEqual(t, "children", describeChildren(tracker, startTime), "DeletedPod/b=2")
}

func TestTrackerReleasesJobsWithoutChildren(t *testing.T) {
	tracker, _ := newTestTracker(t, testJobKey.operatorName)
	tracker.expectPod(testJobKey, newSummary("expected", ""), startTime)
	tracker.observePod(testJobKey, newSummary("deleted", "1"), true)
	tracker.forgetJob(testJobKey, startTime)
	assertEqual(t, "jobs after forgetJob", len(tracker.jobs), 0)

	tracker, _ = newTestTracker(t, "other-controller")
	tracker.observePod(testJobKey, newSummary("deleted", "1"), true)
	assertEqual(t, "jobs of a kind without a controller", len(tracker.jobs), 0)
}

func TestFirstCauseOfPodEndIsKept(t *testing.T) {
	changes := map[string]func(*corev1.Pod){
		"run":  func(*corev1.Pod) {},
		"exit": func(pod *corev1.Pod) { setExitCode(pod, 1) },
		"delete": func(pod *corev1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: startTime}, new(int64(30))
		},
		"terminate": func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds, pod.Generation = new(int64(1)), 2 },
	}
	for sequence, expected := range map[string]podstatus.Outcome{
		"run":                {HasEnded: true, DisruptionReason: podstatus.ReasonDeleted, IsForced: true},
		"run exit delete":    {HasEnded: true},
		"run delete exit":    {HasEnded: true, DisruptionReason: podstatus.ReasonDeleted},
		"run exit terminate": {HasEnded: true, IsTerminatedByController: true},
	} {
		tracker, _ := newTestTracker(t, testJobKey.operatorName)
		handler, pod := newEventHandler(tracker, podKind), newRunningPod("p", "1")
		for name := range strings.FieldsSeq(sequence) {
			changes[name](pod)
			handler.OnAdd(toCachedObject(pod), false)
		}
		handler.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: toCachedObject(pod)})
		assertEqual(t, sequence, tracker.getSnapshot(testJobKey, startTime).pods[0].Outcome, expected)
	}
}

func TestRelistReportsRecreatedPodAsDeleted(t *testing.T) {
	tracker, _ := newTestTracker(t, testJobKey.operatorName)
	handler, previous := newEventHandler(tracker, podKind), toCachedObject(newRunningPod("p", "old"))
	handler.OnAdd(previous, true)
	handler.OnUpdate(previous, toCachedObject(newRunningPod("p", "new")))
	assertEqual(t, "children", describeChildren(tracker, startTime), "DeletedPod/p=old Pod/p=new")
}

func TestDebounceDependsOnTheChange(t *testing.T) {
	tracker, queue := newTestTracker(t, testJobKey.operatorName)
	tracker.expectResource(testJobKey, serviceKey, childResourceSummary{digest: "d"}, startTime)
	tracker.observeResource(testJobKey, serviceKey, childResourceSummary{uid: "1", digest: "d"}, false)
	assertEqual(t, "enqueues for an expected Service", len(queue.delays), 0)

	pod := newRunningPod("p", "2")
	tracker.observePod(testJobKey, summarizePod(pod, pytorchFramework), false)
	tracker.observePod(testJobKey, summarizePod(pod, pytorchFramework), false)
	setExitCode(pod, 0)
	tracker.observePod(testJobKey, summarizePod(pod, pytorchFramework), false)
	assertEqual(t, "delays for a start, an identical update and an exit", fmt.Sprint(queue.delays), "[200.05ms 10.05ms]")
}
