package trainingpod

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AnnotationDigest holds ChildResource.Digest, so that an existing resource can be compared by its metadata alone.
const AnnotationDigest = "regatta.run/digest"

// ChildResource is an object other than a pod that a job needs.
type ChildResource struct {
	ChildKey
	Object client.Object
	Digest string
}

// ChildKey identifies an object in a job's namespace.
type ChildKey struct {
	schema.GroupVersionKind
	Name string
}

func (k ChildKey) String() string { return k.Kind + " " + k.Name }

// CanUseExisting reports whether an object of this name is acceptable even if the job does not own it.
func (k ChildKey) CanUseExisting() bool { return k.Kind == "ServiceAccount" }

// AffectsScheduling reports whether the object has an effect even when no pod uses it.
func (k ChildKey) AffectsScheduling() bool {
	return k.Kind == PodGroupKind || k.Kind == "HorizontalPodAutoscaler"
}

// CanDeleteBeforeJob reports whether the object may be deleted while its job exists. A pod may still mount the other kinds.
func (k ChildKey) CanDeleteBeforeJob() bool { return k.AffectsScheduling() || k.Kind == "Service" }

func newChildResource(object client.Object) *ChildResource {
	digest := computeDigest(encodeJSON(object))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{AnnotationDigest: digest}))
	return &ChildResource{ChildKey{object.GetObjectKind().GroupVersionKind(), object.GetName()}, object, digest}
}

func computeDigest(text string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(text))) }

func encodeJSON(value any) string {
	data, _ := json.Marshal(value) // Callers pass only API objects, maps and slices, which always encode.
	return string(data)
}
