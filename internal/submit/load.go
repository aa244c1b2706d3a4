// Package submit loads and validates manifests, and applies, suspends and deletes workloads. It knows no command line and
// no terminal, and leaves whatever depends on a kind to its workload.Adapter.
package submit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/problem"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/workload"
)

var (
	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")
)

// builtinAuxiliaryKinds maps the built-in kinds that may accompany a workload to whether they are namespaced.
var builtinAuxiliaryKinds = map[schema.GroupVersionKind]bool{
	configMapKind: true,
	namespaceKind: false,
	corev1.SchemeGroupVersion.WithKind("Secret"):                true,
	corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"): true,
	corev1.SchemeGroupVersion.WithKind("ServiceAccount"):        true,
	corev1.SchemeGroupVersion.WithKind("Service"):               true,
	corev1.SchemeGroupVersion.WithKind("PersistentVolume"):      false,
	schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"):   false,
	rbacv1.SchemeGroupVersion.WithKind("Role"):                  true,
	rbacv1.SchemeGroupVersion.WithKind("RoleBinding"):           true,
}

// serverSetFields are the fields of metadata that belong to one stored copy of an object, as kubectl get prints it.
var serverSetFields = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers", "ownerReferences", "selfLink",
}

// Loader reads inputs, and makes every check that needs no cluster. Its errors are workload.UsageErrors.
type Loader struct {
	workload.Environment
	// DefaultNamespace applies to objects that name none.
	DefaultNamespace string
	// RequiredNamespace, if set, is the only namespace that an object may name.
	RequiredNamespace string
	// WorkingDirectory, if set, is where the workloads' containers run as local processes.
	WorkingDirectory string
}

// LoadFiles returns the objects in manifests, directories and batch scripts. The path "-" is stdin.
func (l *Loader) LoadFiles(ctx context.Context, paths []string, stdin io.Reader) ([]*workload.Input, error) {
	documents, readErr := manifest.Read(paths, stdin, func(file string, text []byte) ([]*manifest.Document, error) {
		if batch.IsScript(text) {
			return l.parseScript(file, text)
		}
		return l.parseManifest(file, text)
	})
	return l.validateDocuments(ctx, documents, readErr)
}

// LoadObject returns a generated object as the only input. Messages name source, and no line, since the user wrote none.
func (l *Loader) LoadObject(ctx context.Context, source string, object client.Object) ([]*workload.Input, error) {
	documents, readErr := l.parseObject(source, object)
	for i, document := range documents {
		documents[i] = &manifest.Document{File: document.File, Object: document.Object}
	}
	return l.validateDocuments(ctx, documents, readErr)
}

// parseObject subjects a typed object to the conversions and limits of a manifest.
func (l *Loader) parseObject(file string, object client.Object) ([]*manifest.Document, error) {
	object.GetObjectKind().SetGroupVersionKind(workload.GetKind(object).GroupVersionKind)
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return manifest.Parse(l.Scheme, file, text)
}

