// Package v1alpha1 holds the regatta.run/v1alpha1 API: the kinds that are Regatta's own.
//
// +kubebuilder:object:generate=true
// +groupName=regatta.run
package v1alpha1
