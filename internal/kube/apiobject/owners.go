package apiobject

import (
	"context"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxOwnerDepth ends a cycle of owner references.
const maxOwnerDepth = 8

// Owner is a controller of an object, or of one of its controllers.
type Owner struct {
	Kind string
	metav1.Object
}

// OwnerResolver reads owners from Cache if their kind is in CachedKinds, and otherwise from APIReader.
type OwnerResolver struct {
	Cache       client.Client
	CachedKinds []schema.GroupVersionKind
	APIReader   client.Reader
}

// WalkOwners yields an object's controller, then the controller of that, and so on. An owner that no longer exists,
// or has been replaced by another of its name, is a NotFound error.
func (r OwnerResolver) WalkOwners(ctx context.Context, object metav1.Object) iter.Seq2[Owner, error] {
	return func(yield func(Owner, error) bool) {
		for range maxOwnerDepth {
			ref := metav1.GetControllerOfNoCopy(object)
			if ref == nil {
				return
			}
			owner, err := r.getOwner(ctx, object.GetNamespace(), ref)
			if !yield(Owner{ref.Kind, owner}, err) || err != nil {
				return
			}
			object = owner
		}
	}
}

func (r OwnerResolver) getOwner(ctx context.Context, namespace string, ref *metav1.OwnerReference) (metav1.Object, error) {
	gvk, key := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), client.ObjectKey{Namespace: namespace, Name: ref.Name}
	if slices.Contains(r.CachedKinds, gvk) {
		object := New(r.Cache.Scheme(), gvk)
		if err := r.Cache.Get(ctx, key, object, client.UnsafeDisableDeepCopy); err == nil && object.GetUID() == ref.UID {
			return object, nil
		}
	}
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(gvk)
	err := r.APIReader.Get(ctx, key, object)
	if err == nil && object.UID != ref.UID {
		err = apierrors.NewNotFound(schema.GroupResource{Group: gvk.Group, Resource: gvk.Kind}, ref.Name)
	}
	return object, err
}
