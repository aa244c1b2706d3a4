package podstatus

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type podChange func(*corev1.Pod)

func newRunningPod(policy corev1.RestartPolicy) *corev1.Pod {
	return &corev1.Pod{
		Name: "p", Spec: corev1.PodSpec{RestartPolicy: policy},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "main"}}},
	}
}

func exitWith(code int32) podChange {
	return func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}
	}
}

func deleteWithin(seconds int64) podChange {
	return func(pod *corev1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{}, &seconds
	}
}

func preemptPod(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "Preempted"}}
}

func terminatePod(pod *corev1.Pod) {
	pod.Spec.ActiveDeadlineSeconds, pod.Annotations = new(int64(1)), map[string]string{annotationTerminationReason: reasonNotNeeded}
}

func TestClassifyKeepsTheFirstCause(t *testing.T) {
	const never, onFailure, always = corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure, corev1.RestartPolicyAlways
	for name, c := range map[string]struct {
		policy   corev1.RestartPolicy
		changes  []podChange
		isGone   bool
		expected Outcome
	}{
		"running":                  {never, nil, false, Outcome{}},
		"failed":                   {never, []podChange{exitWith(1)}, false, Outcome{HasEnded: true}},
		"failed and restarting":    {onFailure, []podChange{exitWith(1)}, false, Outcome{}},
		"succeeded":                {onFailure, []podChange{exitWith(0)}, false, Outcome{HasEnded: true}},
		"succeeded and restarting": {always, []podChange{exitWith(0)}, false, Outcome{}},
		"failed, then deleted":     {never, []podChange{exitWith(1), deleteWithin(30)}, true, Outcome{HasEnded: true}},
		"deleted, then exited 0": {
			never, []podChange{deleteWithin(30), exitWith(0), deleteWithin(0)}, true, Outcome{true, "deleted", false, false},
		},
		"deleted by force":    {never, []podChange{deleteWithin(0)}, false, Outcome{false, "deleted", true, false}},
		"gone with no notice": {never, nil, true, Outcome{true, "deleted", true, false}},
		"preempted": {
			never, []podChange{preemptPod, deleteWithin(30), exitWith(143)}, false, Outcome{true, "Preempted", false, false},
		},
		"failed, then preempted":  {never, []podChange{exitWith(1), preemptPod}, false, Outcome{HasEnded: true}},
		"terminated":              {never, []podChange{terminatePod, exitWith(143)}, false, Outcome{true, "", false, true}},
		"failed, then terminated": {never, []podChange{exitWith(1), terminatePod}, false, Outcome{HasEnded: true}},
	} {
		var actual Outcome
		pod := newRunningPod(c.policy)
		for _, change := range c.changes {
			change(pod)
			actual = Classify(actual, ObserveOutcome(pod, "main"), false)
		}
		actual = Classify(actual, ObserveOutcome(pod, "main"), c.isGone)
		if actual != c.expected {
			t.Errorf("%s: the outcome is %+v; expected %+v", name, actual, c.expected)
		}
	}
}

func TestGetFailuresExcludesAnInterruptedExit(t *testing.T) {
	pod := newRunningPod(corev1.RestartPolicyOnFailure)
	status := &pod.Status.ContainerStatuses[0]
	status.RestartCount, status.LastTerminationState.Terminated = 2, &corev1.ContainerStateTerminated{ExitCode: 1}
	exitWith(143)(pod)
	if own := GetFailures(pod, "main", false); own.Count != 3 || own.Latest.ExitCode != 143 || !own.IsCurrent {
		t.Errorf("the failures are %+v with latest %+v", own, own.Latest)
	}
	if interrupted := GetFailures(pod, "main", true); interrupted.Count != 2 || interrupted.Latest.ExitCode != 1 || interrupted.IsCurrent {
		t.Errorf("the failures of an interrupted pod are %+v with latest %+v", interrupted, interrupted.Latest)
	}
	if failure := GetLatestFailure(newRunningPod(corev1.RestartPolicyNever)); failure != nil {
		t.Errorf("a running pod has the failure %+v", failure)
	}
}
