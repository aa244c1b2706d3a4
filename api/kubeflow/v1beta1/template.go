package v1beta1

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// TrialTemplate is the job that each trial runs.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TrialTemplate struct {
	// Retain keeps a trial's job after the trial has finished.
	Retain      bool `json:"retain,omitempty"`
	TrialSource `json:",inline"`
	// TrialParameters declares the placeholders, ${trialParameters.NAME}, that the template uses.
	TrialParameters []TrialParameterSpec `json:"trialParameters,omitempty"`
	// PrimaryPodLabels selects the pods whose metrics count. Empty means all of the job's pods.
	PrimaryPodLabels map[string]string `json:"primaryPodLabels,omitempty"`
	// PrimaryContainerName names the container that trains and reports metrics.
	PrimaryContainerName string `json:"primaryContainerName,omitempty"`
	// LiteralCommand has each item of that container's command and args reach it as one argument, as written:
	// none is shell text, and $(VAR) is not expanded. Katib lacks this field.
	LiteralCommand bool `json:"literalCommand,omitempty"`
	// OmitInactive leaves out of that container's command each argument that holds a conditional parameter whose condition
	// is false, together with its option. Katib lacks this field.
	OmitInactive bool `json:"omitInactive,omitempty"`
	// Config is a configuration file of which each trial gets a copy with its own values. Katib lacks this field.
	Config *ConfigFile `json:"config,omitempty"`
	// SuccessCondition is a GJSON path over the job. It holds when it finds an object or a non-empty array.
	SuccessCondition string `json:"successCondition,omitempty"`
	// FailureCondition is like SuccessCondition, and is tested first.
	FailureCondition string `json:"failureCondition,omitempty"`
}

// The references that Katib lacks, and the one to the trial's name.
const (
	ReferenceOutputDirectory = "${trialSpec.OutputDir}"
	ReferenceConfigPath      = "${trialSpec.ConfigPath}"
	ReferenceTrialName       = "${trialSpec.Name}"
)

// TrialSource holds a template inline or points to one. Exactly one field is set.
type TrialSource struct {
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:validation:Type=object
	TrialSpec *unstructured.Unstructured `json:"trialSpec,omitempty"`
	ConfigMap *ConfigMapSource           `json:"configMap,omitempty"`
}

// ConfigMapSource points to a template, as YAML, in a ConfigMap.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ConfigMapSource struct {
	ConfigMapName      string `json:"configMapName,omitempty"`
	ConfigMapNamespace string `json:"configMapNamespace,omitempty"`
	// TemplatePath is the key in the ConfigMap's data.
	TemplatePath string `json:"templatePath,omitempty"`
}

// TrialParameterSpec declares a placeholder.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TrialParameterSpec struct {
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	// Reference is a parameter's name, or ${trialSpec.X} where X is Name, Namespace, Kind, APIVersion,
	// Labels[key] or Annotations[key]. Katib lacks two more: OutputDir, the trial's output directory, and ConfigPath, its copy of config.
	Reference string `json:"reference,omitempty"`
	// Switch, if set, is what the placeholder stands for while the parameter is true. Otherwise it stands for no argument.
	// Katib lacks this field.
	Switch string `json:"switch,omitempty"`
}
