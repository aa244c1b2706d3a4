package workload

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/manifest"
)

var testScheme = scheme.New()

// sample holds the YAML with which the contract is checked for one kind. Only a workload needs the last three fields.
type sample struct{ spec, otherSpec, succeededStatus, failedStatus string }

func formatConditions(conditionType string) string {
	return "{completionTime: '2030-01-01T00:00:00Z', conditions: [{type: " + conditionType + ", status: 'True', message: m}]}"
}

// getSamples returns a sample for each kind by name. A kind that is registered without one fails the contract.
func getSamples() map[string]sample {
	const pod = "{restartPolicy: Never, containers: [{name: main, image: i, command: [run, 'ARGUMENT']}]}"
	const job = "{selector: {matchLabels: {job: x}}, template: {spec: " + pod + "}}"
	newSample := func(spec, succeededType string) sample {
		return sample{spec, strings.ReplaceAll(spec, "run", "other"), formatConditions(succeededType), formatConditions("Failed")}
	}
	samples := map[string]sample{
		"Job": newSample(job, "Complete"),
		"Experiment": newSample(`{objective: {type: minimize, objectiveMetricName: loss},
			parameters: [{name: x, parameterType: int, feasibleSpace: {min: '0', max: '9'}}],
			trialTemplate: {primaryContainerName: main, trialParameters: [{name: x, reference: x}],
				trialSpec: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: `+
			strings.ReplaceAll(pod, "ARGUMENT", "${trialParameters.x}")+"}}}}}", "Succeeded"),
		"JobRun":        newSample("{image: i, overrides: {commandLine: run}}", "Succeeded"),
		"Trial":         {spec: "{}"},
		"Pod":           {spec: pod},
		"JobTemplate":   {spec: "{resource: {jobTemplateName: x, commandLine: run}}"},
		"KueueOperator": {spec: "{}"},
	}
	for _, prototype := range v1.Jobs() {
		parts := prototype.Parts()
		container := parts.Container
		if container == "" {
			container = "main"
		}
		replica := "{template: {spec: " + strings.Replace(pod, "main", container, 1) + "}}"
		samples[parts.Kind] = newSample("{"+parts.ReplicasField+": {"+string(parts.Types[0])+": "+replica+"}}", "Succeeded")
	}
	return samples
}

func newInput(t *testing.T, kind Kind, spec, status string) *Input {
	t.Helper()
	object := &unstructured.Unstructured{}
	text := "{metadata: {name: x, namespace: ns, uid: uid}, spec: " + strings.ReplaceAll(spec, "\t", " ") + ", status: " + status + "}"
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	object.SetGroupVersionKind(kind.GroupVersionKind)
	if _, err := DecodeObject(testScheme, object); err != nil {
		t.Fatal(err)
	}
	return &Input{Document: &manifest.Document{File: "f", Object: object}, Environment: &Environment{
		Scheme: testScheme, Printf: t.Logf, ValidateBuiltin: func(context.Context, *unstructured.Unstructured) problem.List { return nil },
	}}
}

func newClient(objects ...client.Object) *Client {
	tracker := clienttesting.NewObjectTracker(testScheme, serializer.NewCodecFactory(testScheme).UniversalDecoder())
	builder := fake.NewClientBuilder().WithScheme(testScheme).WithObjectTracker(tracker) // The default tracker is much slower.
	return &Client{WithWatch: builder.WithObjects(objects...).Build()}
}

func TestEveryAdapterKeepsTheContract(t *testing.T) {
	samples := getSamples()
	for _, kind := range ListKinds() {
		t.Run(kind.Kind, func(t *testing.T) {
			sample, hasSample := samples[kind.Kind]
			if !hasSample {
				t.Fatal("getSamples has no entry for this kind")
			}
			checkNewObject(t, kind, sample)
			if kind.Role == RoleWorkload {
				checkTerminalStatuses(t, kind, sample)
				checkSubmission(t, kind, sample)
				checkSuspension(t, kind, sample)
				checkPodSelection(t, kind, sample)
			}
		})
	}
}

