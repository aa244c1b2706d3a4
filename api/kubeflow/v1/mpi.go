package v1

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/internal/lenient"
	"github.com/regatta-ml/regatta/api/problem"
)

// The names and defaults of an MPIJob.
const (
	MPIJobKind     = "MPIJob"
	MPIJobPlural   = "mpijobs"
	MPIJobSingular = "mpijob"

	MPIJobDefaultRestartPolicy = RestartPolicyNever

	MPIJobReplicaTypeLauncher ReplicaType = "Launcher"
	MPIJobReplicaTypeWorker   ReplicaType = "Worker"
)

var mpiJob = &Framework{
	Kind: MPIJobKind, ReplicasField: "mpiReplicaSpecs", RestartPolicy: MPIJobDefaultRestartPolicy,
	Types: []ReplicaType{MPIJobReplicaTypeLauncher, MPIJobReplicaTypeWorker},
}

// MPIJob is a job whose launcher starts processes in its workers, with no SSH.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
type MPIJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   MPIJobSpec `json:"spec"`
	Status JobStatus  `json:"status,omitzero"`
}

// MPIJobList is a list of MPIJobs.
//
// +kubebuilder:object:root=true
type MPIJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []MPIJob `json:"items"`
}

// MPIJobSpec says what to run.
type MPIJobSpec struct {
	// +optional
	// +kubebuilder:default={}
	RunPolicy       RunPolicy                    `json:"runPolicy"`
	MPIReplicaSpecs map[ReplicaType]*ReplicaSpec `json:"mpiReplicaSpecs"`
	// SlotsPerWorker is each worker's slots in the host file. It is 1 if unset.
	SlotsPerWorker *int32 `json:"slotsPerWorker,omitempty"`
	// MainContainer names the workers' container in which processes start. Empty means the first.
	MainContainer string `json:"mainContainer,omitempty"`
	// CleanPodPolicy applies if RunPolicy leaves it unset.
	CleanPodPolicy *CleanPodPolicy `json:"cleanPodPolicy,omitempty"`

	// DecodeError says why a stored spec could not be read in full. Validate reports it.
	DecodeError string `json:"-"`
}

// UnmarshalJSON never fails, or one bad spec would fail every list that holds it.
func (s *MPIJobSpec) UnmarshalJSON(data []byte) error {
	type plain MPIJobSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// Parts implements [Job].
func (j *MPIJob) Parts() Parts {
	return Parts{mpiJob, j.Spec.MPIReplicaSpecs, &j.Spec.RunPolicy, &j.Status, j.Spec.DecodeError}
}

func (j *MPIJob) setDefaults() {
	s := &j.Spec
	s.SlotsPerWorker = cmp.Or(s.SlotsPerWorker, Int32(1))
	s.RunPolicy.CleanPodPolicy = cmp.Or(s.RunPolicy.CleanPodPolicy, s.CleanPodPolicy)
	if workers := s.MPIReplicaSpecs[MPIJobReplicaTypeWorker]; workers != nil {
		workers.Replicas = cmp.Or(workers.Replicas, Int32(0))
	}
}

func (j *MPIJob) validate(found *problem.List) {
	j.Parts().validateSingle(found, MPIJobReplicaTypeLauncher, true)
	atLeast(found, "spec.slotsPerWorker", j.Spec.SlotsPerWorker, 1)
	name, workers := j.Spec.MainContainer, j.Spec.MPIReplicaSpecs[MPIJobReplicaTypeWorker]
	if name != "" && workers != nil && !slices.ContainsFunc(workers.Template.Spec.Containers, func(c corev1.Container) bool { return c.Name == name }) {
		found.Addf("spec.mainContainer", "the workers have no container %q; name one of theirs", name)
	}
}
