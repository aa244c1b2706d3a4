package trainingpod

import (
	"cmp"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const (
	// SchedulerVolcano is the Config.GangScheduler of Volcano. Any other is assumed to be built on scheduler-plugins.
	SchedulerVolcano = "volcano"
	// PodGroupKind is the kind that describes a gang to either scheduler.
	PodGroupKind = "PodGroup"
)

// podGroup has the fields of both Volcano's and scheduler-plugins' PodGroup.
type podGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		MinMember              int32               `json:"minMember"`
		MinResources           corev1.ResourceList `json:"minResources,omitempty"`
		Queue                  string              `json:"queue,omitempty"`
		PriorityClassName      string              `json:"priorityClassName,omitempty"`
		ScheduleTimeoutSeconds *int32              `json:"scheduleTimeoutSeconds,omitempty"`
	} `json:"spec"`
}

// GetPodGroupVersion returns the API group and version of a gang scheduler's PodGroups.
func GetPodGroupVersion(scheduler string) schema.GroupVersion {
	if scheduler == SchedulerVolcano {
		return schema.GroupVersion{Group: "scheduling.volcano.sh", Version: "v1beta1"}
	}
	return schema.GroupVersion{Group: "scheduling.x-k8s.io", Version: "v1alpha1"}
}

// getMinAvailable returns the number of pods that the job needs to run.
func (j *Job) getMinAvailable() int32 {
	policy := ptr.Deref(j.RunPolicy.SchedulingPolicy, v1.SchedulingPolicy{})
	return ptr.Deref(policy.MinAvailable, int32(j.ReplicaCount))
}

// newPodGroups returns the job's PodGroup, or nothing if there is no gang scheduler.
func (j *Job) newPodGroups() []client.Object {
	scheduler := j.config.GangScheduler
	if scheduler == "" {
		return nil
	}
	group := &podGroup{APIVersion: GetPodGroupVersion(scheduler).String(), Kind: PodGroupKind, ObjectMeta: j.newObjectMeta(j.Name)}
	group.Annotations = maps.Clone(j.Object.GetAnnotations())
	delete(group.Annotations, corev1.LastAppliedConfigAnnotation)
	spec, policy := &group.Spec, ptr.Deref(j.RunPolicy.SchedulingPolicy, v1.SchedulingPolicy{})
	spec.MinMember, spec.MinResources = j.getMinAvailable(), ptr.Deref(policy.MinResources, j.sumMinResources())
	if scheduler == SchedulerVolcano {
		spec.Queue, spec.PriorityClassName = cmp.Or(policy.Queue, "default"), policy.PriorityClass
	} else {
		spec.ScheduleTimeoutSeconds = policy.ScheduleTimeoutSeconds
	}
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(group) // Every field of podGroup is convertible.
	return []client.Object{&unstructured.Unstructured{Object: fields}}
}

// sumMinResources returns the total requests of the first minAvailable replicas.
func (j *Job) sumMinResources() corev1.ResourceList {
	sum, remainingCount := corev1.ResourceList{}, int(j.getMinAvailable())
	for _, role := range j.Roles {
		pod := &corev1.Pod{Spec: *role.Template.Spec.DeepCopy()}
		for i := range pod.Spec.Containers { // The API server will default a missing request to its limit.
			resources := &pod.Spec.Containers[i].Resources
			requests := corev1.ResourceList{}
			maps.Copy(requests, resources.Limits)
			maps.Copy(requests, resources.Requests)
			resources.Requests = requests
		}
		podCount := max(min(role.Count, remainingCount), 0)
		remainingCount -= podCount
		for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
			amount.Mul(int64(podCount))
			amount.Add(sum[name])
			sum[name] = amount
		}
	}
	return sum
}

func (j *Job) addToGang(replica Replica, pod *corev1.Pod, gangSize int) {
	if j.config.Loopback {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, wellknown.AnnotationGangSize, strconv.Itoa(gangSize))
	}
	switch j.config.GangScheduler {
	case "":
		return
	case SchedulerVolcano:
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "scheduling.k8s.io/group-name", j.Name)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "volcano.sh/task-spec", replica.Label)
	default:
		pod.Labels["scheduling.x-k8s.io/pod-group"] = j.Name
	}
	pod.Spec.SchedulerName = cmp.Or(pod.Spec.SchedulerName, j.config.GangScheduler)
}

// StartsLeaderFirst reports whether the other pods are created only once the leader runs. It is false under a gang
// scheduler, where the leader would wait for them.
func (j *Job) StartsLeaderFirst() bool {
	return j.RunPolicy.StartLeadFirst && j.config.GangScheduler == "" && j.networkMode != networkNone
}

// GetGangSize returns the value of wellknown.AnnotationGangSize for a job with the given status. It is at least 1.
func (j *Job) GetGangSize(status *v1.JobStatus) int {
	if j.RunPolicy.StartLeadFirst {
		return 1
	}
	size := j.ReplicaCount
	for _, role := range j.Roles {
		if counts := status.ReplicaStatuses[role.Type]; counts != nil {
			size -= int(counts.Succeeded + counts.Failed)
		}
	}
	return max(size, 1)
}
