package workload

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/problem"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
)

// replaceHint is the Status.ContinueHint of a workload that can only be run again from the start.
const replaceHint = "--replace runs it again"

// Defaults is the Adapter of a job that controls its own pods, has spec.suspend and cannot be edited.
type Defaults[T client.Object] struct{ Object T }

// GetStatus reports only that the object exists.
func (Defaults[T]) GetStatus() Status { return Status{State: "Created"} }

// Describe returns the object's summary as one line.
func (a Defaults[T]) Describe() string { return FormatSummary(a.Object) }

// GetSuspendPatch sets spec.suspend.
func (Defaults[T]) GetSuspendPatch(isSuspended bool) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"suspend":%t}}`, isSuspended))
}

// GetPodLabels selects no pods.
func (Defaults[T]) GetPodLabels() client.MatchingLabels { return nil }

// FilterPods keeps the pods that the object controls.
func (a Defaults[T]) FilterPods(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, a.Object) })
}

// GetLogSource returns the pod's first container, labeled with the pod's name.
func (Defaults[T]) GetLogSource(pod *corev1.Pod) LogSource {
	return LogSource{PodName: pod.Name, Container: pod.Spec.Containers[0].Name, Label: pod.Name, Pod: pod}
}

// ListLogSources returns a source for each existing pod.
func (a Defaults[T]) ListLogSources(ctx context.Context, c *Client, _ bool) (sources []LogSource, err error) {
	pods, err := c.ListPods(ctx, a.Object)
	for i := range pods {
		sources = append(sources, Adapt(a.Object).GetLogSource(&pods[i]))
	}
	return sources, err
}

// Validate applies the API server's validation, if the kind is built in.
func (Defaults[T]) Validate(ctx context.Context, in *Input) problem.List {
	return in.ValidateBuiltin(ctx, in.Object)
}

// ResolveTemplate does nothing.
func (Defaults[T]) ResolveTemplate(context.Context, *Input) error { return nil }

// Render returns a workload itself, and nothing for an auxiliary object.
func (Defaults[T]) Render(in *Input) ([]*unstructured.Unstructured, error) {
	if !in.IsWorkload() {
		return nil, nil
	}
	return []*unstructured.Unstructured{in.Object}, nil
}

// Prepare does nothing.
func (Defaults[T]) Prepare(context.Context, *Client, *Input, SubmitOptions) error { return nil }

// CheckCreate does nothing.
func (Defaults[T]) CheckCreate(context.Context, *Client, *Input) error { return nil }

// Merge accepts only an unchanged manifest.
func (a Defaults[T]) Merge(_ context.Context, _ *Client, in *Input, changedPart string, _ SubmitOptions) error {
	return checkUnchanged(in, changedPart, a.Object, GetSpec(in.Decode()), GetSpec(a.Object))
}

// checkUnchanged returns a UsageError if in differs from stored. The specs are compared only if another client
// created stored, which then has no digests.
func checkUnchanged(in *Input, changedPart string, stored client.Object, desiredSpec, storedSpec any) error {
	hasDigests := stored.GetAnnotations()[AnnotationDigests] != ""
	if changedPart == "" && !hasDigests && !equality.Semantic.DeepDerivative(desiredSpec, storedSpec) {
		changedPart = "spec"
	}
	if changedPart == "" {
		return nil
	}
	return in.Rejectf("", "%s was run before with another %s; choose another name to keep that run, or use --replace to discard it",
		in.GetTitle(), changedPart)
}

// GetSpec returns the spec of a typed workload.
func GetSpec(object client.Object) any {
	return reflect.ValueOf(object).Elem().FieldByName("Spec").Interface()
}

// NewTracker streams the logs until the object is done.
func (Defaults[T]) NewTracker(*Client, *Printer) Tracker {
	return func(_ context.Context, event Event) (Progress, error) {
		return Progress{IsComplete: GetStatus(event.Workload).IsDone, StreamsLogs: true}, nil
	}
}

// ExplainResult describes the latest failed pod of a failed object.
func (a Defaults[T]) ExplainResult(ctx context.Context, c *Client, _ LogReader) ([]string, error) {
	if GetStatus(a.Object).IsSucceeded {
		return nil, nil
	}
	pods, err := c.ListPods(ctx, a.Object)
	for _, pod := range slices.Backward(pods) {
		if failure := podstatus.GetLatestFailure(&pod); failure != nil {
			return []string{describeFailure("pod/"+pod.Name, failure)}, err
		}
	}
	return nil, err
}

// Diagnose checks the object's pods.
func (a Defaults[T]) Diagnose(ctx context.Context, c *Client, d Diagnoser) {
	status := GetStatus(a.Object)
	if status.IsSucceeded {
		return
	}
	pods, err := c.ListPods(ctx, a.Object)
	d.RecordError(err)
	d.CheckFailedPods(ctx, pods)
	if !status.IsDone {
		d.CheckPendingPods(ctx, pods)
	}
}

// FormatSummary returns an object's title and summary as one line.
func FormatSummary(object client.Object) string {
	status := GetStatus(object)
	parts := slices.DeleteFunc([]string{status.State, status.Progress, status.Result}, func(part string) bool { return part == "" })
	return GetTitle(object) + ": " + strings.Join(parts, ", ") + "\n"
}
