package v1

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/regatta-ml/regatta/api/problem"
)

// Job is a training job of any kind.
//
// +kubebuilder:object:generate=false
type Job interface {
	metav1.Object
	runtime.Object
	// Parts returns what every kind has.
	Parts() Parts

	setDefaults()
	validate(*problem.List)
}

// Parts points into a job.
//
// +kubebuilder:object:generate=false
type Parts struct {
	*Framework
	Replicas  map[ReplicaType]*ReplicaSpec
	RunPolicy *RunPolicy
	Status    *JobStatus

	decodeError string
}

// Framework is what is fixed about a kind of job.
//
// +kubebuilder:object:generate=false
type Framework struct {
	Kind string
	// ReplicasField is the name of the spec's map of replicas.
	ReplicasField string
	// Types lists the replica types, those that can lead first.
	Types []ReplicaType
	// Container names the container that trains. Empty means the first.
	Container string
	// PortName and Port are the port that this container gets unless it has one of that name.
	PortName      string
	Port          int32
	RestartPolicy RestartPolicy
}

// GroupVersionKind returns the kind with its group and version.
func (f *Framework) GroupVersionKind() schema.GroupVersionKind {
	return SchemeGroupVersion.WithKind(f.Kind)
}

// OperatorName returns the value of OperatorNameLabel.
func (f *Framework) OperatorName() string { return strings.ToLower(f.Kind) + "-controller" }

// MainContainer returns the container that trains, or nil.
func (f *Framework) MainContainer(pod *corev1.PodSpec) *corev1.Container {
	for i := range pod.Containers {
		if f.Container == "" || pod.Containers[i].Name == f.Container {
			return &pod.Containers[i]
		}
	}
	return nil
}

// Field returns the path of a replica type's spec, for a message.
func (f *Framework) Field(t ReplicaType) string {
	return strings.TrimSuffix("spec."+f.ReplicasField+"."+string(t), ".")
}

// ReplicaType names a role in a job.
type ReplicaType string

// ReplicaSpec describes the pods of one role.
type ReplicaSpec struct {
	// Replicas is 1 if unset, except for an MPIJob's workers, where it is 0.
	Replicas *int32                 `json:"replicas,omitempty"`
	Template corev1.PodTemplateSpec `json:"template,omitempty"`
	// RestartPolicy replaces the template's.
	RestartPolicy RestartPolicy `json:"restartPolicy,omitempty"`
}

// RestartPolicy says what happens when a replica ends.
type RestartPolicy string

// The restart policies.
const (
	RestartPolicyAlways    RestartPolicy = "Always"
	RestartPolicyOnFailure RestartPolicy = "OnFailure"
	RestartPolicyNever     RestartPolicy = "Never"
	// RestartPolicyExitCode takes the codes 1 to 127 as permanent, and retries any other failure.
	RestartPolicyExitCode RestartPolicy = "ExitCode"
)

// GetReplicaTypes returns the types in a map of replicas, sorted.
func GetReplicaTypes(replicas map[ReplicaType]*ReplicaSpec) []ReplicaType {
	return slices.Sorted(maps.Keys(replicas))
}

// GetSchedulerName returns the first scheduler that a template names, or "".
func GetSchedulerName(replicas map[ReplicaType]*ReplicaSpec) string {
	for _, t := range GetReplicaTypes(replicas) {
		if r := replicas[t]; r != nil && r.Template.Spec.SchedulerName != "" {
			return r.Template.Spec.SchedulerName
		}
	}
	return ""
}

// IsGangSchedulerSet reports whether any template names a scheduler.
func IsGangSchedulerSet(replicas map[ReplicaType]*ReplicaSpec, schedulerName string) bool {
	for _, r := range replicas {
		if r != nil && schedulerName != "" && r.Template.Spec.SchedulerName == schedulerName {
			return true
		}
	}
	return false
}
