package v1

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/internal/lenient"
	"github.com/regatta-ml/regatta/api/problem"
)

// The names and defaults of a PaddleJob.
const (
	PaddleJobKind     = "PaddleJob"
	PaddleJobPlural   = "paddlejobs"
	PaddleJobSingular = "paddlejob"

	PaddleJobDefaultContainerName = "paddle"
	PaddleJobDefaultPortName      = "master"
	PaddleJobDefaultPort          = 36543
	PaddleJobDefaultRestartPolicy = RestartPolicyOnFailure

	PaddleJobReplicaTypeMaster ReplicaType = "Master"
	PaddleJobReplicaTypeWorker ReplicaType = "Worker"
)

var paddleJob = &Framework{
	Kind: PaddleJobKind, ReplicasField: "paddleReplicaSpecs", RestartPolicy: PaddleJobDefaultRestartPolicy,
	Container: PaddleJobDefaultContainerName, PortName: PaddleJobDefaultPortName, Port: PaddleJobDefaultPort,
	Types: []ReplicaType{PaddleJobReplicaTypeMaster, PaddleJobReplicaTypeWorker},
}

// PaddleJob is a distributed PaddlePaddle job.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.paddleReplicaSpecs.Worker.replicas,statuspath=.status.replicaStatuses.Worker.active,selectorpath=.status.replicaStatuses.Worker.selector
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 51 || !has(self.spec.paddleReplicaSpecs.Worker) || !has(self.spec.paddleReplicaSpecs.Worker.replicas) || self.spec.paddleReplicaSpecs.Worker.replicas <= (size(self.metadata.name) == 52 ? 1000 : size(self.metadata.name) == 53 ? 100 : size(self.metadata.name) == 54 ? 10 : 0)",message="the name and -worker-N must fit in 63 characters: 54 for up to 10 workers, 53 for 100, 52 for 1000"
type PaddleJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   PaddleJobSpec `json:"spec"`
	Status JobStatus     `json:"status,omitzero"`
}

// PaddleJobList is a list of PaddleJobs.
//
// +kubebuilder:object:root=true
type PaddleJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PaddleJob `json:"items"`
}

// PaddleJobSpec says what to run.
type PaddleJobSpec struct {
	// +optional
	// +kubebuilder:default={}
	RunPolicy          RunPolicy                    `json:"runPolicy"`
	PaddleReplicaSpecs map[ReplicaType]*ReplicaSpec `json:"paddleReplicaSpecs"`
	ElasticPolicy      *PaddleElasticPolicy         `json:"elasticPolicy,omitempty"`

	// DecodeError says why a stored spec could not be read in full. Validate reports it.
	DecodeError string `json:"-"`
}

// PaddleElasticPolicy is accepted and has no effect, as in the Training Operator.
type PaddleElasticPolicy struct {
	MinReplicas *int32                     `json:"minReplicas,omitempty"`
	MaxReplicas *int32                     `json:"maxReplicas,omitempty"`
	MaxRestarts *int32                     `json:"maxRestarts,omitempty"`
	Metrics     []autoscalingv2.MetricSpec `json:"metrics,omitempty"`
}

// UnmarshalJSON never fails, or one bad spec would fail every list that holds it.
func (s *PaddleJobSpec) UnmarshalJSON(data []byte) error {
	type plain PaddleJobSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// Parts implements [Job].
func (j *PaddleJob) Parts() Parts {
	return Parts{paddleJob, j.Spec.PaddleReplicaSpecs, &j.Spec.RunPolicy, &j.Status, j.Spec.DecodeError}
}

func (*PaddleJob) setDefaults() {}

func (*PaddleJob) validate(*problem.List) {}
