package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/inspect"
	"github.com/regatta-ml/regatta/internal/inspect/diagnose"
	"github.com/regatta-ml/regatta/internal/inspect/logs"
	"github.com/regatta-ml/regatta/internal/workload"
)

// A view is a JSON document that the page reads. assets/source.js declares the same types.

// getView returns the named view of an object, or its detail view if viewName is empty.
// The slow views are separate from the detail view, so that the page opens without waiting for them.
func (s Server) getView(ctx context.Context, object client.Object, viewName string, logOptions workload.LogOptions) (any, error) {
	object, err := s.Cluster.MarkInterruption(ctx, object)
	if err != nil {
		return nil, err
	}
	experiment, isExperiment := object.(*v1beta1.Experiment)
	switch {
	case viewName == "":
		return s.getDetailView(ctx, object)
	case viewName == "why":
		return diagnose.Explain(ctx, s.Cluster, object, diagnose.Options{Now: s.Now()})
	case viewName == "events":
		return s.listEvents(ctx, object)
	case viewName == "log" && !isExperiment:
		return s.getLogView(ctx, object, logOptions)
	case viewName == "curves" && isExperiment:
		return s.listExperimentCurves(ctx, experiment)
	case viewName == "importance" && isExperiment:
		return s.getImportanceView(ctx, experiment)
	}
	return nil, errUnknownView
}

// emptyIfNil makes a nil slice encode as [], since the page does not expect null.
func emptyIfNil[T any](items []T) []T { return append([]T{}, items...) }

// summaryView identifies an object that has a page, and gives its state.
type summaryView struct {
	workload.Summary
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Created   int64  `json:"created"`
}

func newSummaryView(object client.Object) summaryView {
	return summaryView{
		Summary: workload.GetStatus(object).Summary, Namespace: object.GetNamespace(), Kind: workload.GetKind(object).Kind,
		Name: object.GetName(), Created: object.GetCreationTimestamp().Unix(),
	}
}

// listWorkloads returns the top-level workloads, newest first.
func (s Server) listWorkloads(ctx context.Context) ([]summaryView, error) {
	objects, err := s.Cluster.ListWorkloads(ctx, workload.ListKinds())
	if err == nil {
		objects, err = s.Cluster.MarkInterruptions(ctx, objects)
	}
	views := []summaryView{}
	for _, object := range slices.Backward(objects) {
		views = append(views, newSummaryView(object))
	}
	return views, err
}

// detailView is the main view of an object. Its kind determines which of the optional fields are set.
type detailView struct {
	summaryView
	Done bool `json:"done"`
	// Headline is one sentence about the state of the object.
	Headline   string          `json:"headline"`
	Parent     *summaryView    `json:"parent,omitempty"`
	Containers []string        `json:"containers,omitempty"`
	Pods       []podView       `json:"pods,omitempty"`
	Experiment *experimentView `json:"experiment,omitempty"`
	Trial      *trialView      `json:"trial,omitempty"`
}

type podView struct {
	summaryView
	// PodIndex identifies the pod within its workload if its name does not, as a JobRun's array element and node rank do.
	PodIndex string `json:"part"`
	Node     string `json:"node"`
	Restarts int32  `json:"restarts"`
}

func (s Server) getDetailView(ctx context.Context, object client.Object) (view detailView, err error) {
	view = detailView{summaryView: newSummaryView(object), Parent: getParent(object)}
	status := workload.GetStatus(object)
	view.Headline, _, _ = strings.Cut(cmp.Or(status.Message, workload.Adapt(object).Describe()), "\n")
	view.Done = status.IsDone
	switch object := object.(type) {
	case *v1beta1.Experiment:
		view.Experiment, err = s.getExperimentView(ctx, object)
	case *v1beta1.Trial:
		view.State = string(s.Cluster.GetDisplayState(ctx, object))
		view.Trial, err = s.getTrialView(ctx, object)
		mayHavePods := !object.Finished() || object.Spec.RetainRun
		if err == nil && mayHavePods {
			view.Pods, err = s.listPods(ctx, object)
		}
	case *corev1.Pod:
		for _, container := range slices.Concat(object.Spec.Containers, object.Spec.InitContainers) {
			view.Containers = append(view.Containers, container.Name)
		}
	default:
		view.Pods, err = s.listPods(ctx, object)
	}
	return view, err
}

