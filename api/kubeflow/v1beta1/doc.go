// Package v1beta1 holds the kubeflow.org/v1beta1 API, as Katib defines it: Experiment, Trial and
// Suggestion, with their defaults and validation. Fields that Katib lacks say so, and are optional.
//
// +kubebuilder:object:generate=true
// +groupName=kubeflow.org
package v1beta1