// validateDocuments reports all problems at once, together with readErr.
func (l *Loader) validateDocuments(ctx context.Context, documents []*manifest.Document, readErr error) ([]*workload.Input, error) {
	errs := []error{readErr}
	var inputs []*workload.Input
	for i, document := range append(documents, l.getImpliedWorkloads(documents)...) {
		in := &workload.Input{Document: document, Environment: &l.Environment, IsImplied: i >= len(documents)}
		in.Warn(document.Warnings)
		problems := l.validateInput(ctx, in)
		duplicateIndex := slices.IndexFunc(inputs, func(other *workload.Input) bool {
			return other.GetTitle() == in.GetTitle() && other.Object.GetNamespace() == in.Object.GetNamespace()
		})
		if duplicateIndex >= 0 {
			problems.Addf("metadata.name", "%s is also defined in %s; rename or remove one", in.GetTitle(), inputs[duplicateIndex].File)
		}
		errs = append(errs, document.Error(problems))
		if len(problems) == 0 {
			inputs = append(inputs, in)
		}
	}
	for _, in := range inputs {
		in.Siblings = inputs
		err := in.Adapt().ResolveTemplate(ctx, in)
		if err == nil {
			err = checkRendezvous(in)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, workload.UsageError{Err: err}
	}
	return inputs, nil
}

// getImpliedWorkloads returns a workload for each template among documents, unless those include a workload.
func (l *Loader) getImpliedWorkloads(documents []*manifest.Document) (implied []*manifest.Document) {
	for _, document := range documents {
		if workload.GetKind(document.Object).Role == workload.RoleWorkload {
			return nil
		}
		typed, _ := workload.DecodeObject(l.Scheme, document.Object) // validateInput reports the error.
		if template, isTemplate := workload.Adapt(typed).(workload.Template); isTemplate && typed.GetName() != "" {
			parsed, _ := l.parseObject(document.File, template.NewWorkload()) // Its fields have been parsed before.
			implied = append(implied, parsed...)
		}
	}
	return implied
}

// validateInput completes an object's metadata and returns its problems.
func (l *Loader) validateInput(ctx context.Context, in *workload.Input) (problems problem.List) {
	object, kind := in.Object, workload.GetKind(in.Object)
	isNamespaced, isBuiltinAuxiliary := builtinAuxiliaryKinds[kind.GroupVersionKind]
	isRegistered := slices.Contains(workload.ListKinds(workload.RoleWorkload, workload.RoleAuxiliary), kind)
	if !isRegistered && !isBuiltinAuxiliary {
		return problem.List{describeUnknownKind(kind.GroupVersionKind)}
	}
	delete(object.Object, "status")
	for _, name := range serverSetFields {
		unstructured.RemoveNestedField(object.Object, "metadata", name)
	}
	if prefix := object.GetGenerateName(); object.GetName() == "" && prefix != "" {
		object.SetName(prefix + rand.String(5))
	}
	namespace := cmp.Or(object.GetNamespace(), l.DefaultNamespace)
	if !isNamespaced && !isRegistered {
		namespace = ""
	} else if cmp.Or(l.RequiredNamespace, namespace) != namespace {
		problems.Addf("metadata.namespace", "it is %s, but --namespace is %s; remove one", namespace, l.RequiredNamespace)
	}
	object.SetNamespace(namespace)
	if l.WorkingDirectory != "" && in.IsWorkload() {
		if isSet := trialtemplate.SetWorkingDirectory(object, l.WorkingDirectory); !isSet && l.WorkingDirectory != "." {
			problems.Addf("", "--code cannot set the working directory of a %s with no inline pod template; run regatta there", kind.Kind)
		}
	}

	typed, err := workload.DecodeObject(l.Scheme, object)
	switch {
	case err != nil:
		problems.Addf("", "%v", err)
	case object.GetName() == "":
		problems.Addf("metadata.name", "missing; give the %s a name", kind.Kind)
	default:
		problems = append(problems, workload.Adapt(typed).Validate(ctx, in)...)
	}
	if len(problems) > 0 {
		return problems
	}
	validateName := apivalidation.NameIsDNSSubdomain
	if isBuiltinAuxiliary || kind.IsBuiltin { // Built-in kinds have their own rules for names.
		validateName = func(string, bool) []string { return nil }
	}
	for _, fieldErr := range apivalidation.ValidateObjectMetaAccessor(object, namespace != "", validateName, field.NewPath("metadata")) {
		problems.Addf(fieldErr.Field, "%s", fieldErr.ErrorBody())
	}
	return problems
}

func describeUnknownKind(gvk schema.GroupVersionKind) problem.Problem {
	versions := map[string]schema.GroupVersion{}
	for known := range builtinAuxiliaryKinds {
		versions[known.Kind] = known.GroupVersion()
	}
	for _, known := range workload.ListKinds(workload.RoleWorkload, workload.RoleAuxiliary) {
		versions[known.Kind] = known.GroupVersion()
	}
	if version, isKnown := versions[gvk.Kind]; isKnown {
		message := fmt.Sprintf("%s is not served for %s; use %s", gvk.GroupVersion(), gvk.Kind, version)
		return problem.Problem{Field: "apiVersion", Message: message}
	}
	fix := "it runs an Experiment, a Job, a JobTemplate, or a training job such as a PyTorchJob"
	if closest := manifest.Closest(gvk.Kind, slices.Sorted(maps.Keys(versions))); closest != "" {
		fix = "did you mean " + closest + "?"
	}
	return problem.Problem{Field: "kind", Message: fmt.Sprintf("regatta cannot run the kind %s; %s", gvk.Kind, fix)}
}

// SetImage sets the image of each input that takes one from the command line. An empty image changes nothing.
func SetImage(inputs []*workload.Input, image string) error {
	if image == "" {
		return nil
	}
	isUsed := false
	for _, in := range inputs {
		if setter, ok := in.Adapt().(workload.ImageSetter); ok {
			setter.SetImage(in, image)
			isUsed = true
		}
	}
	if !isUsed {
		return workload.UsageErrorf("--image is for a batch script, a JobTemplate, a JobRun or a command; other manifests name their own")
	}
	return nil
}

// parseScript returns a batch script as a JobRun that holds all of it in its overrides.
func (l *Loader) parseScript(file string, text []byte) ([]*manifest.Document, error) {
	script, err := l.ReadScript(file, text)
	if err != nil {
		return nil, err
	}
	run := &regatta.JobRun{Name: GetScriptName(file)}
	// On a cluster, an output file that no volume holds would be lost with its pod.
	run.Spec.Overrides = new(script.Runnable(l.IsLocal).Template())
	if ptr.Deref(script.ReRunable, false) { // A batch scheduler does not rerun a job that has failed by itself.
		run.Spec.Retries = new(int32(0))
	}
	return l.parseObject(file, run)
}

// ReadScript parses a batch script and prints its warnings.
func (l *Loader) ReadScript(file string, text []byte) (*batch.Script, error) {
	script, err := batch.ReadScript(file, text)
	if err != nil {
		return nil, err
	}
	for _, warning := range script.Warnings {
		l.Printf("warning: %s", warning)
	}
	if script.Nodes > 1 {
		l.Printf("note: %s runs on each of its %d nodes, and not only on the first; srun starts that node's tasks.", file, script.Nodes)
	}
	return script, nil
}

var invalidNameCharacters = regexp.MustCompile(`[^a-z0-9]+`)

// GetScriptName returns the object name for a script's file.
func GetScriptName(file string) string {
	stem := strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	name := fmt.Sprintf("%.63s", invalidNameCharacters.ReplaceAllString(strings.ToLower(stem), "-"))
	return cmp.Or(strings.Trim(name, "-"), "job")
}
