package v1

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/api/condition"
)

// JobStatus is the progress and the result of a job.
type JobStatus struct {
	// Conditions holds the one that changed last at its end.
	Conditions      []JobCondition                 `json:"conditions,omitempty"`
	ReplicaStatuses map[ReplicaType]*ReplicaStatus `json:"replicaStatuses,omitempty"`
	// StartTime is when the job was first seen, or last resumed.
	StartTime      *metav1.Time `json:"startTime,omitempty"`
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
	// LastReconcileTime is never set.
	LastReconcileTime *metav1.Time `json:"lastReconcileTime,omitempty"`

	// Retries counts what BackoffLimit bounds: restarted containers, replaced pods and group restarts.
	// The Training Operator lacks this field, and those below.
	Retries int32 `json:"retries,omitempty"`
	// FirstFailure is the first time that a replica failed of its own accord.
	FirstFailure *ReplicaFailure `json:"firstFailure,omitempty"`
	// Attempt goes up with each group restart and suspension. Pods of earlier attempts count for nothing.
	Attempt int32 `json:"attempt,omitempty"`
	// Backoff delays the replacement of failed pods.
	Backoff *Backoff `json:"backoff,omitempty"`
	// PodRestarts holds, for each pod that exists, how many of its container restarts are in Retries.
	PodRestarts map[types.UID]int32 `json:"podRestarts,omitempty"`
	// DismissedPods lists the pods that have been accounted for and are to go, or have lately gone.
	DismissedPods []types.UID `json:"dismissedPods,omitempty"`
}

// ReplicaStatus counts the pods of one role.
type ReplicaStatus struct {
	// Active counts those that run, also after the job has ended.
	Active    int32 `json:"active,omitempty"`
	Succeeded int32 `json:"succeeded,omitempty"`
	Failed    int32 `json:"failed,omitempty"`
	// LabelSelector is never set.
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
	// Selector matches the role's pods.
	Selector string `json:"selector,omitempty"`
	// SucceededIndexes lists the replicas that never run again, like 0-3,7. The Training Operator lacks this field.
	SucceededIndexes string `json:"succeededIndexes,omitempty"`
	// FailedIndexes lists the replicas of a finished job that failed for good. If the job has succeeded, it omits the
	// roles that are not waited for, such as parameter servers. The Training Operator lacks this field, and the next.
	FailedIndexes string `json:"failedIndexes,omitempty"`
	// UnfinishedIndexes lists the replicas of a succeeded job that end by themselves, and have neither succeeded nor failed.
	UnfinishedIndexes string `json:"unfinishedIndexes,omitempty"`
}

// ReplicaFailure is how a replica failed.
type ReplicaFailure struct {
	Pod       string `json:"pod"`
	Container string `json:"container,omitempty"`
	// ExitCode is 128 plus the signal's number if a signal ended the program, and 0 if it never ran.
	ExitCode int32  `json:"exitCode,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
}

// String says in a few words what happened to which replica.
func (f *ReplicaFailure) String() string {
	text := f.Pod + " failed"
	if f.ExitCode != 0 {
		text = fmt.Sprintf("%s exited with code %d", f.Pod, f.ExitCode)
	}
	if f.Message != "" {
		return text + " (" + f.Message + ")"
	} else if f.Reason != "" && f.Reason != "Error" {
		return text + " (" + f.Reason + ")"
	}
	return text
}

// Backoff is a delay that doubles while failures keep coming.
type Backoff struct {
	Round int32            `json:"round"`
	Until metav1.MicroTime `json:"until"`
}

// JobCondition is one aspect of a job's state. The package condition reads and sets them.
type JobCondition condition.Condition

// JobConditionType names an aspect of a job's state.
type JobConditionType = condition.Type

// The condition types. Each one's reason is the job's kind and the type, such as TFJobRunning.
const (
	JobCreated    JobConditionType = "Created"
	JobRunning    JobConditionType = "Running"
	JobRestarting JobConditionType = "Restarting"
	JobSucceeded  JobConditionType = "Succeeded"
	JobFailed     JobConditionType = "Failed"
	JobSuspended  JobConditionType = "Suspended"
	// JobWaiting is there while something holds the job up, which its reason names. The Training Operator lacks it.
	JobWaiting JobConditionType = "Waiting"
)

// Is reports whether the condition of a type holds.
func (s *JobStatus) Is(t JobConditionType) bool { return condition.IsTrue(s.Conditions, t) }

// Finished reports whether the job has succeeded or failed. Some of its pods may still run.
func (s *JobStatus) Finished() bool { return s.Is(JobSucceeded) || s.Is(JobFailed) }
