package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// GroupVersion is the group and version of the kind in this package.
	GroupVersion = schema.GroupVersion{Group: "cache.kannon92", Version: "v1"}
	// SchemeGroupVersion is GroupVersion, under the name that generated clients use.
	SchemeGroupVersion = GroupVersion
	// KueueOperatorKind is the kind in this package.
	KueueOperatorKind = GroupVersion.WithKind("KueueOperator")
	// SchemeBuilder registers the kind.
	SchemeBuilder = runtime.NewSchemeBuilder(addKnownTypes)
	// AddToScheme applies SchemeBuilder.
	AddToScheme = SchemeBuilder.AddToScheme
)

// Resource returns a resource's name with this package's group.
func Resource(resource string) schema.GroupResource {
	return GroupVersion.WithResource(resource).GroupResource()
}

func addKnownTypes(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &KueueOperator{}, &KueueOperatorList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
