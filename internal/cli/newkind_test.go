package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientfeatures "k8s.io/client-go/features"
	clientfeaturestesting "k8s.io/client-go/features/testing"
	fakecorev1 "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/api/problem"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/cli/progress"
	"github.com/regatta-ml/regatta/internal/inspect/diagnose"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/scheme"
	"github.com/regatta-ml/regatta/internal/submit"
	"github.com/regatta-ml/regatta/internal/workload"
)

// Simulation is the API type of a kind that no other file knows.
type Simulation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Steps   int64 `json:"steps"`
		Suspend bool  `json:"suspend,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase,omitempty"`
	} `json:"status"`
}

func (s *Simulation) DeepCopyObject() runtime.Object {
	copied := *s
	copied.ObjectMeta = *s.DeepCopy()
	return &copied
}

type SimulationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Simulation `json:"items"`
}

func (l *SimulationList) DeepCopyObject() runtime.Object {
	copied := &SimulationList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *apiobject.Clone(&l.Items[i]))
	}
	return copied
}

// The adapter and its registration are all the code that the clients need for the kind.

var simulationKind = workload.Kind{Group: "example.org", Version: "v1", Kind: "Simulation"}

type simulationAdapter struct{ workload.Defaults[*Simulation] }

func (a simulationAdapter) GetStatus() workload.Status {
	phase := a.Object.Status.Phase
	return workload.Status{State: phase, IsDone: phase == "Done" || phase == "Failed", IsSucceeded: phase == "Done"}
}

func (a simulationAdapter) GetPodLabels() client.MatchingLabels {
	return client.MatchingLabels{"simulation": a.Object.Name}
}

func init() {
	workload.Register(simulationKind, &Simulation{}, func(s *Simulation) workload.Adapter { return simulationAdapter{Object: s} })
}

// fixture is the command's state with a fake cluster in place of a connection.
type fixture struct {
	*testing.T
	app            *app
	cluster        *cluster
	stdout, stderr bytes.Buffer
}

func newFixture(t *testing.T, objects ...client.Object) *fixture {
	f := &fixture{T: t, cluster: &cluster{Core: &fakecorev1.FakeCoreV1{Fake: &clienttesting.Fake{}}}}
	f.app = &app{
		Out: &f.stdout, Err: &f.stderr, scheme: scheme.New(), console: progress.NewConsole(&f.stderr),
		Validate: func(context.Context, *unstructured.Unstructured) problem.List { return nil },
	}
	f.app.scheme.AddKnownTypes(simulationKind.GroupVersion(), &Simulation{}, &SimulationList{})
	builder := fake.NewClientBuilder().WithScheme(f.app.scheme).WithObjects(objects...)
	for _, kind := range workload.ListKinds() {
		prototype := apiobject.New(f.app.scheme, kind.GroupVersionKind)
		builder.WithIndex(prototype, "metadata.name", func(o client.Object) []string { return []string{o.GetName()} })
	}
	f.cluster.WithWatch = builder.Build()
	f.cluster.submitter = submit.Submitter{Client: &f.cluster.Client, InstallKinds: f.cluster.installKinds}
	return f
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) expectText(actual any, fragment string) {
	f.Helper()
	if !strings.Contains(fmt.Sprint(actual), fragment) {
		f.Errorf("%q lacks %q", fmt.Sprint(actual), fragment)
	}
}

func (f *fixture) submitSimulation(steps int) ([]client.Object, error) {
	manifest := fmt.Sprintf("{apiVersion: example.org/v1, kind: Simulation, metadata: {name: s}, spec: {steps: %d}}", steps)
	inputs, err := f.app.newLoader().LoadFiles(f.Context(), []string{"-"}, strings.NewReader(manifest))
	f.requireNoError(err)
	return f.cluster.submitter.Submit(f.Context(), inputs, workload.SubmitOptions{})
}

func newFailedPod(owner *Simulation) *corev1.Pod {
	pod := &corev1.Pod{Namespace: owner.Namespace, Name: "p", Labels: map[string]string{"simulation": owner.Name}}
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, simulationKind.GroupVersionKind)}
	pod.Spec.Containers = []corev1.Container{{Name: "main"}}
	pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "main", ContainerID: "c", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3}}},
	}}
	return pod
}

