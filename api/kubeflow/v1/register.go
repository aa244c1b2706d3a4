package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// GroupName is the API group.
	GroupName = "kubeflow.org"
	// GroupVersion is the version within the group.
	GroupVersion = "v1"
	// EnvKubeflowNamespace confines the operator to a namespace.
	EnvKubeflowNamespace = "KUBEFLOW_NAMESPACE"
)

var (
	// SchemeGroupVersion is the group and version of the kinds in this package.
	SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: GroupVersion}
	// SchemeBuilder registers the kinds and their defaults.
	SchemeBuilder = runtime.NewSchemeBuilder(addKnownTypes, RegisterDefaults)
	// AddToScheme applies SchemeBuilder.
	AddToScheme = SchemeBuilder.AddToScheme
)

// The labels of a job's pods and Services.
const (
	JobNameLabel      = "training.kubeflow.org/job-name"
	OperatorNameLabel = "training.kubeflow.org/operator-name"
	ReplicaTypeLabel  = "training.kubeflow.org/replica-type"
	ReplicaIndexLabel = "training.kubeflow.org/replica-index"
	// JobRoleLabel is "master" on the pod that leads.
	JobRoleLabel = "training.kubeflow.org/job-role"
)

// AnnotationServicePerReplica gives each replica a Service of its own, if it is "true" on the job.
const AnnotationServicePerReplica = "regatta.run/service-per-replica"

// Resource returns a resource's name with this package's group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// Jobs returns an empty job of each kind.
func Jobs() []Job {
	return []Job{&TFJob{}, &PyTorchJob{}, &XGBoostJob{}, &PaddleJob{}, &JAXJob{}, &MPIJob{}}
}

func addKnownTypes(s *runtime.Scheme) error {
	for _, job := range Jobs() {
		s.AddKnownTypes(SchemeGroupVersion, job)
	}
	s.AddKnownTypes(SchemeGroupVersion, &TFJobList{}, &PyTorchJobList{}, &XGBoostJobList{}, &PaddleJobList{}, &JAXJobList{}, &MPIJobList{})
	metav1.AddToGroupVersion(s, SchemeGroupVersion)
	return nil
}
