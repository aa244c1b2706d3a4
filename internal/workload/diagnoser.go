package workload

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// Finding is one reason why an object is stuck or has failed.
type Finding struct {
	// Reason is a documented constant for programs, such as OutOfMemory or Quota.
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
	// Lines is the end of the failed container's output.
	Lines []string `json:"lines,omitempty"`
	Fix   string   `json:"fix"`
}

// FindingLineCount is the maximum length of Finding.Lines.
const FindingLineCount = 8

// Diagnoser holds the diagnostic rules that apply to every kind, and collects findings. The package inspect/diagnose implements it.
type Diagnoser interface {
	LogReader
	// Add records a finding, unless there is one with its reason.
	Add(Finding)
	// RecordError keeps the error of a read, unless the object is missing or the user may not read it.
	RecordError(error)

	// ReportInvalidSpec adds the finding for a spec that a controller has rejected.
	ReportInvalidSpec(cause string)
	// ReportDeadline adds the finding for an exceeded deadline.
	ReportDeadline(cause string)
	// ReportWaiting adds the finding for the reason that a controller, the scheduler or a node gives for a wait.
	ReportWaiting(object client.Object, reason, cause string)
	// ReportSuspended adds the finding for an object that its user or Kueue has suspended.
	ReportSuspended(ctx context.Context, object client.Object)

	// CheckFailedPods reports the first of pods to have failed.
	CheckFailedPods(ctx context.Context, pods []corev1.Pod)
	// CheckPendingPods reports the pods that cannot start, and returns whether there are any.
	CheckPendingPods(ctx context.Context, pods []corev1.Pod) (isBlocked bool)
	// CheckPodCreation reports a FailedCreate event of an object, and returns whether there is one.
	CheckPodCreation(ctx context.Context, object client.Object) (isBlocked bool)

	// ClassifyFailure returns the finding for a failure. logName is the argument of regatta logs that prints its output.
	ClassifyFailure(subject, logName string, failure *v1beta1.Failure) Finding
	// ReadLastLines returns the end of the latest failed run of a container of owner, if that log still exists.
	ReadLastLines(ctx context.Context, owner client.Object, podName, container string) []string
}

// DescribeWaiting returns the sentence for an object that waits for the reason in message.
func DescribeWaiting(name, message string) string { return name + " is waiting: " + message }
