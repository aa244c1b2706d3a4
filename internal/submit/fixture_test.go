package submit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/workload"
)

const (
	jobManifest = `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {
  manualSelector: true, selector: {matchLabels: {job: j}}, template: {metadata: {labels: {job: j}}, spec: {
  restartPolicy: Never, volumes: [{name: v, configMap: {name: code}}], containers: [{name: main, image: i, command: [first]}]}}}}`
	configMapManifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: code}, data: {file: version1}}"
	jobRunManifest    = `{apiVersion: regatta.run/v1alpha1, kind: JobRun, metadata: {name: r},
  spec: {image: i, overrides: {commandLine: first}}}`
	experimentManifest = `{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: e-1}, spec: {maxTrialCount: 2,
  resumePolicy: LongRunning,
  objective: {type: minimize, objectiveMetricName: loss}, parameters: [{name: x, parameterType: int, feasibleSpace: {min: '0', max: '9'}}],
  trialTemplate: {retain: true, primaryContainerName: main, trialParameters: [{name: x, reference: x}], trialSpec: {
    apiVersion: batch/v1, kind: Job,
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: i, command: [first, '${trialParameters.x}']}]}}}}}}}`
	completeStatus = "{conditions: [{type: Complete, status: 'True'}]}"
)

// testScheme is small because the fake client's cost for each write grows with the scheme.
var testScheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		corev1.AddToScheme, batchv1.AddToScheme, v1.AddToScheme, v1beta1.AddToScheme, regatta.AddToScheme, ehpc.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}()

// fixture is a Submitter on a fake cluster with no controllers.
type fixture struct {
	*testing.T
	*Submitter
	output strings.Builder
	// createErr, if set, is the answer to every create request.
	createErr error
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t}
	c := fake.NewClientBuilder().WithScheme(testScheme).WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.CreateOption) error {
			if f.createErr != nil {
				return f.createErr
			}
			object.SetUID(uuid.NewUUID())
			return c.Create(ctx, object, opts...)
		},
		// The fake client stores an applied object even in a dry run.
		Apply: func(ctx context.Context, c client.WithWatch, object runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
			if len(new(client.ApplyOptions).ApplyOptions(opts).DryRun) > 0 {
				return nil
			}
			return c.Apply(ctx, object, append(opts, client.FieldOwner("regatta"))...)
		},
	}).Build()
	f.Submitter = &Submitter{
		Client: &workload.Client{WithWatch: c}, InstallKinds: func(context.Context, ...schema.GroupVersionKind) error { return nil },
	}
	return f
}

func newLocalFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.IsLocal, f.State = true, local.State(t.TempDir())
	return f
}

func (f *fixture) loadInputs(manifests ...string) ([]*workload.Input, error) {
	loader := &Loader{
		Scheme: testScheme, IsLocal: f.IsLocal, DefaultNamespace: "ns",
		ValidateBuiltin: func(context.Context, *unstructured.Unstructured) problem.List { return nil },
		Printf:          func(format string, args ...any) { fmt.Fprintf(&f.output, format+"\n", args...) },
	}
	return loader.LoadFiles(f.Context(), []string{"-"}, strings.NewReader(strings.Join(manifests, "\n---\n")))
}

func (f *fixture) mustLoad(manifests ...string) []*workload.Input {
	f.Helper()
	inputs, err := f.loadInputs(manifests...)
	f.requireNoError(err)
	return inputs
}

func (f *fixture) getSubmitError(opts workload.SubmitOptions, manifests ...string) error {
	_, err := f.Submit(f.Context(), f.mustLoad(manifests...), opts)
	return err
}

// mustSubmit returns the first workload.
func (f *fixture) mustSubmit[T client.Object](opts workload.SubmitOptions, manifests ...string) T {
	f.Helper()
	objects, err := f.Submit(f.Context(), f.mustLoad(manifests...), opts)
	f.requireNoError(err)
	return objects[0].(T)
}

// setStatus stores a status, given as YAML, and updates object.
func (f *fixture) setStatus(object client.Object, status string) {
	f.Helper()
	data, err := yaml.YAMLToJSON([]byte("status: " + status))
	f.requireNoError(err)
	patch := client.RawPatch(types.MergePatchType, data)
	if workload.GetKind(object).IsBuiltin { // The fake client gives only built-in kinds a status subresource.
		f.requireNoError(f.Status().Patch(f.Context(), object, patch))
	} else {
		f.requireNoError(f.Patch(f.Context(), object, patch))
	}
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) expectUsageError(err error, fragment string) {
	f.Helper()
	if !errors.As(err, new(workload.UsageError)) || !strings.Contains(err.Error(), fragment) {
		f.Errorf("the error is %v, expected a UsageError with %q", err, fragment)
	}
}

func (f *fixture) expectEqual[T any](subject string, actual, expected T) {
	f.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		f.Errorf("%s differs (-expected +actual):\n%s", subject, diff)
	}
}

func editManifest(manifest string, pairs ...string) string {
	return strings.NewReplacer(pairs...).Replace(manifest)
}