// getParent returns an object's owner. It skips the Jobs of Trials and JobRuns, which are implementation details.
func getParent(object client.Object) *summaryView {
	owner := metav1.GetControllerOf(object)
	if owner == nil {
		return nil
	}
	kindsWithJobs := slices.DeleteFunc(workload.ListKinds(), func(kind workload.Kind) bool { return kind.HasTrials })
	kind, name := workload.FindAncestor(object, kindsWithJobs)
	return &summaryView{Namespace: object.GetNamespace(), Kind: cmp.Or(kind.Kind, owner.Kind), Name: cmp.Or(name, owner.Name)}
}

func (s Server) listPods(ctx context.Context, owner client.Object) (views []podView, err error) {
	pods, err := s.Cluster.ListPods(ctx, owner)
	if apierrors.IsForbidden(err) { // The rest of the page needs no permission to list pods.
		return nil, nil
	}
	interruption, isInterrupted := workload.GetInterruption(owner)
	for i := range pods {
		pod := &pods[i]
		if isInterrupted {
			workload.SetInterruption(pod, interruption)
		}
		view := podView{summaryView: newSummaryView(pod), Node: pod.Spec.NodeName}
		if label := workload.Adapt(owner).GetLogSource(pod).Label; label != pod.Name {
			view.PodIndex = label
		}
		for _, status := range pod.Status.ContainerStatuses {
			view.Restarts += status.RestartCount
		}
		views = append(views, view)
	}
	return views, err
}

func (s Server) listEvents(ctx context.Context, object client.Object) ([]inspect.Event, error) {
	const maxPods = 20
	names := []string{object.GetName()}
	if trial, isTrial := object.(*v1beta1.Trial); isTrial {
		names = append(names, trial.Status.Pods[:min(len(trial.Status.Pods), maxPods)]...)
	}
	events, err := s.Cluster.ListEvents(ctx, object.GetNamespace(), names...)
	// An event that predates the object belongs to an earlier object of the same name.
	predatesObject := func(event inspect.Event) bool { return event.Time.Before(object.GetCreationTimestamp().Time) }
	return emptyIfNil(slices.DeleteFunc(events, predatesObject)), err
}

const maxLiveLogLines = 2000

type logView struct {
	Lines []string `json:"lines"`
	// Note explains why Lines is empty or incomplete.
	Note string `json:"note"`
}

func (s Server) getLogView(ctx context.Context, object client.Object, options workload.LogOptions) (logView, error) {
	lines, hasLog, err := logs.Reader{Cluster: s.Cluster}.ReadTail(ctx, object, options)
	view := logView{Lines: emptyIfNil(lines)}
	trial, isTrial := object.(*v1beta1.Trial)
	switch {
	case int64(len(lines)) >= options.TailLines:
		view.Note = "Only the last lines are shown. Run regatta logs " + object.GetName() + " for the full log."
	case len(lines) > 0:
	case hasLog:
		view.Note = "The log is empty."
	case !workload.GetStatus(object).IsDone:
		view.Note = "The container has not started."
	case isTrial && !s.Cluster.IsLocal && !trial.Spec.RetainRun:
		view.Note = "The log was deleted with the trial's pod. Set trialTemplate.retain to keep pods."
		if failure := trial.Status.LastFailure; failure != nil {
			view.Lines = append(view.Lines, failure.LastLines...)
		}
	default:
		view.Note = "There is no log: the container never started, or its pod has been deleted."
	}
	return view, err
}
