package v1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/internal/lenient"
	"github.com/regatta-ml/regatta/api/problem"
)

// The names and defaults of a TFJob.
const (
	TFJobKind     = "TFJob"
	TFJobPlural   = "tfjobs"
	TFJobSingular = "tfjob"

	TFJobDefaultContainerName = "tensorflow"
	TFJobDefaultPortName      = "tfjob-port"
	TFJobDefaultPort          = 2222
	TFJobDefaultRestartPolicy = RestartPolicyNever

	TFJobReplicaTypeChief  ReplicaType = "Chief"
	TFJobReplicaTypeMaster ReplicaType = "Master"
	TFJobReplicaTypeWorker ReplicaType = "Worker"
	TFJobReplicaTypePS     ReplicaType = "PS"
	TFJobReplicaTypeEval   ReplicaType = "Evaluator"
)

var tfJob = &Framework{
	Kind: TFJobKind, ReplicasField: "tfReplicaSpecs", RestartPolicy: TFJobDefaultRestartPolicy,
	Container: TFJobDefaultContainerName, PortName: TFJobDefaultPortName, Port: TFJobDefaultPort,
	Types: []ReplicaType{TFJobReplicaTypeChief, TFJobReplicaTypeMaster, TFJobReplicaTypeWorker, TFJobReplicaTypePS, TFJobReplicaTypeEval},
}

// TFJob is a distributed TensorFlow job.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 51 || !has(self.spec.tfReplicaSpecs.Worker) || !has(self.spec.tfReplicaSpecs.Worker.replicas) || self.spec.tfReplicaSpecs.Worker.replicas <= (size(self.metadata.name) == 52 ? 1000 : size(self.metadata.name) == 53 ? 100 : size(self.metadata.name) == 54 ? 10 : 0)",message="the name and -worker-N must fit in 63 characters: 54 for up to 10 workers, 53 for 100, 52 for 1000"
type TFJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   TFJobSpec `json:"spec"`
	Status JobStatus `json:"status,omitzero"`
}

// TFJobList is a list of TFJobs.
//
// +kubebuilder:object:root=true
type TFJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TFJob `json:"items"`
}

// TFJobSpec says what to run.
type TFJobSpec struct {
	// +optional
	// +kubebuilder:default={}
	RunPolicy      RunPolicy                    `json:"runPolicy"`
	TFReplicaSpecs map[ReplicaType]*ReplicaSpec `json:"tfReplicaSpecs"`
	// SuccessPolicy applies to a job with no Chief or Master.
	SuccessPolicy *SuccessPolicy `json:"successPolicy,omitempty"`
	// EnableDynamicWorker tells each worker only of itself and the parameter servers, and lets workers fail.
	EnableDynamicWorker bool `json:"enableDynamicWorker,omitempty"`

	// These four are where old manifests have them. Each applies if RunPolicy leaves it unset.
	CleanPodPolicy          *CleanPodPolicy `json:"cleanPodPolicy,omitempty"`
	TTLSecondsAfterFinished *int32          `json:"ttlSecondsAfterFinished,omitempty"`
	ActiveDeadlineSeconds   *int64          `json:"activeDeadlineSeconds,omitempty"`
	BackoffLimit            *int32          `json:"backoffLimit,omitempty"`

	// DecodeError says why a stored spec could not be read in full. Validate reports it.
	DecodeError string `json:"-"`
}

// SuccessPolicy says which workers must succeed.
type SuccessPolicy string

// The success policies. By default worker 0 decides.
const (
	SuccessPolicyDefault    SuccessPolicy = ""
	SuccessPolicyAllWorkers SuccessPolicy = "AllWorkers"
)

// SetDefaults_TFJob is [SetDefaults] under the name that the Training Operator has for it.
func SetDefaults_TFJob(job *TFJob) { SetDefaults(job) } //nolint:revive // the name is given

// UnmarshalJSON never fails, or one bad spec would fail every list that holds it.
func (s *TFJobSpec) UnmarshalJSON(data []byte) error {
	type plain TFJobSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// Parts implements [Job].
func (j *TFJob) Parts() Parts {
	return Parts{tfJob, j.Spec.TFReplicaSpecs, &j.Spec.RunPolicy, &j.Status, j.Spec.DecodeError}
}

func (j *TFJob) setDefaults() {
	s, policy := &j.Spec, &j.Spec.RunPolicy
	s.SuccessPolicy = cmp.Or(s.SuccessPolicy, new(SuccessPolicyDefault))
	policy.CleanPodPolicy = cmp.Or(policy.CleanPodPolicy, s.CleanPodPolicy)
	policy.TTLSecondsAfterFinished = cmp.Or(policy.TTLSecondsAfterFinished, s.TTLSecondsAfterFinished)
	policy.ActiveDeadlineSeconds = cmp.Or(policy.ActiveDeadlineSeconds, s.ActiveDeadlineSeconds)
	policy.BackoffLimit = cmp.Or(policy.BackoffLimit, s.BackoffLimit)
	for _, written := range GetReplicaTypes(s.TFReplicaSpecs) {
		if t := tfJob.canonical(written); t != "" && t != written && s.TFReplicaSpecs[t] == nil {
			s.TFReplicaSpecs[t] = s.TFReplicaSpecs[written]
			delete(s.TFReplicaSpecs, written)
		}
	}
}

func (j *TFJob) validate(found *problem.List) {
	if r := j.Spec.TFReplicaSpecs; r[TFJobReplicaTypeChief] != nil && r[TFJobReplicaTypeMaster] != nil {
		found.Addf(tfJob.Field(TFJobReplicaTypeMaster), "it is the old name of Chief; keep one of the two")
	}
	if policy := *j.Spec.SuccessPolicy; policy != SuccessPolicyDefault && policy != SuccessPolicyAllWorkers {
		found.Addf("spec.successPolicy", "unknown policy %q; use AllWorkers, or leave it out", policy)
	}
}
