package v1

import (
	"cmp"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/regatta-ml/regatta/api/internal/lenient"
	"github.com/regatta-ml/regatta/api/problem"
)

// The names and defaults of a PyTorchJob.
const (
	PyTorchJobKind     = "PyTorchJob"
	PyTorchJobPlural   = "pytorchjobs"
	PyTorchJobSingular = "pytorchjob"

	PyTorchJobDefaultContainerName = "pytorch"
	PyTorchJobDefaultPortName      = "pytorchjob-port"
	PyTorchJobDefaultPort          = 23456
	PyTorchJobDefaultRestartPolicy = RestartPolicyOnFailure

	PyTorchJobReplicaTypeMaster ReplicaType = "Master"
	PyTorchJobReplicaTypeWorker ReplicaType = "Worker"
)

var pytorchJob = &Framework{
	Kind: PyTorchJobKind, ReplicasField: "pytorchReplicaSpecs", RestartPolicy: PyTorchJobDefaultRestartPolicy,
	Container: PyTorchJobDefaultContainerName, PortName: PyTorchJobDefaultPortName, Port: PyTorchJobDefaultPort,
	Types: []ReplicaType{PyTorchJobReplicaTypeMaster, PyTorchJobReplicaTypeWorker},
}

// PyTorchJob is a distributed PyTorch job.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.pytorchReplicaSpecs.Worker.replicas,statuspath=.status.replicaStatuses.Worker.active,selectorpath=.status.replicaStatuses.Worker.selector
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 51 || !has(self.spec.pytorchReplicaSpecs.Worker) || !has(self.spec.pytorchReplicaSpecs.Worker.replicas) || self.spec.pytorchReplicaSpecs.Worker.replicas <= (size(self.metadata.name) == 52 ? 1000 : size(self.metadata.name) == 53 ? 100 : size(self.metadata.name) == 54 ? 10 : 0)",message="the name and -worker-N must fit in 63 characters: 54 for up to 10 workers, 53 for 100, 52 for 1000"
type PyTorchJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   PyTorchJobSpec `json:"spec"`
	Status JobStatus      `json:"status,omitzero"`
}

// PyTorchJobList is a list of PyTorchJobs.
//
// +kubebuilder:object:root=true
type PyTorchJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PyTorchJob `json:"items"`
}

// PyTorchJobSpec says what to run.
type PyTorchJobSpec struct {
	// +optional
	// +kubebuilder:default={}
	RunPolicy           RunPolicy                    `json:"runPolicy"`
	PyTorchReplicaSpecs map[ReplicaType]*ReplicaSpec `json:"pytorchReplicaSpecs"`
	ElasticPolicy       *ElasticPolicy               `json:"elasticPolicy,omitempty"`
	// NprocPerNode is torchrun's processes for each replica: a number, auto (the default), cpu or gpu.
	NprocPerNode *string `json:"nprocPerNode,omitempty"`
	// SetNodeRank gives each replica of a job with a Master its rank as NODE_RANK, which Lightning reads when it runs without
	// torchrun. The Training Operator lacks this field.
	SetNodeRank bool `json:"setNodeRank,omitempty"`

	// DecodeError says why a stored spec could not be read in full. Validate reports it.
	DecodeError string `json:"-"`
}

// ElasticPolicy lets the number of workers change while torchrun runs.
type ElasticPolicy struct {
	// MinReplicas and MaxReplicas default to each other, or to the number of workers.
	MinReplicas *int32       `json:"minReplicas,omitempty"`
	MaxReplicas *int32       `json:"maxReplicas,omitempty"`
	RDZVBackend *RDZVBackend `json:"rdzvBackend,omitempty"`
	// RDZVPort and RDZVHost default to those of worker 0.
	RDZVPort   *int32     `json:"rdzvPort,omitempty"`
	RDZVHost   *string    `json:"rdzvHost,omitempty"`
	RDZVID     *string    `json:"rdzvId,omitempty"`
	RDZVConf   []RDZVConf `json:"rdzvConf,omitempty"`
	Standalone *bool      `json:"standalone,omitempty"`
	// NProcPerNode is the old place of the spec's NprocPerNode.
	NProcPerNode *int32 `json:"nProcPerNode,omitempty"`
	MaxRestarts  *int32 `json:"maxRestarts,omitempty"`
	// Metrics has a HorizontalPodAutoscaler set the number of workers.
	Metrics []autoscalingv2.MetricSpec `json:"metrics,omitempty"`
}

// RDZVConf is one setting of the rendezvous.
type RDZVConf struct {
	Key   string `json:"key,omitempty"`
	Value string `json:"value,omitempty"`
}

// RDZVBackend is where workers meet.
type RDZVBackend string

// The backends that PyTorch has. The first is the default.
const (
	BackendC10D   RDZVBackend = "c10d"
	BackendETCD   RDZVBackend = "etcd"
	BackendETCDV2 RDZVBackend = "etcd-v2"
)

// UnmarshalJSON never fails, or one bad spec would fail every list that holds it.
func (s *PyTorchJobSpec) UnmarshalJSON(data []byte) error {
	type plain PyTorchJobSpec
	s.DecodeError = lenient.Decode(data, (*plain)(s))
	return nil
}

// Parts implements [Job].
func (j *PyTorchJob) Parts() Parts {
	return Parts{pytorchJob, j.Spec.PyTorchReplicaSpecs, &j.Spec.RunPolicy, &j.Status, j.Spec.DecodeError}
}

func (j *PyTorchJob) setDefaults() {
	elastic := j.Spec.ElasticPolicy
	if elastic == nil || elastic.NProcPerNode == nil {
		j.Spec.NprocPerNode = cmp.Or(j.Spec.NprocPerNode, new("auto"))
	}
	if workers := j.Spec.PyTorchReplicaSpecs[PyTorchJobReplicaTypeWorker]; elastic != nil && workers != nil {
		elastic.MinReplicas = new(*cmp.Or(elastic.MinReplicas, elastic.MaxReplicas, workers.Replicas, Int32(1)))
		elastic.MaxReplicas = cmp.Or(elastic.MaxReplicas, new(*elastic.MinReplicas))
	}
}

func (j *PyTorchJob) validate(found *problem.List) {
	j.Parts().validateSingle(found, PyTorchJobReplicaTypeMaster, false)
	workers := j.Spec.PyTorchReplicaSpecs[PyTorchJobReplicaTypeWorker]
	if workers != nil {
		atLeast(found, pytorchJob.Field(PyTorchJobReplicaTypeWorker)+".replicas", workers.Replicas, 1)
	}
	if j.Status.StartTime == nil { // A job that an earlier release has started is left to run.
		problems, _ := j.CheckRendezvous()
		*found = append(*found, problems...)
	}
	switch elastic := j.Spec.ElasticPolicy; {
	case elastic == nil:
	case workers == nil:
		found.Addf("spec.elasticPolicy", "it applies to workers, and there are none; add a Worker")
	case elastic.NProcPerNode != nil && j.Spec.NprocPerNode != nil:
		found.Addf("spec.elasticPolicy.nProcPerNode", "spec.nprocPerNode has replaced it; keep only that")
	default:
		atLeast(found, "spec.elasticPolicy.minReplicas", elastic.MinReplicas, 1)
		atLeast(found, "spec.elasticPolicy.maxReplicas", elastic.MaxReplicas, *elastic.MinReplicas)
	}
}
