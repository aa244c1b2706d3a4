package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/internal/lenient"
	"github.com/regatta-ml/regatta/api/problem"
)

// The names and defaults of a JAXJob.
const (
	JAXJobKind     = "JAXJob"
	JAXJobPlural   = "jaxjobs"
	JAXJobSingular = "jaxjob"

	JAXJobDefaultContainerName = "jax"
	JAXJobDefaultPortName      = "jaxjob-port"
	JAXJobDefaultPort          = 6666
	JAXJobDefaultRestartPolicy = RestartPolicyNever

	JAXJobReplicaTypeWorker ReplicaType = "Worker"
)

var jaxJob = &Framework{
	Kind: JAXJobKind, ReplicasField: "jaxReplicaSpecs", RestartPolicy: JAXJobDefaultRestartPolicy,
	Container: JAXJobDefaultContainerName, PortName: JAXJobDefaultPortName, Port: JAXJobDefaultPort,
	Types: []ReplicaType{JAXJobReplicaTypeWorker},
}

// JAXJob is a distributed JAX job.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.jaxReplicaSpecs.Worker.replicas,statuspath=.status.replicaStatuses.Worker.active,selectorpath=.status.replicaStatuses.Worker.selector
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 51 || !has(self.spec.jaxReplicaSpecs.Worker) || !has(self.spec.jaxReplicaSpecs.Worker.replicas) || self.spec.jaxReplicaSpecs.Worker.replicas <= (size(self.metadata.name) == 52 ? 1000 : size(self.metadata.name) == 53 ? 100 : size(self.metadata.name) == 54 ? 10 : 0)",message="the name and -worker-N must fit in 63 characters: 54 for up to 10 workers, 53 for 100, 52 for 1000"
type JAXJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   JAXJobSpec `json:"spec"`
	Status JobStatus  `json:"status,omitzero"`
}

// JAXJobList is a list of JAXJobs.
//
// +kubebuilder:object:root=true
type JAXJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []JAXJob `json:"items"`
}

// JAXJobSpec says what to run.
type JAXJobSpec struct {
	// +optional
	// +kubebuilder:default={}
	RunPolicy       RunPolicy                    `json:"runPolicy"`
	JAXReplicaSpecs map[ReplicaType]*ReplicaSpec `json:"jaxReplicaSpecs"`

	// DecodeError says why a stored spec could not be read in full. Validate reports it.
	DecodeError string `json:"-"`
}

// UnmarshalJSON never fails, or one bad spec would fail every list that holds it.
func (s *JAXJobSpec) UnmarshalJSON(data []byte) error {
	type plain JAXJobSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// Parts implements [Job].
func (j *JAXJob) Parts() Parts {
	return Parts{jaxJob, j.Spec.JAXReplicaSpecs, &j.Spec.RunPolicy, &j.Status, j.Spec.DecodeError}
}

func (*JAXJob) setDefaults() {}

func (*JAXJob) validate(*problem.List) {}
