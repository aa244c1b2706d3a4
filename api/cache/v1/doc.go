// Package v1 holds the cache.kannon92/v1 API: KueueOperator, which installs Kueue, JobSet and LeaderWorkerSet.
//
// +kubebuilder:object:generate=true
// +groupName=cache.kannon92
package v1
