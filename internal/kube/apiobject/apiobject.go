// Package apiobject handles Kubernetes objects of any kind: creating, listing and watching them by kind, reading the
// fields of unstructured ones, and following their owner references.
package apiobject

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// New returns an empty object of a kind: typed if scheme has the kind, and otherwise unstructured.
func New(scheme *runtime.Scheme, gvk schema.GroupVersionKind) client.Object {
	typed, _ := scheme.New(gvk)
	object, ok := typed.(client.Object)
	if !ok {
		object = &unstructured.Unstructured{}
	}
	object.GetObjectKind().SetGroupVersionKind(gvk)
	return object
}

// Clone returns a deep copy of an object or a list, with its static type.
func Clone[T runtime.Object](object T) T {
	copied, _ := object.DeepCopyObject().(T)
	return copied
}

// CheckListable returns an error if a kind cannot be listed in namespace. An informer would retry a
// missing kind or permission indefinitely without reporting it.
func CheckListable(ctx context.Context, apiReader client.Reader, gvk schema.GroupVersionKind, namespace string) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(gvk)
	return apiReader.List(ctx, list, client.InNamespace(namespace), client.Limit(1))
}

// NewListWatch returns an informer's source of the objects that have the type of emptyList and match the options.
func NewListWatch(c client.WithWatch, emptyList client.ObjectList, match ...client.ListOption) *cache.ListWatch {
	getOptions := func(raw metav1.ListOptions) client.ListOption {
		return (&client.ListOptions{Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}).ApplyOptions(match)
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := Clone(emptyList)
			return list, c.List(ctx, list, getOptions(raw))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, Clone(emptyList), getOptions(raw))
		},
	}
}
