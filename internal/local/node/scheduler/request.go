// Package scheduler decides which pods start on the local node, and assigns them GPUs and ports. Plan is a pure function.
package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const (
	// ReservedFiles is the number of file descriptors that containers cannot use. An idle cluster that serves every kind has
	// about 140 open, and the rest is a margin for its clients.
	ReservedFiles = 180
	// filesPerContainer covers a container's pipe, its log, two process handles and up to two readers of the log.
	filesPerContainer = 6
)

// Resources is an amount of the machine. Files counts file descriptors of the node.
type Resources struct{ MilliCPU, Memory, GPUs, Files int64 }

// NewResources returns the CPU, memory and GPUs in list.
func NewResources(list corev1.ResourceList) Resources {
	gpus := list[wellknown.GPUResource]
	return Resources{MilliCPU: list.Cpu().MilliValue(), Memory: list.Memory().Value(), GPUs: gpus.Value()}
}

func (r Resources) add(other Resources) Resources {
	return Resources{r.MilliCPU + other.MilliCPU, r.Memory + other.Memory, r.GPUs + other.GPUs, r.Files + other.Files}
}

// Request is a pod that runs, or waits to.
type Request struct {
	// Job is the UID of the pod's controller, or its own if it has none or is independent.
	Job types.UID
	// GangSize is the number of the job's pods that must exist before any of them starts.
	GangSize     int
	Priority     int32
	CreationTime time.Time
	// Sequence is the order in which the node saw the pods.
	Sequence  int
	Resources Resources
	// VisibleGPUs lists the GPUs that the pod's submitter may use.
	VisibleGPUs GPUList
	// ShareCount, unless it is 0, is the number of parallel trials among which VisibleGPUs are divided.
	ShareCount int
	IsRunning  bool
	// GPUs lists those that a running pod holds or shares.
	GPUs []string

	metricsSource string
	// hasUnknownMetricsSource is true for a pod of a Job that was stored before wellknown.AnnotationMetricsSource existed.
	hasUnknownMetricsSource bool
}

// NewRequest returns a request with the fields that depend only on the pod.
func NewRequest(pod *corev1.Pod) *Request {
	r := &Request{
		Job: pod.UID, Priority: ptr.Deref(pod.Spec.Priority, 0), CreationTime: pod.CreationTimestamp.Time,
		Resources: NewResources(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})),
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && !IsIndependent(pod) {
		r.Job = owner.UID
	}
	r.Resources.Files = int64(len(pod.Spec.Containers)) * filesPerContainer
	for _, c := range pod.Spec.InitContainers {
		if podstatus.IsSidecar(pod, c.Name) {
			r.Resources.Files += filesPerContainer
		}
	}
	// The annotation may be on every pod of a job, but only a pod with the sidecar reads the source.
	if slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == wellknown.MetricsContainer }) {
		source, isAnnotated := pod.Annotations[wellknown.AnnotationMetricsSource]
		r.metricsSource, r.hasUnknownMetricsSource = source, !isAnnotated
	}
	return r
}

// IsIndependent reports whether a pod is scheduled apart from the other pods of its job, as an element of an array is.
func IsIndependent(pod *corev1.Pod) bool {
	return pod.Annotations[regatta.AnnotationIndependent] == "true"
}

// Action is what happens to a pod that is not running. The zero Action means that nothing has been decided.
type Action int

// The actions. A pod waits under both Wait and Block, but under Block it cannot start until the user acts.
const (
	Start Action = iota + 1
	Wait
	Block
	Reject
)

// ReasonWaiting is the reason of a waiting pod for which wellknown has no more specific one.
const ReasonWaiting = "Waiting"

// Decision is the answer to a request. Reason and Message go in the pod's status, and are empty for Start.
type Decision struct {
	Action          Action
	Reason, Message string
}

// Assignment is a decision with the GPUs of a pod that starts.
type Assignment struct {
	Decision
	GPUs []string
}
