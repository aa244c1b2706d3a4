package statuswriter

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type fakeUpdater struct {
	storedVersion string
	err           error
	callCount     int
}

func (f *fakeUpdater) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	f.callCount++
	object.SetResourceVersion(f.storedVersion)
	return f.err
}

func TestWrite(t *testing.T) {
	now := time.Unix(1000, 0)
	type outcome struct {
		callCount          int
		isWritten, isStale bool
		requeueAfter       time.Duration
	}
	for name, c := range map[string]struct {
		phase        corev1.PodPhase
		delay        time.Duration
		skipThrottle bool
		updater      fakeUpdater
		expected     outcome
	}{
		"unchanged":            {corev1.PodPending, time.Second, true, fakeUpdater{}, outcome{}},
		"throttled":            {corev1.PodRunning, time.Second, false, fakeUpdater{}, outcome{requeueAfter: time.Second}},
		"throttle skipped":     {corev1.PodRunning, time.Second, true, fakeUpdater{storedVersion: "2"}, outcome{1, true, true, 0}},
		"due":                  {corev1.PodRunning, 0, false, fakeUpdater{storedVersion: "2"}, outcome{1, true, true, 0}},
		"pruned by the server": {corev1.PodRunning, 0, false, fakeUpdater{storedVersion: "1"}, outcome{1, true, false, 0}},
		"failed":               {corev1.PodRunning, 0, false, fakeUpdater{err: errors.New("conflict")}, outcome{callCount: 1}},
	} {
		var writer Writer
		cached := &corev1.Pod{ResourceVersion: "1", Status: corev1.PodStatus{Phase: corev1.PodPending}}
		result, err := writer.Write(t.Context(), &c.updater, Update[*corev1.Pod, corev1.PodStatus]{
			Object: cached, GetStatus: func(pod *corev1.Pod) *corev1.PodStatus { return &pod.Status },
			Status: corev1.PodStatus{Phase: c.phase}, NotBefore: now.Add(c.delay), SkipThrottle: c.skipThrottle,
		}, now)
		actual := outcome{c.updater.callCount, result.IsWritten, writer.IsStale(cached), result.RequeueAfter}
		if actual != c.expected || !errors.Is(err, c.updater.err) {
			t.Errorf("%s: the outcome is %+v with error %v; expected %+v", name, actual, err, c.expected)
		}
		if cached.Status.Phase != corev1.PodPending || cached.ResourceVersion != "1" {
			t.Errorf("%s: the cached object was modified", name)
		}
		if (result.Object.Status.Phase == corev1.PodRunning) != result.IsWritten || writer.LastWriteAt.Equal(now) != result.IsWritten {
			t.Errorf("%s: the returned phase is %s and LastWriteAt is %v", name, result.Object.Status.Phase, writer.LastWriteAt)
		}
	}
}
