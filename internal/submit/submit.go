package submit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/createerror"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

// Submitter changes the workloads of one cluster.
type Submitter struct {
	*workload.Client
	// State is the state directory, if the cluster is local.
	State local.State
	// InstallKinds makes the cluster serve those of some kinds that it installs on demand.
	InstallKinds func(context.Context, ...schema.GroupVersionKind) error
	// OnDelete, if set, is called before each deletion, which may be slow. The function that it returns is called afterwards.
	OnDelete func(client.Object) (onDone func())
	// Printf, if set, tells the user what a deletion has removed, and why a pod that reads or removes files is waiting.
	Printf func(format string, args ...any)
}

// submission is the plan for one input.
type submission struct {
	*workload.Input
	// stored is the existing workload of the input's name, or nil.
	stored client.Object
	// merged is stored with the input's edits. It is nil if the input is to be created.
	merged client.Object
}

// getResult returns the typed object as it will be stored.
func (p submission) getResult() client.Object {
	if p.merged != nil {
		return p.merged
	}
	return p.Decode()
}

// Submit applies inputs and returns the workloads among them. It applies none unless all are acceptable.
func (s *Submitter) Submit(ctx context.Context, inputs []*workload.Input, opts workload.SubmitOptions) ([]client.Object, error) {
	var plan []submission
	var usageErrs []error
	for _, in := range inputs {
		planned, err := s.planSubmission(ctx, in, opts)
		if err == nil {
			err = s.checkQueue(ctx, in, opts.RequireQueue)
		}
		if err == nil {
			err = s.checkDependencies(ctx, planned, opts)
		}
		if err != nil && !errors.As(err, new(workload.UsageError)) {
			return nil, err
		}
		plan, usageErrs = append(plan, planned), append(usageErrs, err)
	}
	if err := errors.Join(usageErrs...); err != nil {
		return nil, err
	}

	// A replaced workload is deleted first, so that it never runs with the new ConfigMaps.
	for _, planned := range plan {
		if planned.stored != nil && planned.merged == nil {
			if err := s.Delete(ctx, planned.stored); err != nil {
				return nil, err
			}
		}
	}
	slices.SortStableFunc(plan, func(a, b submission) int { return getApplyOrder(a.Input) - getApplyOrder(b.Input) })
	var objects []client.Object
	for _, planned := range plan {
		object, err := s.applySubmission(ctx, planned, opts)
		if err != nil {
			return nil, fmt.Errorf("applying %s: %w", planned.GetTitle(), err)
		}
		if planned.IsWorkload() {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// checkDependencies checks the objects that the pods of an unfinished workload need.
func (s *Submitter) checkDependencies(ctx context.Context, planned submission, opts workload.SubmitOptions) error {
	isFinished := planned.merged != nil && workload.GetStatus(planned.merged).IsDone
	if !planned.IsWorkload() || isFinished {
		return nil
	}
	if opts.IsFromFlags {
		if err := s.checkPodSources(ctx, planned.Input); err != nil {
			return err
		}
	}
	return s.checkCode(ctx, planned)
}

func getApplyOrder(in *workload.Input) int {
	switch {
	case in.Object.GroupVersionKind() == namespaceKind:
		return 0
	case !in.IsWorkload():
		return 1
	}
	return 2
}

// planSubmission decides whether an input continues a stored workload or is created, and checks that it can be. It stores nothing.
func (s *Submitter) planSubmission(ctx context.Context, in *workload.Input, opts workload.SubmitOptions) (submission, error) {
	planned := submission{Input: in}
	if err := s.InstallKinds(ctx, in.Object.GroupVersionKind()); err != nil {
		return planned, err
	}
	if in.IsRepeatable {
		if err := s.resolveRunName(ctx, in, opts.Replace); err != nil {
			return planned, err
		}
	}
	if err := in.Adapt().Prepare(ctx, s.Client, in, opts); err != nil {
		return planned, err
	}
	if in.IsWorkload() {
		annotations := labels.Set{workload.AnnotationDigests: computeDigests(in)}
		if s.IsLocal {
			annotations[wellknown.AnnotationAttached] = "true"
		}
		in.Object.SetAnnotations(labels.Merge(in.Object.GetAnnotations(), annotations))
		if err := s.mergeWithStored(ctx, &planned, opts); err != nil || planned.merged != nil {
			return planned, err
		}
	}
	if err := in.Adapt().CheckCreate(ctx, s.Client, in); err != nil {
		return planned, err
	}
	if err := s.InstallKinds(ctx, in.JobKind); err != nil {
		return planned, err
	}
	if err := s.checkConfigMapChange(ctx, in); err != nil {
		return planned, err
	}
	return planned, s.dryRunCreate(ctx, planned)
}

// mergeWithStored sets planned.stored and, unless that is to be replaced, planned.merged.
func (s *Submitter) mergeWithStored(ctx context.Context, planned *submission, opts workload.SubmitOptions) error {
	desired := planned.Object
	stored, err := s.GetObject(ctx, desired.GroupVersionKind(), client.ObjectKeyFromObject(desired))
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	planned.stored = stored
	if opts.Replace || stored.GetDeletionTimestamp() != nil {
		return nil
	}
	merged := apiobject.Clone(stored)
	changedPart := findChangedPart(stored.GetAnnotations()[workload.AnnotationDigests], desired.GetAnnotations()[workload.AnnotationDigests])
	if err := workload.Adapt(merged).Merge(ctx, s.Client, planned.Input, changedPart, opts); err != nil {
		return err
	}
	if attached, isSet := desired.GetAnnotations()[wellknown.AnnotationAttached]; isSet {
		merged.SetAnnotations(labels.Merge(merged.GetAnnotations(), labels.Set{wellknown.AnnotationAttached: attached}))
	}
	if queueName := kueue.GetQueueName(desired); queueName != "" && !workload.GetStatus(merged).IsDone {
		merged.SetLabels(labels.Merge(merged.GetLabels(), labels.Set{kueue.LabelQueueName: queueName}))
	}
	planned.merged = merged
	return nil
}

// computeDigests returns the value of workload.AnnotationDigests. It covers the spec, which the server rewrites,
// the template, and the ConfigMaps that the workload refers to.
func computeDigests(in *workload.Input) string {
	digests := map[string]string{}
	addDigest := func(part string, values ...any) {
		hash := sha256.New()
		for _, value := range values {
			_ = json.NewEncoder(hash).Encode(value) // The value was decoded from JSON.
		}
		digests[part] = fmt.Sprintf("%.8x", hash.Sum(nil))
	}
	if !workload.GetKind(in.Object).HasEditableSpec {
		spec := in.Object.DeepCopy().Object["spec"]
		if in.Archive != nil { // The archive's name changes with any file, also one that the job does not use.
			_ = unstructured.SetNestedField(spec.(map[string]any), true, "runPolicy", "code") // SetArchive has set that field.
		}
		addDigest("spec", spec)
	}
	if in.CodeDigest != "" {
		addDigest("version of its code", in.CodeDigest)
	}
	if in.TemplateSpec != nil {
		addDigest("template", in.TemplateSpec)
	}
	typed := in.Decode()
	for _, sibling := range in.Siblings {
		if sibling.Object.GroupVersionKind() == configMapKind && referencesConfigMap(typed, sibling.Object) {
			addDigest(sibling.GetTitle(), sibling.Object.Object["data"], sibling.Object.Object["binaryData"])
		}
	}
	text, _ := json.Marshal(digests)
	return string(text)
}

// findChangedPart returns a part that has different digests in two annotation values, or "".
func findChangedPart(storedAnnotation, desiredAnnotation string) string {
	var stored, desired map[string]string
	_ = json.Unmarshal([]byte(storedAnnotation), &stored) // A missing or damaged annotation has no digests.
	_ = json.Unmarshal([]byte(desiredAnnotation), &desired)
	for part, digest := range desired {
		if stored[part] != "" && stored[part] != digest {
			return part
		}
	}
	return ""
}

// dryRunCreate has the server check an object without storing it.
func (s *Submitter) dryRunCreate(ctx context.Context, planned submission) error {
	object, kind := planned.Object.DeepCopy(), workload.GetKind(planned.Object)
	if planned.stored != nil {
		object.SetName("dry-run-" + rand.String(8)) // The real name is still taken.
	}
	err := s.writeObject(ctx, object, metav1.DryRunAll)
	// The local cluster creates a namespace on its first use, but not for a dry run.
	willHaveNamespace := s.IsLocal || hasInput(planned.Siblings, "namespace/"+object.GetNamespace())
	switch class := createerror.Classify(err); {
	case class == createerror.AlreadyExists, apierrors.IsNotFound(err) && willHaveNamespace:
		return nil
	case meta.IsNoMatchError(err):
		return planned.Rejectf("kind", "%s", cmp.Or(kind.InstallHint, "the cluster does not serve "+kind.Kind))
	case class != createerror.Transient, apierrors.IsNotFound(err):
		return planned.Rejectf("", "%v", err)
	case err == nil && planned.IsWorkload():
		return checkCodeIsKept(planned.Input, object)
	}
	return err
}

func hasInput(inputs []*workload.Input, title string) bool {
	return slices.ContainsFunc(inputs, func(in *workload.Input) bool { return in.GetTitle() == title })
}

// writeObject creates a workload, which must never be merged into another, and applies any other object.
func (s *Submitter) writeObject(ctx context.Context, object *unstructured.Unstructured, dryRun ...string) error {
	if workload.GetKind(object).Role == workload.RoleWorkload {
		return s.Create(ctx, object, &client.CreateOptions{DryRun: dryRun})
	}
	return s.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.ForceOwnership, &client.ApplyOptions{DryRun: dryRun})
}

// applySubmission creates or patches one object. It returns a workload as its Go type.
func (s *Submitter) applySubmission(ctx context.Context, planned submission, opts workload.SubmitOptions) (client.Object, error) {
	if planned.merged == nil {
		object := planned.Object.DeepCopy()
		err := s.writeObject(ctx, object)
		if !planned.IsWorkload() || client.IgnoreAlreadyExists(err) != nil {
			return object, err
		}
		// Merging reads the workload back, and also handles one that another command has just created.
		opts.Replace, opts.RerunFailed = false, false
		if err := s.mergeWithStored(ctx, &planned, opts); err != nil {
			return nil, err
		}
		if planned.merged == nil {
			return nil, errors.New("it is being deleted; try again")
		}
	}
	// The code is stored before an edit refers to it. A new workload's pods wait for it, since a Secret needs its owner's UID.
	if err := s.storeCode(ctx, planned.Input, planned.merged); err != nil {
		return nil, err
	}
	if equality.Semantic.DeepEqual(planned.stored, planned.merged) {
		return planned.stored, nil
	}
	err := s.Patch(ctx, planned.merged, client.MergeFrom(planned.stored))
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		err = workload.UsageError{Err: err}
	}
	return planned.merged, err
}

// SetSuspended suspends or resumes a workload.
func (s *Submitter) SetSuspended(ctx context.Context, object client.Object, isSuspended bool) error {
	title, queueName := workload.GetTitle(object), kueue.GetQueueName(object)
	if workload.GetStatus(object).IsDone {
		return workload.UsageErrorf("%s has finished", title)
	}
	if s.IsManagedByKueue(object) {
		return workload.UsageErrorf("%s is in the queue %s, and Kueue would undo that; "+
			"set spec.active in its Workload, which kubectl -n %s get workloads -l %s=%s finds",
			title, queueName, object.GetNamespace(), kueue.LabelJobUID, object.GetUID())
	}
	return s.Patch(ctx, object, workload.Adapt(object).GetSuspendPatch(isSuspended))
}