func checkNewObject(t *testing.T, kind Kind, sample sample) {
	if actual := GetKind(apiobject.New(testScheme, kind.GroupVersionKind)); actual != kind {
		t.Errorf("the scheme's type has the kind %v", actual)
	}
	object := newInput(t, kind, sample.spec, "{}").Decode()
	original, adapter := apiobject.Clone(object), Adapt(object)
	if status := adapter.GetStatus(); status.IsDone || status.IsSucceeded || status.IsUnobserved != (kind.Controller != "") {
		t.Errorf("a new object has the status %+v", status)
	}
	if report := adapter.Describe(); !strings.HasPrefix(report, strings.ToLower(kind.Kind)+"/x") || !strings.HasSuffix(report, "\n") {
		t.Errorf("Describe returned %q", report)
	}
	if _, err := adapter.ListLogSources(t.Context(), newClient(), false); err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff(original, object); diff != "" {
		t.Errorf("reading modified the object:\n%s", diff)
	}
}

func checkTerminalStatuses(t *testing.T, kind Kind, sample sample) {
	for stored, isSucceeded := range map[string]bool{"{}": false, sample.succeededStatus: true, sample.failedStatus: false} {
		object, isDone := newInput(t, kind, sample.spec, stored).Decode(), stored != "{}"
		status := GetStatus(object)
		if status.IsDone != isDone || status.IsSucceeded != isSucceeded || status.State == "" {
			t.Errorf("%s gave the status %+v", stored, status)
		}
		track := Adapt(object).NewTracker(newClient(), &Printer{Printf: t.Logf})
		if progress, err := track(t.Context(), Event{Workload: object}); err != nil || progress.IsComplete != isDone {
			t.Errorf("%s gave the progress %+v and the error %v", stored, progress, err)
		}
		firstLine, _, _ := strings.Cut(Adapt(object).Describe(), "\n")
		expected := map[bool]string{true: "has succeeded", false: "has failed"}[isSucceeded]
		if isDone && !strings.Contains(firstLine, expected) {
			t.Errorf("%s is described as %q", stored, firstLine)
		}
	}
}

func checkSubmission(t *testing.T, kind Kind, sample sample) {
	in, ctx, c := newInput(t, kind, sample.spec, "{}"), t.Context(), newClient()
	if problems := in.Adapt().Validate(ctx, in); len(problems) > 0 {
		t.Fatal(problems)
	}
	resolveErr := in.Adapt().ResolveTemplate(ctx, in)
	prepareErr := in.Adapt().Prepare(ctx, c, in, SubmitOptions{})
	if err := errors.Join(resolveErr, prepareErr, in.Adapt().CheckCreate(ctx, c, in)); err != nil {
		t.Fatal(err)
	}
	if objects, err := in.Adapt().Render(in); err != nil || len(objects) == 0 || objects[0].GetKind() == "" {
		t.Errorf("Render returned %v and %v", objects, err)
	}
	if err := in.Adapt().Merge(ctx, c, in, "", SubmitOptions{}); err != nil {
		t.Errorf("an unchanged manifest was rejected: %v", err)
	}
	if err := in.Adapt().Merge(ctx, c, in, "configmap/code", SubmitOptions{}); !errors.As(err, new(UsageError)) {
		t.Errorf("a changed digest gave %v, expected a UsageError", err)
	}
	if err := in.Adapt().Merge(ctx, c, newInput(t, kind, sample.otherSpec, "{}"), "", SubmitOptions{}); !errors.As(err, new(UsageError)) {
		t.Errorf("a changed spec gave %v, expected a UsageError", err)
	}
}

// checkSuspension relies on the Go type dropping a field that a wrong patch would set.
func checkSuspension(t *testing.T, kind Kind, sample sample) {
	object := newInput(t, kind, sample.spec, "{}").Decode()
	c := newClient(object)
	for _, isSuspended := range []bool{true, false} {
		if err := c.Patch(t.Context(), object, Adapt(object).GetSuspendPatch(isSuspended)); err != nil {
			t.Fatal(err)
		}
		if spec, _ := json.Marshal(GetSpec(object)); strings.Contains(string(spec), `"suspend":true`) != isSuspended {
			t.Errorf("the patch for %t gave %s", isSuspended, spec)
		}
	}
}

