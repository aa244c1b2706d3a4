package jobexecutor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	trialcontroller "github.com/regatta-ml/regatta/internal/controller/trial"
)

var now = time.Unix(1e9, 0)

// newTracker takes the name of a pod, followed by the changes that it goes through.
func newTracker(history string) *podTracker {
	name, changes, _ := strings.Cut(history, " ")
	tracker := &podTracker{jobUID: "job", container: "main", isRead: true}
	pod := &corev1.Pod{Name: name, UID: types.UID(history), Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
	for change := range strings.FieldsSeq(changes) {
		pod = pod.DeepCopy()
		switch change {
		case "exit0", "exit1":
			exit := &corev1.ContainerStateTerminated{ExitCode: int32(change[4] - '0')}
			pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: exit}
		case "proxy":
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: "proxy"})
		case "deleted":
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{}, new(int64(30))
		case "evicted":
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
		default:
			pod.Status.Phase = corev1.PodPhase(change)
		}
		tracker.update(pod, now)
	}
	return tracker
}

// describeExecution returns the phase, the number of failures, the flags, and the state of each attempt.
func describeExecution(execution trialcontroller.Execution) string {
	failureCount, _ := execution.CountFailures()
	text := fmt.Sprint([]string{"NotStarted", "Unknown", "Queued", "Running", "Succeeded", "Failed"}[execution.Phase], " ", failureCount)
	if execution.IsDisrupted {
		text += " disrupted"
	}
	if execution.NeedsSync {
		text += " sync"
	}
	for _, attempt := range execution.Attempts {
		switch {
		case !attempt.IsCurrent:
			text += " replaced"
		case attempt.IsAborted:
			text += " aborted"
		default:
			text += " valid"
		}
	}
	return text
}

func TestNewExecution(t *testing.T) {
	running := trialcontroller.Execution{Phase: trialcontroller.PhaseRunning}
	succeeded := trialcontroller.Execution{Phase: trialcontroller.PhaseSucceeded}
	failed := trialcontroller.Execution{Phase: trialcontroller.PhaseFailed, Reason: batchv1.JobReasonBackoffLimitExceeded}
	timedOut := trialcontroller.Execution{Phase: trialcontroller.PhaseFailed, Reason: batchv1.JobReasonDeadlineExceeded}
	for name, c := range map[string]struct {
		result                           trialcontroller.Execution
		pods, expected                   string
		elapsed                          time.Duration
		hasCustomCondition, isThirdParty bool
	}{
		"the container decides before the Job": {result: running, pods: "a exit0", expected: "Succeeded 0 valid"},
		"but not under a custom condition":     {result: running, pods: "a exit0", hasCustomCondition: true, expected: "Running 0 valid"},
		"a sidecar delays success":             {result: running, pods: "a proxy exit0", expected: "Running 0 valid"},
		"until its timeout": {
			result: running, pods: "a proxy exit0", elapsed: sidecarExitTimeout, expected: "Succeeded 0 valid"},
		"a sidecar hides no failure":            {result: running, pods: "a proxy exit1", elapsed: time.Hour, expected: "Running 1 sync aborted"},
		"a retry succeeds":                      {result: running, pods: "a exit1 Failed,b exit0", expected: "Succeeded 1 aborted valid"},
		"a failure precedes a deletion":         {result: failed, pods: "a exit1 Failed deleted", expected: "Failed 1 aborted"},
		"a deletion precedes a failure":         {result: failed, pods: "a deleted exit1 Failed", expected: "Failed 0 disrupted aborted"},
		"an eviction precedes a failure":        {result: failed, pods: "a evicted exit1 Failed", expected: "Failed 0 disrupted aborted"},
		"an eviction precedes a success":        {result: succeeded, pods: "a evicted exit0", expected: "Succeeded 0 disrupted aborted"},
		"a recreated pod replaces the original": {result: running, pods: "a exit0 Succeeded,a Running", expected: "Running 0 replaced valid"},
		"a deadline is no disruption":           {result: timedOut, pods: "a deleted", expected: "Failed 0 aborted"},
		"another kind deletes its own pods":     {result: failed, pods: "a deleted", isThirdParty: true, expected: "Failed 0 aborted"},
		"but does not evict them":               {result: failed, pods: "a evicted", isThirdParty: true, expected: "Failed 0 disrupted aborted"},
	} {
		trial := &v1beta1.Trial{}
		trial.Spec.SuccessCondition, trial.Spec.FailureCondition = v1beta1.JobSuccessCondition, v1beta1.JobFailureCondition
		if c.hasCustomCondition {
			trial.Spec.FailureCondition = "status"
		}
		var job client.Object = &batchv1.Job{Spec: batchv1.JobSpec{BackoffLimit: new(int32(0))}}
		if c.isThirdParty {
			job = &unstructured.Unstructured{}
		}
		job.SetUID("job")
		state := &trialState{}
		for history := range strings.SplitSeq(c.pods, ",") {
			state.metrics.pods = append(state.metrics.pods, newTracker(history))
		}
		state.latest = observedJob{job: job, result: c.result, currentPods: state.metrics.getCurrentPods(job)}
		if actual := describeExecution(state.newExecution(trial, now.Add(c.elapsed))); actual != c.expected {
			t.Errorf("%s: the execution is %q; expected %q", name, actual, c.expected)
		}
	}
}

func TestARankThatFailsAsItsJobIsPreemptedHasNotFailed(t *testing.T) {
	for isQueued, expected := range map[bool]int32{false: 1, true: 0} {
		metrics := metricsTracker{isJobQueued: isQueued, pods: []*podTracker{newTracker("a Running")}}
		failedPod := *newTracker("a exit1 Failed").Pod
		failedPod.UID = metrics.pods[0].UID
		metrics.update([]corev1.Pod{failedPod}, now)
		if actual := metrics.pods[0].newAttempt().FailureCount; actual != expected {
			t.Errorf("with isQueued=%t, it has failed %d times; expected %d", isQueued, actual, expected)
		}
	}
}

func TestAConditionNeedsAnObjectOrANonEmptyArray(t *testing.T) {
	job := []byte(`{"status": {"phase": "Succeeded", "ok": true, "conditions": [{"type": "Complete", "status": "False"}]}}`)
	for condition, expected := range map[string]bool{
		`status.[@this].#(phase=="Succeeded")#`: true,
		`status.conditions.0`:                   true,
		`status.[@this].#(phase=="Failed")#`:    false,
		`status.ok`:                             false,
		v1beta1.JobSuccessCondition:             false,
	} {
		if _, actual := matchCondition(job, condition); actual != expected {
			t.Errorf("%s gave %v", condition, actual)
		}
	}
}

func TestPodsMatchJobStatusOnlyOnceAllAreTerminal(t *testing.T) {
	job := &batchv1.Job{UID: "job", Status: batchv1.JobStatus{
		Succeeded: 1, Failed: 1, Conditions: []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}},
	}}
	owners := []metav1.OwnerReference{*metav1.NewControllerRef(job, batchJobKind)}
	for phases, expected := range map[string]bool{"Failed Succeeded": true, "Failed Running": false, "Failed": false, "": false} {
		var pods []corev1.Pod
		for phase := range strings.FieldsSeq(phases) {
			pods = append(pods, corev1.Pod{OwnerReferences: owners, Status: corev1.PodStatus{Phase: corev1.PodPhase(phase)}})
		}
		if podsMatchJobStatus(pods, job) != expected {
			t.Errorf("with the pods %q, the result is not %t", phases, expected)
		}
	}
}
