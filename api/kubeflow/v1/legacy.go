package v1

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names that TFJob had while it was the only kind in its package.
const (
	Kind     = TFJobKind
	Plural   = TFJobPlural
	Singular = TFJobSingular

	DefaultContainerName = TFJobDefaultContainerName
	DefaultPortName      = TFJobDefaultPortName
	DefaultPort          = TFJobDefaultPort
	DefaultRestartPolicy = TFJobDefaultRestartPolicy

	TFReplicaTypeChief  = TFJobReplicaTypeChief
	TFReplicaTypeWorker = TFJobReplicaTypeWorker
	TFReplicaTypePS     = TFJobReplicaTypePS
	TFReplicaTypeEval   = TFJobReplicaTypeEval

	TFJobCreated    = JobCreated
	TFJobRunning    = JobRunning
	TFJobRestarting = JobRestarting
	TFJobSucceeded  = JobSucceeded
	TFJobFailed     = JobFailed
)

// The same for its types.
//
//nolint:revive // each is documented under its present name
type (
	TFJobStatus        = JobStatus
	TFJobCondition     = JobCondition
	TFJobConditionType = JobConditionType
	TFReplicaSpec      = ReplicaSpec
	TFReplicaStatus    = ReplicaStatus
	TFReplicaType      = ReplicaType
)

// SchemeGroupVersionKind is that of TFJob.
var SchemeGroupVersionKind = SchemeGroupVersion.WithKind(TFJobKind)

// IsLegacyTFJob reports whether a kind is a version of TFJob from before v1.
func IsLegacyTFJob(kind schema.GroupVersionKind) bool {
	return kind.GroupKind() == SchemeGroupVersionKind.GroupKind() && slices.Contains([]string{"v1alpha2", "v1beta1", "v1beta2"}, kind.Version)
}

// ConvertLegacyTFJob turns such a TFJob into one of v1. Their specs differ only in that
// cleanPodPolicy defaulted to Running.
func ConvertLegacyTFJob(job *unstructured.Unstructured) {
	job.SetGroupVersionKind(SchemeGroupVersionKind)
	if spec, ok := job.Object["spec"].(map[string]any); ok && spec["cleanPodPolicy"] == nil {
		spec["cleanPodPolicy"] = string(CleanPodPolicyRunning)
	}
}
