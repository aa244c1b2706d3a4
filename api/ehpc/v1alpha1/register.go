package v1alpha1

import (
	jsoniter "github.com/json-iterator/go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// SchemeGroupVersion is the group and version of the kind in this package.
	SchemeGroupVersion = schema.GroupVersion{Group: "ehpc.alicloud.kubeform.com", Version: "v1alpha1"}
	// JobTemplateKind is the kind in this package.
	JobTemplateKind = SchemeGroupVersion.WithKind("JobTemplate")
	// SchemeBuilder registers the kind.
	SchemeBuilder = runtime.NewSchemeBuilder(addKnownTypes)
	// AddToScheme applies SchemeBuilder.
	AddToScheme = SchemeBuilder.AddToScheme
)

// Kind returns a kind's name with this package's group.
func Kind(kind string) schema.GroupKind { return SchemeGroupVersion.WithKind(kind).GroupKind() }

// Resource returns a resource's name with this package's group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// GetEncoder returns the encoders of the types whose Terraform form their tf tags do not give. This kind has no such type.
func GetEncoder() map[string]jsoniter.ValEncoder { return map[string]jsoniter.ValEncoder{} }

// GetDecoder returns the decoders that match GetEncoder.
func GetDecoder() map[string]jsoniter.ValDecoder { return map[string]jsoniter.ValDecoder{} }

func addKnownTypes(s *runtime.Scheme) error {
	s.AddKnownTypes(SchemeGroupVersion, &JobTemplate{}, &JobTemplateList{})
	metav1.AddToGroupVersion(s, SchemeGroupVersion)
	return nil
}
