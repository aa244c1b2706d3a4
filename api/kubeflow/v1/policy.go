package v1

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// RunPolicy governs a job's life.
//
// +kubebuilder:validation:XValidation:rule="has(self.managedBy) == has(oldSelf.managedBy) && (!has(self.managedBy) || self.managedBy == oldSelf.managedBy)",message="managedBy cannot be changed"
type RunPolicy struct {
	// CleanPodPolicy says which pods are deleted when the job ends. Unset keeps them all, but stops
	// those that can no longer matter.
	CleanPodPolicy *CleanPodPolicy `json:"cleanPodPolicy,omitempty"`
	// TTLSecondsAfterFinished deletes the job that long after it has ended.
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
	// ActiveDeadlineSeconds fails the job that long after its start time.
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds,omitempty"`
	// BackoffLimit bounds the job's retries. Unset means no limit.
	BackoffLimit     *int32            `json:"backoffLimit,omitempty"`
	SchedulingPolicy *SchedulingPolicy `json:"schedulingPolicy,omitempty"`
	// Suspend deletes the job's pods, and starts it afresh once it is false again.
	// +kubebuilder:default=false
	Suspend *bool `json:"suspend,omitempty"`
	// ManagedBy leaves the job to another controller.
	// +kubebuilder:validation:Enum=kubeflow.org/training-operator;kueue.x-k8s.io/multikueue
	ManagedBy *string `json:"managedBy,omitempty"`

	// GroupRestart makes every retry stop all replicas, wait until they have gone and start them
	// again. The Training Operator lacks this field, and those below.
	GroupRestart bool `json:"groupRestart,omitempty"`
	// WaitForAllReplicas lets the job succeed only once every replica has, apart from parameter
	// servers and MPI workers.
	WaitForAllReplicas bool `json:"waitForAllReplicas,omitempty"`
	// IgnoreSidecars takes a replica as ended once its main container has.
	IgnoreSidecars bool `json:"ignoreSidecars,omitempty"`
	// StartLeadFirst creates the other pods only once the lead replica runs. Gang scheduling overrides it.
	StartLeadFirst bool `json:"startLeadFirst,omitempty"`
	// StopReplicasAfterSeconds stops the replicas that still run that long after the job has ended, and keeps their logs.
	// Unset lets those that end by themselves finish.
	// +kubebuilder:validation:Minimum=0
	StopReplicasAfterSeconds *int32 `json:"stopReplicasAfterSeconds,omitempty"`
	// ForceDeleteAfterSeconds removes a pod that is still there that long after its grace period. If
	// its node is only cut off, the old process may run on beside the new one.
	ForceDeleteAfterSeconds *int32 `json:"forceDeleteAfterSeconds,omitempty"`
	// Code is the source that each replica runs, in place of its image's. regatta run --code sets it.
	Code *CodeArchive `json:"code,omitempty"`
}

// SchedulingPolicy is for a gang scheduler, and for Kueue.
type SchedulingPolicy struct {
	MinAvailable *int32 `json:"minAvailable,omitempty"`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="queue cannot be changed"
	Queue                  string               `json:"queue,omitempty"`
	MinResources           *corev1.ResourceList `json:"minResources,omitempty"`
	PriorityClass          string               `json:"priorityClass,omitempty"`
	ScheduleTimeoutSeconds *int32               `json:"scheduleTimeoutSeconds,omitempty"`
}

// CleanPodPolicy says which pods are deleted when a job ends.
type CleanPodPolicy string

// The clean-up policies.
const (
	CleanPodPolicyUndefined CleanPodPolicy = ""
	CleanPodPolicyAll       CleanPodPolicy = "All"
	CleanPodPolicyRunning   CleanPodPolicy = "Running"
	CleanPodPolicyNone      CleanPodPolicy = "None"
)

// The values of ManagedBy.
const (
	KubeflowJobsController = "kubeflow.org/training-operator"
	MultiKueueController   = "kueue.x-k8s.io/multikueue"
)

var managedByPath = field.NewPath("spec", "runPolicy", "managedBy")

// ValidateRunPolicy checks ManagedBy. [Validate] checks a whole job.
func ValidateRunPolicy(policy *RunPolicy) field.ErrorList {
	if known := []string{KubeflowJobsController, MultiKueueController}; policy.ManagedBy != nil && !slices.Contains(known, *policy.ManagedBy) {
		return field.ErrorList{field.NotSupported(managedByPath, *policy.ManagedBy, known)}
	}
	return nil
}

// ValidateRunPolicyUpdate checks that ManagedBy has not changed.
func ValidateRunPolicyUpdate(old, updated *RunPolicy) field.ErrorList {
	return apivalidation.ValidateImmutableField(updated.ManagedBy, old.ManagedBy, managedByPath)
}

// ExpireTime returns when a job is to be deleted, or false if it has not ended or has no TTL.
func ExpireTime(policy *RunPolicy, status *JobStatus) (time.Time, bool) {
	if !status.Finished() || ptr.Deref(policy.TTLSecondsAfterFinished, -1) < 0 || status.CompletionTime == nil {
		return time.Time{}, false
	}
	return status.CompletionTime.Add(time.Duration(*policy.TTLSecondsAfterFinished) * time.Second), true
}

// DurationUntilExpireTime returns how long it is until a job is to be deleted, or -1 for never.
func DurationUntilExpireTime(policy *RunPolicy, status JobStatus) (time.Duration, error) {
	if at, expires := ExpireTime(policy, &status); expires {
		return max(time.Until(at), 0), nil
	}
	if status.Finished() && policy.TTLSecondsAfterFinished != nil {
		return -1, errors.New("the job has ended but has no completionTime")
	}
	return -1, nil
}
