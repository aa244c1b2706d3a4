package receiver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/store"
)

// fakeCluster is a cluster in which the namespaces a and b each have a Trial named t, and b has two more.
type fakeCluster struct {
	*testing.T
	client.Client
	lostReplyCount atomic.Int32
	writeCount     atomic.Int32
}

func newFakeCluster(t *testing.T) *fakeCluster {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, batchv1.AddToScheme, v1beta1.AddToScheme, regatta.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	var objects []client.Object
	addPod := func(namespace, trial, ip string, owner client.Object) *corev1.Pod {
		p := &corev1.Pod{
			Namespace: namespace, Name: "pod-" + ip, UID: types.UID(ip), Labels: map[string]string{v1beta1.LabelTrial: trial},
			CreationTimestamp: metav1.Now(),
			Spec:              corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
				ContainerStatuses: []corev1.ContainerStatus{
					{Name: "main", ContainerID: "run-1", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
				}},
		}
		objects = append(objects, p)
		if owner != nil {
			p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, batchv1.SchemeGroupVersion.WithKind("Job"))}
		}
		return p
	}
	for i, key := range []client.ObjectKey{
		{Namespace: "a", Name: "t"}, {Namespace: "b", Name: "t"}, {Namespace: "b", Name: "only-b"}, {Namespace: "b", Name: "invalid"},
	} {
		trial := &v1beta1.Trial{Namespace: key.Namespace, Name: key.Name, UID: types.UID(key.String()), Spec: v1beta1.TrialSpec{
			Objective: &v1beta1.ObjectiveSpec{Type: v1beta1.ObjectiveTypeMinimize, ObjectiveMetricName: "loss"}, PrimaryContainerName: "main",
			RunSpec:          &unstructured.Unstructured{Object: map[string]any{"apiVersion": "batch/v1", "kind": "Job"}},
			SuccessCondition: "a", FailureCondition: "b",
			MetricsCollector: v1beta1.MetricsCollectorSpec{Collector: &v1beta1.CollectorSpec{Kind: v1beta1.PushCollector}},
		}}
		if key.Name == "invalid" {
			trial.Spec.Objective = nil
		}
		job := &batchv1.Job{Name: trial.Name, Namespace: trial.Namespace}
		job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(trial, v1beta1.TrialKind)}
		job.UID = "job-" + trial.UID
		objects = append(objects, trial, job)
		addPod(key.Namespace, key.Name, fmt.Sprint("10.0.0.", i+1), job)
		if i == 0 {
			addPod("a", "t", "10.0.1.1", nil) // It has only the label.
			addPod("a", "t", "10.0.1.2", job).Status.Phase = corev1.PodFailed
			addPod("a", "t", "10.0.1.3", job).Spec.HostNetwork = true
		}
	}
	c := &fakeCluster{T: t}
	c.Client = fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).
		WithIndex(&v1beta1.Trial{}, nameIndex, getNameIndexKeys).
		WithIndex(&corev1.Pod{}, trialpod.IndexName, trialpod.GetIndexKeys).
		WithIndex(&corev1.Pod{}, "status.podIP", func(o client.Object) []string { return []string{string(o.GetUID())} }).
		WithInterceptorFuncs(interceptor.Funcs{Update: func(
			ctx context.Context, next client.WithWatch, o client.Object, _ ...client.UpdateOption,
		) error {
			err := next.Update(ctx, o)
			c.writeCount.Add(1)
			if err == nil && c.lostReplyCount.Load() > 0 {
				c.lostReplyCount.Add(-1)
				return errors.New("the reply was lost")
			}
			return err
		}}).Build()
	return c
}

// newReplica returns a receiver. If willCrash is true, it never flushes its buffers.
func (c *fakeCluster) newReplica(willCrash bool, shutdownStarted chan struct{}) *receiver {
	r := &receiver{
		client: c, apiReader: c, store: store.Store{Writer: c, APIReader: c}, shutdownStarted: shutdownStarted, buffers: utilcache.NewExpiring(),
	}
	r.startFlusher = func(b *reportBuffer) {
		if !willCrash {
			go r.runFlushLoop(c.Context(), b)
		}
	}
	return r
}

func newAddress(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip)} }

// pushLosses reports the losses from first to last for the Trial a/t, each in its own call.
func (c *fakeCluster) pushLosses(r *receiver, first, last int) {
	for loss := first; loss <= last; loss++ {
		samples := []parse.Sample{{Time: time.Now(), Name: "loss", Value: fmt.Sprint(loss)}}
		if err := r.Report(c.Context(), newAddress("10.0.0.1"), "t", samples); err != nil {
			c.Fatal(err)
		}
	}
}

func formatValues(samples []parse.Sample) (text string) {
	for _, s := range samples {
		text += s.Value + " "
	}
	return strings.TrimSpace(text)
}

func (c *fakeCluster) expectStored(expected string, isOpen, hasGap bool) {
	c.Helper()
	var curves regatta.TrialCurves
	err := c.Get(c.Context(), client.ObjectKey{Namespace: "a", Name: "t"}, &curves)
	samples, samplesErr := parse.GetSamples(curves.Pushed)
	if err = errors.Join(err, samplesErr); err != nil {
		c.Fatal(err)
	}
	if s := curves.Pushed[0]; formatValues(samples) != expected || s.Open != isOpen || s.Gap != hasGap {
		c.Errorf("%q is stored, open %v, gap %v; expected %q, %v, %v", formatValues(samples), s.Open, s.Gap, expected, isOpen, hasGap)
	}
}

