package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SchemeGroupVersion is the group and version of the kinds in this package.
var SchemeGroupVersion = schema.GroupVersion{Group: "regatta.run", Version: "v1alpha1"}

// JobRunKind is one of those.
var JobRunKind = SchemeGroupVersion.WithKind("JobRun")

// Resource returns a resource's name with this package's group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// AddToScheme registers the kinds in this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(SchemeGroupVersion, &TrialCurves{}, &TrialCurvesList{}, &TrialPage{}, &TrialPageList{}, &JobRun{}, &JobRunList{})
	metav1.AddToGroupVersion(s, SchemeGroupVersion)
	return nil
}
