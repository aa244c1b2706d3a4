// Package wellknown defines the names, annotations and reasons that controllers, clients and the local node must agree on.
package wellknown

// Names in an installation and in the pods that controllers create.
const (
	// OperatorName is the name of the operator's program, and of the objects that belong to it on a cluster.
	OperatorName = "regatta-operator"
	// EnvPodName and EnvPodNamespace identify the operator's own pod.
	EnvPodName      = "POD_NAME"
	EnvPodNamespace = "POD_NAMESPACE"

	// DefaultNamespace, DBManagerService and DBManagerPort form DBManagerAddress, to which Katib's SDK reports metrics.
	DefaultNamespace = "kubeflow"
	DBManagerService = "katib-db-manager"
	DBManagerPort    = 6789
	DBManagerAddress = DBManagerService + "." + DefaultNamespace + ":6789"

	// MetricsContainer and MetricsVolume are the names of the metrics sidecar and its volume in a trial's pod.
	MetricsContainer = "metrics-relay"
	MetricsVolume    = "metrics-volume"
	// PlaceholderImage is the image of a workload that names none, which can run only as a local process.
	PlaceholderImage = "none"
	// GPUResource is the extended resource that requests GPUs by default.
	GPUResource = "nvidia.com/gpu"
)

// Environment variables that the local node sets or expands.
const (
	// EnvPortPrefix starts the name of each $(VAR) that the node replaces with a free port. One name gives the same
	// port in all of a job's pods.
	EnvPortPrefix = "REGATTA_PORT_"
	// EnvKubeconfig is the kubeconfig of an MPI launcher on the local node, where pods have no service account.
	EnvKubeconfig = "REGATTA_KUBECONFIG"
	// EnvMPIShell is the path of the MPI remote shell. A node that cannot mount can rewrite a variable, but not a script.
	EnvMPIShell = "REGATTA_MPI_SHELL"
)

// Annotations that controllers put on pods for the local node.
const (
	// AnnotationGangSize is the number of the job's unfinished pods that must exist before any of them starts, in decimal.
	AnnotationGangSize = "regatta.run/gang-size"
	// AnnotationMetricsSource is the host and port, or the host path, that the pod's metrics sidecar reads. Two pods with the
	// same value would read each other's metrics, so they do not run together. It is empty if the source is private to the pod.
	AnnotationMetricsSource = "regatta.run/metrics-source"
	// AnnotationMetricsInPlace is "true" if the sidecar reads a path in the submitter's file system, and no volume.
	AnnotationMetricsInPlace = "regatta.run/metrics-in-place"
)

// Annotations that clients put on a submitted object for the local node.
const (
	// AnnotationAttached marks an object whose pods run only while a regatta run is connected for it.
	AnnotationAttached = "regatta.run/attached"
	// AnnotationSharedGPUs marks an object whose pods see the machine's GPUs without requesting them. Its value is the
	// number of trials that run in parallel, in decimal; the node divides the GPUs among that many.
	AnnotationSharedGPUs = "regatta.run/shared-gpus"
	// AnnotationStoredContext marks a detached object whose pods run only in the submitter context that was stored for it.
	// Its value is the object's UID, so it has no effect on a copy of the object.
	AnnotationStoredContext = "regatta.run/stored-context"
)

// Reasons that the local node gives for a waiting container. Controllers copy them into the conditions of Trials and training jobs.
const (
	// ReasonNoSession means that no regatta run or regatta up is connected for the pod.
	ReasonNoSession = "NoSession"
	// ReasonInsufficientResources means that other pods hold the CPUs, memory, GPUs or file descriptors that the pod needs.
	ReasonInsufficientResources = "InsufficientResources"
)