func TestACallerWritesOnlyItsOwnTrialAndReadsOnlyItsNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFakeCluster(t).newReplica(false, nil)
		for call, allowed := range map[[2]string]bool{
			{"10.0.0.1", "t"}: true, {"10.0.0.2", "t"}: true, {"10.0.0.3", "only-b"}: true,
			{"10.0.0.1", "only-b"}: false, {"10.0.0.1", "b/t"}: false, {"10.0.0.2", "only-b"}: false,
			{"10.0.0.1", "none"}: false, {"10.0.0.4", "invalid"}: false,
			{"10.0.1.1", "t"}: false, {"10.0.1.2", "t"}: false, {"10.0.1.3", "t"}: false, {"10.9.9.9", "t"}: false,
			{"127.0.0.1", "t"}: false,
		} {
			err := r.Report(t.Context(), newAddress(call[0]), call[1], []parse.Sample{{Name: "loss", Value: call[0]}})
			if allowed && err != nil || !allowed && !errors.Is(err, dbmanager.ErrPermissionDenied) {
				t.Errorf("the report %v gave %v", call, err)
			}
		}
		for call, expected := range map[[2]string]string{
			{"10.0.1.1", "t"}: "10.0.0.1", {"10.0.0.3", "t"}: "10.0.0.2", {"127.0.0.1", "only-b"}: "10.0.0.3", {"::1", "b/t"}: "10.0.0.2",
			{"10.0.0.1", "only-b"}: "", {"10.0.0.1", "b/t"}: "", {"10.0.1.2", "t"}: "", {"10.0.1.3", "t"}: "",
			{"127.0.0.6", "only-b"}: "", {"127.0.0.1", "t"}: "",
		} {
			samples, err := r.GetSamples(t.Context(), newAddress(call[0]), call[1])
			if formatValues(samples) != expected || errors.Is(err, dbmanager.ErrPermissionDenied) != (expected == "") {
				t.Errorf("the read %v gave %q, %v; expected %q", call, formatValues(samples), err, expected)
			}
		}
	})
}

func TestFastReportsAreBufferedOnlyWhileTheirSourceIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t)
		r := c.newReplica(false, nil)
		c.pushLosses(r, 1, 5)
		c.expectStored("1 2 3 4 5", false, false)
		c.pushLosses(r, 6, 9)
		c.expectStored("1 2 3 4 5 6", true, false)
		c.lostReplyCount.Store(2)
		time.Sleep(time.Minute)
		c.expectStored("1 2 3 4 5 6 7 8 9", false, false)
		before := c.writeCount.Load()
		time.Sleep(time.Hour)
		if c.writeCount.Load() != before {
			t.Errorf("%d writes were made with no new report", c.writeCount.Load()-before)
		}
	})
}

func TestReportsStayInOrderFromOneReplicaToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, shutdownStarted := newFakeCluster(t), make(chan struct{})
		c.pushLosses(c.newReplica(false, shutdownStarted), 1, 8)
		close(shutdownStarted)
		c.pushLosses(c.newReplica(false, nil), 9, 10)
		c.expectStored("1 2 3 4 5 6 7 8 9 10", false, false)
	})
}

func TestTheBufferOfACrashedReplicaShowsAsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t)
		c.pushLosses(c.newReplica(true, nil), 1, 8)
		c.pushLosses(c.newReplica(false, nil), 9, 9)
		c.expectStored("1 2 3 4 5 6 9", false, true)
	})
}

func TestAContainersEarlierRunNeverReplacesItsLatest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t)
		r, pod := c.newReplica(false, nil), &corev1.Pod{}
		c.pushLosses(r, 1, 8)
		synctest.Wait()
		err := c.Get(t.Context(), client.ObjectKey{Namespace: "a", Name: "pod-10.0.0.1"}, pod)
		pod.Status.ContainerStatuses[0].ContainerID = "run-2"
		if err = errors.Join(err, c.Status().Update(t.Context(), pod)); err != nil {
			t.Fatal(err)
		}
		c.pushLosses(r, 20, 20)
		time.Sleep(time.Minute)
		c.expectStored("20", false, false)
	})
}

func TestSavingLogsKeepsThePushedMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, trial := newFakeCluster(t), &v1beta1.Trial{}
		r := c.newReplica(false, nil)
		c.pushLosses(r, 1, 2)
		format, err := parse.NewFormat([]string{"loss"}, nil)
		if err := errors.Join(err, c.Get(t.Context(), client.ObjectKey{Namespace: "a", Name: "t"}, trial)); err != nil {
			t.Fatal(err)
		}
		log := parse.NewLog(format)
		err = log.Read(strings.NewReader("2027-01-01T00:00:00Z loss=7\n"), true, func() {})
		if err := errors.Join(err, r.store.SaveLogs(t.Context(), trial, []store.Log{{Log: log, Pod: "p"}})); err != nil {
			t.Fatal(err)
		}
		c.pushLosses(r, 3, 3)
		c.expectStored("1 2 3", false, false)
		if samples, err := r.GetSamples(t.Context(), newAddress("10.0.0.1"), "t"); err != nil || formatValues(samples) != "7" {
			t.Errorf("the samples of the log are %v (%v); expected 7", samples, err)
		}
	})
}
