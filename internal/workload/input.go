package workload

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/codearchive"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/manifest"
)

// AnnotationDigests holds a JSON object with a digest of each part of a workload's manifest that cannot be compared once stored.
const AnnotationDigests = "regatta.run/digests"

// UsageError is an error in the user's input.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// UsageErrorf formats a UsageError.
func UsageErrorf(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Environment is what validation needs, none of which requires a connection.
type Environment struct {
	Scheme *runtime.Scheme
	// IsLocal is true if the inputs are for the embedded cluster.
	IsLocal bool
	// ValidateBuiltin applies the API server's validation to an object of a built-in kind, and accepts any other.
	ValidateBuiltin func(context.Context, *unstructured.Unstructured) problem.List
	// Printf shows the user a line, such as a warning.
	Printf func(format string, args ...any)
}

// SubmitOptions holds the user's choices for a submission.
type SubmitOptions struct {
	// Replace deletes a stored workload of the same name, and RerunFailed runs its failed parts again.
	Replace, RerunFailed bool
	// KeepResults ranks earlier trials although the code has changed.
	KeepResults bool
	// RequireQueue makes an unusable queue an error instead of a warning.
	RequireQueue bool
	// UsesImages is true if local containers run in their images.
	UsesImages bool
	// IsFromFlags is true if the user wrote no manifest, so messages name flags instead of fields.
	IsFromFlags bool
}

// Input is one object of a manifest. Document.Object is the only copy of it, and is what the cluster receives:
// a round trip through its Go type would add empty fields and change its digests.
type Input struct {
	*manifest.Document
	*Environment
	// Siblings holds the valid inputs that were loaded together, including this one.
	Siblings []*Input
	// IsImplied is true if the object comes from Template.NewWorkload.
	IsImplied bool
	// IsRepeatable is true if the object is a command's job with a generated name, of which each submission is a new run.
	IsRepeatable bool
	// Archive is the code that is sent with the object, or nil.
	Archive *codearchive.Archive
	// CodeDigest, if set, identifies the code of a job, which must not change between submissions under one name.
	CodeDigest string

	// The adapter sets the remaining fields.

	// Template is the validated template from which the workload creates its jobs, or nil. Its type depends on the adapter.
	Template any
	// JobKind is the kind of those jobs, if the template chooses it.
	JobKind schema.GroupVersionKind
	// TemplateQueue is the queue that those jobs require, if the template has a field for it.
	TemplateQueue string
	// TemplateSpec is a part of the template that must not change between submissions, as a JSON value, or nil.
	TemplateSpec any
	// Unchecked lists what validation could not check without a cluster.
	Unchecked problem.List
}

// GetTitle returns the object's kind and name as kubectl prints them.
func (in *Input) GetTitle() string { return GetTitle(in.Object) }

// IsWorkload reports whether the object runs, as opposed to being auxiliary.
func (in *Input) IsWorkload() bool { return GetKind(in.Object).Role == RoleWorkload }

// Decode returns a typed copy of the object's current content.
func (in *Input) Decode() client.Object {
	typed, _ := DecodeObject(in.Scheme, in.Object) // Loading rejects an object that does not decode.
	return typed
}

// Adapt returns the Adapter of the object's current content.
func (in *Input) Adapt() Adapter { return Adapt(in.Decode()) }

// Warn prints warnings with their positions in the file.
func (in *Input) Warn(warnings problem.List) {
	for _, warning := range warnings {
		in.Printf("warning: %s", in.Describe(warning))
	}
}

// Reject returns problems as a UsageError with their positions in the file, or nil if there are none.
func (in *Input) Reject(problems problem.List) error {
	if len(problems) == 0 {
		return nil
	}
	return UsageError{in.Error(problems)}
}

// Rejectf is like Reject, for one problem.
func (in *Input) Rejectf(field, format string, args ...any) error {
	return in.Reject(problem.List{{Field: field, Message: fmt.Sprintf(format, args...)}})
}

// findSibling returns a typed copy of the sibling with a kind and key, or nil.
func (in *Input) findSibling[T client.Object](gvk schema.GroupVersionKind, key client.ObjectKey) (typed T) {
	for _, sibling := range in.Siblings {
		if sibling.Object.GroupVersionKind() == gvk && client.ObjectKeyFromObject(sibling.Object) == key {
			return sibling.Decode().(T)
		}
	}
	return typed
}

// DecodeObject converts an object to the Go type of its kind.
func DecodeObject(scheme *runtime.Scheme, object *unstructured.Unstructured) (client.Object, error) {
	typed := apiobject.New(scheme, object.GroupVersionKind())
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
}

// ToManifest returns a typed object as a manifest, with no status and no owner.
func ToManifest(object client.Object) *unstructured.Unstructured {
	fields := toFields(object)
	delete(fields, "status")
	unstructured.RemoveNestedField(fields, "metadata", "ownerReferences")
	return &unstructured.Unstructured{Object: fields}
}

// toFields converts a pointer to a struct of an API type, which cannot fail, to a JSON object.
func toFields(value any) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	return fields
}

// PrefixFields returns problems with prefix before each field's path. It modifies problems.
func PrefixFields(prefix string, problems problem.List) problem.List {
	for i := range problems {
		problems[i].Field = prefix + problems[i].Field
	}
	return problems
}
