// Package v1 holds the kubeflow.org/v1 API, as the Training Operator defines it: six kinds of
// distributed training job, with their defaults and validation. Fields that the Training Operator
// lacks say so, and are optional.
//
// +kubebuilder:object:generate=true
// +groupName=kubeflow.org
package v1
