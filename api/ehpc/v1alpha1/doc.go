// Package v1alpha1 holds the ehpc.alicloud.kubeform.com/v1alpha1 API: JobTemplate, which describes an HPC batch job.
//
// +kubebuilder:object:generate=true
// +groupName=ehpc.alicloud.kubeform.com
package v1alpha1
