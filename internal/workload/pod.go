package workload

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/internal/kube/podstatus"
)

var podKind = Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Pod"), Role: RoleChild, IsNumerous: true, IsUndeletable: true}

type podAdapter struct{ Defaults[*corev1.Pod] }

func (a podAdapter) GetStatus() Status {
	pod, failure := a.Object, podstatus.GetLatestFailure(a.Object)
	pendingReason, _ := podstatus.GetPendingReason(pod)
	status := Status{
		State: string(pod.Status.Phase), Result: cmp.Or(pod.Status.Reason, pendingReason),
		IsDone: podstatus.IsTerminal(pod), IsSucceeded: pod.Status.Phase == corev1.PodSucceeded,
	}
	switch {
	case podstatus.IsTerminatedInCrashLoop(pod) && failure != nil:
		status.State, status.Result = string(corev1.PodFailed), ""
	case podstatus.IsTerminatedByController(pod) && pod.Status.Phase == corev1.PodFailed:
		status.State, status.Result, status.RedactedResult = "Stopped", "no longer needed", "no longer needed"
	}
	if failure != nil && status.Result == "" {
		status.Result = failure.Summary()
		if failure.ExitCode != 0 {
			status.RedactedResult = fmt.Sprint("exit code ", failure.ExitCode)
		}
	}
	return status
}

func (a podAdapter) Describe() string {
	status := GetStatus(a.Object)
	if !podstatus.IsTerminatedByController(a.Object) {
		status.Result = cmp.Or(a.Object.Status.Message, status.Result)
	}
	return fmt.Sprintf("%s: %s\n", GetTitle(a.Object), strings.TrimSuffix(status.State+", "+status.Result, ", "))
}

func (a podAdapter) ListLogSources(context.Context, *Client, bool) ([]LogSource, error) {
	return []LogSource{{PodName: a.Object.Name, Container: a.Object.Spec.Containers[0].Name, Pod: a.Object}}, nil
}

func (a podAdapter) Diagnose(ctx context.Context, _ *Client, d Diagnoser) {
	d.CheckFailedPods(ctx, []corev1.Pod{*a.Object})
	d.CheckPendingPods(ctx, []corev1.Pod{*a.Object})
}
