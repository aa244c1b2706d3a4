package local

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// OnDemand returns the kinds that the cluster serves only once a command has asked it to provide them.
func OnDemand() []schema.GroupVersionKind {
	kinds := []schema.GroupVersionKind{ehpc.JobTemplateKind, regatta.JobRunKind}
	for _, job := range v1.Jobs() {
		kinds = append(kinds, job.Parts().GroupVersionKind())
	}
	return kinds
}
