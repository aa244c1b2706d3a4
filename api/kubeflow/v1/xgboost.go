package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/internal/lenient"
	"github.com/regatta-ml/regatta/api/problem"
)

// The names and defaults of an XGBoostJob.
const (
	XGBoostJobKind     = "XGBoostJob"
	XGBoostJobPlural   = "xgboostjobs"
	XGBoostJobSingular = "xgboostjob"

	XGBoostJobDefaultContainerName = "xgboost"
	XGBoostJobDefaultPortName      = "xgboostjob-port"
	XGBoostJobDefaultPort          = 9999
	XGBoostJobDefaultRestartPolicy = RestartPolicyNever

	XGBoostJobReplicaTypeMaster ReplicaType = "Master"
	XGBoostJobReplicaTypeWorker ReplicaType = "Worker"
)

var xgboostJob = &Framework{
	Kind: XGBoostJobKind, ReplicasField: "xgbReplicaSpecs", RestartPolicy: XGBoostJobDefaultRestartPolicy,
	Container: XGBoostJobDefaultContainerName, PortName: XGBoostJobDefaultPortName, Port: XGBoostJobDefaultPort,
	Types: []ReplicaType{XGBoostJobReplicaTypeMaster, XGBoostJobReplicaTypeWorker},
}

// XGBoostJob is a distributed XGBoost or LightGBM job.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 51 || !has(self.spec.xgbReplicaSpecs.Worker) || !has(self.spec.xgbReplicaSpecs.Worker.replicas) || self.spec.xgbReplicaSpecs.Worker.replicas <= (size(self.metadata.name) == 52 ? 1000 : size(self.metadata.name) == 53 ? 100 : size(self.metadata.name) == 54 ? 10 : 0)",message="the name and -worker-N must fit in 63 characters: 54 for up to 10 workers, 53 for 100, 52 for 1000"
type XGBoostJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   XGBoostJobSpec `json:"spec"`
	Status JobStatus      `json:"status,omitzero"`
}

// XGBoostJobList is a list of XGBoostJobs.
//
// +kubebuilder:object:root=true
type XGBoostJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []XGBoostJob `json:"items"`
}

// XGBoostJobSpec says what to run.
type XGBoostJobSpec struct {
	// +optional
	// +kubebuilder:default={}
	RunPolicy       RunPolicy                    `json:"runPolicy"`
	XGBReplicaSpecs map[ReplicaType]*ReplicaSpec `json:"xgbReplicaSpecs"`

	// DecodeError says why a stored spec could not be read in full. Validate reports it.
	DecodeError string `json:"-"`
}

// UnmarshalJSON never fails, or one bad spec would fail every list that holds it.
func (s *XGBoostJobSpec) UnmarshalJSON(data []byte) error {
	type plain XGBoostJobSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// Parts implements [Job].
func (j *XGBoostJob) Parts() Parts {
	return Parts{xgboostJob, j.Spec.XGBReplicaSpecs, &j.Spec.RunPolicy, &j.Status, j.Spec.DecodeError}
}

func (*XGBoostJob) setDefaults() {}

func (j *XGBoostJob) validate(found *problem.List) {
	j.Parts().validateSingle(found, XGBoostJobReplicaTypeMaster, true)
}