func checkPodSelection(t *testing.T, kind Kind, sample sample) {
	object := newInput(t, kind, sample.spec, "{}").Decode()
	own := &corev1.Pod{Name: "own", Namespace: "ns", Labels: labels.Set(Adapt(object).GetPodLabels())}
	own.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(object, kind.GroupVersionKind)}
	own.Spec.Containers = []corev1.Container{{Name: "main"}}
	unlabeled, elsewhere := own.DeepCopy(), own.DeepCopy()
	unlabeled.Name, unlabeled.Labels, elsewhere.Namespace = "unlabeled", nil, "other"
	pods, err := newClient(own, unlabeled, elsewhere).ListPods(t.Context(), object)
	if err != nil || len(pods) != 1 || pods[0].Name != "own" || pods[0].Namespace != "ns" {
		t.Fatalf("ListPods returned %v and %v", pods, err)
	}
	if source := Adapt(object).GetLogSource(own); source.PodName != "own" || source.Container != "main" {
		t.Errorf("GetLogSource returned %+v", source)
	}
}

func TestJobWhoseSelectorHasOnlyExpressionsHasPods(t *testing.T) {
	job := newInput(t, jobKind, "{selector: {matchExpressions: [{key: job, operator: Exists}]}}", "{}").Decode()
	own, other := &corev1.Pod{Name: "own", Namespace: "ns"}, &corev1.Pod{Name: "other", Namespace: "ns"}
	own.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, jobKind.GroupVersionKind)}
	if pods, err := newClient(own, other).ListPods(t.Context(), job); err != nil || len(pods) != 1 || pods[0].Name != "own" {
		t.Errorf("ListPods returned %v and %v", pods, err)
	}
}

func TestReportsAreComposedFromReasons(t *testing.T) {
	const failed = "conditions: [{type: Failed, status: 'True', message: Details.}]"
	const crashed = failed + ", firstFailure: {pod: p, exitCode: 3}, replicaStatuses: "
	pytorchKind, samples := LookupKind(v1.SchemeGroupVersion.WithKind("PyTorchJob")), getSamples()
	for _, c := range []struct {
		kind             Kind
		status, expected string
	}{
		{ExperimentKind, "", "experiment/x has not started\n"},
		{
			ExperimentKind, "conditions: [{type: Succeeded, status: 'True', reason: ExperimentMaxTrialsReached, message: any}]",
			"experiment/x has succeeded because maxTrialCount was reached\nTrials: none\n",
		},
		{
			ExperimentKind, "conditions: [{type: Running, status: 'False', reason: ExperimentWaiting, message: no quota}]",
			"experiment/x is waiting: no quota\n",
		},
		{ExperimentKind, failed, "experiment/x has failed\nDetails.\n"},
		{pytorchKind, failed, "pytorchjob/x has failed\nDetails.\n"},
		{pytorchKind, failed + ", firstFailure: {pod: p, exitCode: 3}", "pytorchjob/x has failed because p exited with code 3\nMaster: "},
		{pytorchKind, crashed + "{Master: {failed: 1, failedIndexes: '0'}}", "pytorchjob/x has failed because p exited with code 3\n"},
		{pytorchKind, crashed + "{Master: {failed: 2, failedIndexes: '0'}}", "pytorchjob/x has failed\nDetails.\n"}, // One replica was evicted.
		{pytorchKind, failed + ", retries: 2, firstFailure: {pod: p, exitCode: 3}", "pytorchjob/x has failed\nDetails.\n"},
		{pytorchKind, "conditions: [{type: Suspended, status: 'True'}]", "pytorchjob/x is suspended\n"},
		{pytorchKind, "conditions: [{type: Suspended, status: 'False'}]", "pytorchjob/x is resumed\n"},
		{trialKind, "conditions: [{type: Running, status: 'True', reason: Unschedulable, message: full}]", "trial/x: Trial is waiting: full\n"},
	} {
		if actual := newInput(t, c.kind, samples[c.kind.Kind].spec, "{"+c.status+"}").Adapt().Describe(); !strings.HasPrefix(actual, c.expected) {
			t.Errorf("%s: the report is %q, expected the prefix %q", c.status, actual, c.expected)
		}
	}
}
