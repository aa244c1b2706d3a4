package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SchemeGroupVersion is the group and version of the kinds in this package.
var SchemeGroupVersion = schema.GroupVersion{Group: "kubeflow.org", Version: "v1beta1"}

// The kinds in this package.
var (
	ExperimentKind = SchemeGroupVersion.WithKind("Experiment")
	TrialKind      = SchemeGroupVersion.WithKind("Trial")
	SuggestionKind = SchemeGroupVersion.WithKind("Suggestion")
)

const (
	// LabelExperiment names the Experiment on its Trials and their pods.
	LabelExperiment = "katib.kubeflow.org/experiment"
	// LabelTrial names the Trial on its job and pods.
	LabelTrial = "katib.kubeflow.org/trial"
	// LabelComponent offers a ConfigMap in the operator's namespace to every Experiment, if it is ComponentTemplates.
	LabelComponent = "katib.kubeflow.org/component"
	// ComponentTemplates is the value of LabelComponent on shared trial templates.
	ComponentTemplates = "trial-templates"
	// EnvTrialName holds the Trial's name in its primary container.
	EnvTrialName = "KATIB_TRIAL_NAME"
)

// Resource returns a resource's name with this package's group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// AddToScheme registers the kinds in this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(SchemeGroupVersion,
		&Experiment{}, &ExperimentList{}, &Trial{}, &TrialList{}, &Suggestion{}, &SuggestionList{})
	metav1.AddToGroupVersion(s, SchemeGroupVersion)
	return nil
}
