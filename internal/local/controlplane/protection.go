package controlplane

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
)

const protectionPlugin = "LocalProtection"

// protection does what an admission policy does on a cluster. Serving those would slow every start.
type protection struct{ *admission.Handler }

func (protection) Validate(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	doomed, ok := request.GetOldObject().(*unstructured.Unstructured)
	if !ok || request.GetKind() != ehpc.JobTemplateKind {
		return nil
	}
	var template ehpc.JobTemplate
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(doomed.Object, &template)
	if err = cmp.Or(err, template.ValidateDelete()); err != nil {
		return admission.NewForbidden(request, err)
	}
	return nil
}
