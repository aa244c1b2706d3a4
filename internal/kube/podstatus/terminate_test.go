package podstatus

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestControllerTerminationDiffersFromAUserDeadline(t *testing.T) {
	for _, c := range []struct {
		name, reason              string
		generation                int64
		lastRun                   time.Duration // after a crash; zero if there was none
		isTerminated, isCrashLoop bool
	}{
		{"a deadline in the template", "", 1, 0, false, false},
		{"a deadline in the template, with no generation", "", 0, time.Second, false, false},
		{"terminated", reasonNotNeeded, 1, time.Second, true, false},
		{"terminated in a crash loop", reasonCrashLoop, 2, time.Minute, true, true},
		{"terminated by the first release", "", 2, 0, true, false},
		{"terminated by the first release long after a crash", "", 2, time.Hour, true, false},
		{"terminated by the first release in a crash loop", "", 2, time.Second, true, true},
	} {
		pod := &corev1.Pod{Generation: c.generation, Annotations: map[string]string{annotationTerminationReason: c.reason}}
		pod.Spec.ActiveDeadlineSeconds = new(int64(1))
		if c.lastRun > 0 {
			var status corev1.ContainerStatus
			status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1}
			status.State.Terminated = &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(time.Time{}.Add(c.lastRun))}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
		}
		if IsTerminatedByController(pod) != c.isTerminated || IsTerminatedInCrashLoop(pod) != c.isCrashLoop {
			t.Errorf("%s: IsTerminatedByController is %t and IsTerminatedInCrashLoop is %t",
				c.name, IsTerminatedByController(pod), IsTerminatedInCrashLoop(pod))
		}
	}
}
