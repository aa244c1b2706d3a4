// Package trainingpod renders the pods and other child resources of the six kinds of distributed training job. It uses no
// client. A framework contributes only its environment, its success policy and any resources that its pods need.
package trainingpod

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// Config holds the administrator's settings that affect rendering.
type Config struct {
	// ClusterDomain is the suffix of the cluster's DNS names.
	ClusterDomain string
	// GangScheduler, if set, names the scheduler for which each job gets a PodGroup.
	GangScheduler string
	// Image is the operator's image, which unpacks code, and from which an MPI launcher copies its remote shell.
	Image string
	// Loopback makes replicas reach one another on 127.0.0.1, at ports that the local node chooses.
	Loopback bool
}

// NewDefaultConfig returns the settings of a default installation on a cluster.
func NewDefaultConfig() Config {
	return Config{ClusterDomain: "cluster.local", Image: wellknown.OperatorName}
}

// Job is one generation of a training job's spec, with its defaults and derived values. A Job with Problems has no Roles.
type Job struct {
	v1.Parts
	Object          v1.Job
	Name, Namespace string
	Problems        problem.List

	// Roles is ordered by rank, so the roles that can lead come first.
	Roles          []*Role
	ReplicaCount   int
	ChildResources []*ChildResource

	SuccessPolicy SuccessPolicy
	// ServerRole never exits by itself, so it is stopped when the job has succeeded.
	ServerRole v1.ReplicaType
	// StopOnSuccessRole can exit by itself, but has no work left once the job has succeeded.
	StopOnSuccessRole v1.ReplicaType
	// OptionalRole can fail without failing the job.
	OptionalRole v1.ReplicaType
	// EvaluatorRole may poll for checkpoints indefinitely, so it is neither awaited nor stopped immediately.
	EvaluatorRole v1.ReplicaType

	config      Config
	networkMode networkMode
	// configurePod adds the framework's settings, by which a replica finds its peers.
	configurePod func(Replica, *corev1.PodSpec)
	// extraResources are the framework's child resources, which exclude Services and the PodGroup.
	extraResources []client.Object
}

// SuccessPolicy determines which replicas of the leader's role must succeed for the job to succeed.
type SuccessPolicy int

// The success policies.
const (
	SucceedOnAllReplicas SuccessPolicy = iota
	SucceedOnFirstReplica
	SucceedOnAnyReplica
)

// Role is the replicas of one type.
type Role struct {
	*v1.ReplicaSpec
	Type v1.ReplicaType
	// Label is the value of v1.ReplicaTypeLabel, and Selector matches the role's pods.
	Label, Selector  string
	Count, FirstRank int
}

// GetRoleLabel returns the value of v1.ReplicaTypeLabel for a replica type.
func GetRoleLabel(replicaType v1.ReplicaType) string { return strings.ToLower(string(replicaType)) }

// Replica identifies one pod of a job.
type Replica struct {
	*Role
	Index int
}

// Rank returns the replica's index among all the replicas of its job.
func (r Replica) Rank() int { return r.FirstRank + r.Index }

// Resolve validates a stored job, applies its defaults and renders its child resources.
func Resolve(stored v1.Job, config Config, cluster ClusterState) *Job {
	object := v1.Defaulted(stored)
	j := &Job{
		Parts: object.Parts(), Object: object, Name: object.GetName(), Namespace: object.GetNamespace(),
		Problems: v1.Validate(stored), config: config, networkMode: selectNetworkMode(stored, config, cluster),
	}
	if len(j.Problems) > 0 {
		return j
	}
	for _, replicaType := range slices.Concat(j.Types, v1.GetReplicaTypes(j.Replicas)) {
		if spec := j.Replicas[replicaType]; spec != nil && j.findRole(replicaType) == nil {
			role := &Role{ReplicaSpec: spec, Type: replicaType, Label: GetRoleLabel(replicaType), Count: int(*spec.Replicas)}
			role.FirstRank, role.Selector = j.ReplicaCount, j.newRoleLabels(replicaType).String()
			j.Roles = append(j.Roles, role)
			j.ReplicaCount += role.Count
		}
	}
	j.configureFramework()
	if len(j.Problems) > 0 {
		j.Roles, j.ReplicaCount = nil, 0
		return j
	}
	for _, resource := range slices.Concat(j.newPodGroups(), j.newServices(), j.extraResources) {
		j.ChildResources = append(j.ChildResources, newChildResource(resource))
	}
	return j
}

// findRole returns the role of a replica type, or nil.
func (j *Job) findRole(replicaType v1.ReplicaType) *Role {
	for _, role := range j.Roles {
		if role.Type == replicaType {
			return role
		}
	}
	return nil
}

// Leader returns the replica to which the others connect. Its role determines the job's success.
func (j *Job) Leader() Replica {
	firstNonEmpty := slices.IndexFunc(j.Roles, func(role *Role) bool { return role.Count > 0 })
	return Replica{Role: j.Roles[max(firstNonEmpty, 0)]}
}

// AllReplicas yields the replicas in order of rank.
func (j *Job) AllReplicas(yield func(Replica) bool) {
	for _, role := range j.Roles {
		for index := range role.Count {
			if !yield(Replica{role, index}) {
				return
			}
		}
	}
}

// mapReplicas returns the result of format for each replica of a role, or nil if role is nil.
func mapReplicas(role *Role, format func(Replica) string) []string {
	if role == nil {
		return nil
	}
	results := make([]string, role.Count)
	for index := range results {
		results[index] = format(Replica{role, index})
	}
	return results
}

// NewPreview resolves a job that has not been created, for Samples and Objects. Both yield nothing if it has problems.
func NewPreview(object v1.Job, config Config) (*Job, problem.List) {
	job := Resolve(object, config, ClusterState{})
	return job, job.Problems
}

// Samples yields the first pod of each replica type, with the field path of its template.
func (j *Job) Samples(yield func(field string, pod *corev1.Pod) bool) {
	for _, role := range j.Roles {
		if !yield(j.Field(role.Type)+".template", j.NewPod(Replica{Role: role}, 0, j.GetGangSize(&v1.JobStatus{}))) {
			return
		}
	}
}

// Objects yields the child resources and then the pods that the controller creates for a new job.
func (j *Job) Objects(yield func(client.Object) bool) {
	for _, child := range j.ChildResources {
		if !yield(child.Object) {
			return
		}
	}
	for replica := range j.AllReplicas {
		if !yield(j.NewPod(replica, 0, j.GetGangSize(&v1.JobStatus{}))) {
			return
		}
	}
}