func TestARegisteredKindNeedsNoOtherCode(t *testing.T) {
	clientfeaturestesting.SetFeatureDuringTest(t, clientfeatures.WatchListClient, false) // The fake client cannot stream a list.
	synctest.Test(t, func(t *testing.T) {
		f, ctx := newFixture(t, &corev1.Namespace{Name: "default"}), t.Context()
		objects, err := f.submitSimulation(1)
		f.requireNoError(err)
		_, err = f.submitSimulation(2)
		f.expectText(err, "simulation/s was run before with another spec")

		found, err := f.cluster.FindObject(ctx, "simulations/s", workload.ListKinds(workload.RoleWorkload))
		f.requireNoError(err)
		f.requireNoError(f.cluster.submitter.SetSuspended(ctx, found, true))
		simulation := found.(*Simulation)
		f.expectText(simulation.Spec, "{1 true}")

		result := make(chan error)
		go func() { result <- f.app.watchWorkloads(ctx, f.cluster, objects, nil) }()
		synctest.Wait()
		pod := newFailedPod(simulation)
		f.requireNoError(f.cluster.Create(ctx, pod))
		simulation.Status.Phase = "Failed"
		f.requireNoError(f.cluster.Update(ctx, simulation))
		f.requireNoError(<-result)
		f.expectText(&f.stderr, "[p] fake logs\npod/p failed: exit code 3\n")
		f.expectText(f.app.printResults(ctx, f.cluster, objects, ""), errWorkloadFailed.Error())
		f.expectText(&f.stdout, "simulation/s: Failed\n")

		listed, _, err := getObjects(ctx, f.cluster, nil)
		f.requireNoError(err)
		f.expectText(formatSummaryRows(listed, time.Now()), "[default simulation/s Failed - - ")
		findings, err := diagnose.Explain(ctx, &f.cluster.Cluster, simulation, diagnose.Options{})
		f.requireNoError(err)
		f.expectText(formatFindings(simulation, findings), "p failed: exit code 3\n  | fake logs\nWhat to do: The program exited with code 3.")

		go func() { result <- f.app.deleteObjects(ctx, f.cluster, []string{"s"}, nil) }()
		synctest.Wait()
		f.requireNoError(f.cluster.Delete(ctx, pod)) // This is the garbage collector's part.
		f.requireNoError(<-result)
		f.expectText(&f.stdout, "simulation/s deleted\n")
		_, _, err = getObjects(ctx, f.cluster, []string{"s"})
		f.expectText(err, `nothing is named "s"`)
	})
}

func TestNamesResolveToOneObject(t *testing.T) {
	trial := &v1beta1.Trial{Namespace: "a", Name: "trial"}
	owners := []metav1.OwnerReference{*metav1.NewControllerRef(trial, v1beta1.TrialKind)}
	f := newFixture(t, &corev1.Namespace{Name: "a"}, &corev1.Namespace{Name: "b"},
		trial, &batchv1.Job{Namespace: "a", Name: "trial", OwnerReferences: owners},
		&regatta.JobRun{Namespace: "a", Name: "array"}, &ehpc.JobTemplate{Namespace: "a", Name: "array"},
		&batchv1.Job{Namespace: "a", Name: "twice"}, &batchv1.Job{Namespace: "b", Name: "twice"})
	for args, expected := range map[string]string{
		"trial": "trial/trial", "jobs trial": "job/trial", "array": "jobrun/array", "jobtemplate/array": "jobtemplate/array",
		"twice":        "twice is ambiguous; use one of: -n a job/twice, -n b job/twice",
		"arrays":       `nothing is named "arrays"; did you mean array?`,
		"pod/array":    `no Pod is named "array"; regatta get lists what there is`,
		"secret/array": "secret/array: this command does not take a secret",
	} {
		object, err := f.cluster.FindObject(t.Context(), parseReferences(strings.Fields(args))[0], workload.ListKinds())
		actual := fmt.Sprint(err)
		if err == nil {
			actual = workload.GetTitle(object)
		} else if !errors.As(err, new(workload.UsageError)) {
			t.Errorf("%s: %v is no UsageError", args, err)
		}
		if actual != expected {
			t.Errorf("%s gave %q, expected %q", args, actual, expected)
		}
	}
}
