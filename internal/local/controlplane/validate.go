package controlplane

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/capabilities"
	jobregistry "k8s.io/kubernetes/pkg/registry/batch/job"
	"k8s.io/kubernetes/pkg/registry/core/configmap"
	"k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/pkg/registry/core/secret"

	"github.com/regatta-ml/regatta/api/problem"
)

var strategies = map[schema.GroupVersionKind]rest.RESTCreateStrategy{
	{Group: "batch", Version: "v1", Kind: "Job"}: jobregistry.Strategy,
	{Version: "v1", Kind: "Pod"}:                 pod.Strategy,
	{Version: "v1", Kind: "ConfigMap"}:           configmap.Strategy,
	{Version: "v1", Kind: "Secret"}:              secret.Strategy,
}

// Validate returns what an API server would refuse in a Job, Pod, ConfigMap or Secret, without starting
// one. It finds nothing in other kinds.
func Validate(ctx context.Context, object *unstructured.Unstructured) problem.List {
	var found problem.List
	gvk := object.GroupVersionKind()
	strategy, known := strategies[gvk]
	if !known {
		return nil
	}
	capabilities.Initialize(capabilities.Capabilities{AllowPrivileged: true})
	object = object.DeepCopy()
	object.SetUID("00000000-0000-0000-0000-000000000000") // a Job's selector is made from it
	var internal runtime.Object
	data, err := object.MarshalJSON()
	if err == nil {
		internal, err = runtime.Decode(legacyscheme.Codecs.UniversalDecoder(), data)
	}
	if err != nil {
		found.Addf("", "%v", err)
		return found
	}
	ctx = request.WithRequestInfo(request.WithNamespace(ctx, object.GetNamespace()), &request.RequestInfo{APIGroup: gvk.Group, APIVersion: gvk.Version})
	strategy.PrepareForCreate(ctx, internal)
	for _, fault := range rest.ValidateCreate(ctx, internal, strategy) {
		message := fault.ErrorBody()
		if fault.Type == field.ErrorTypeRequired {
			message = strings.TrimSuffix("missing; add it: "+fault.Detail, ": ")
		}
		found.Addf(fault.Field, "%s", message)
	}
	return found
}
