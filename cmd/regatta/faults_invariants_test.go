//go:build integration

package main

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/render/indexedjob"
	"github.com/regatta-ml/regatta/test/faults"
)

// rank is the work that a pod does: a replica of a job, a trial, or one node of an element.
type rank struct {
	of, role string
	index    string
}

func rankOf(pod *corev1.Pod) rank {
	if run := pod.Labels[regatta.LabelJobRunUID]; run != "" {
		part := indexedjob.GetPodIndex(pod)
		return rank{run, fmt.Sprint(part.Element), fmt.Sprint(part.Node)}
	}
	return rank{cmp.Or(pod.Labels[v1beta1.LabelTrial], string(ownerOf(pod))), pod.Labels[v1.ReplicaTypeLabel], pod.Labels[v1.ReplicaIndexLabel]}
}

// podsOf returns the pods that a rank has had, oldest first.
func (w *world) podsOf(r rank) (uids []types.UID) {
	for _, c := range w.Changes {
		if pod, ok := c.Object.(*corev1.Pod); ok && c.How == watch.Added && rankOf(pod) == r {
			uids = append(uids, pod.UID)
		}
	}
	return uids
}

func ownerOf(object client.Object) types.UID {
	return cmp.Or(metav1.GetControllerOfNoCopy(object), &metav1.OwnerReference{}).UID
}

// verdict returns what must never change once it is not "", and whether the object is of a kind that has that.
func verdict(object client.Object) (string, bool) {
	var finished bool
	var result []any
	switch o := object.(type) {
	case v1.Job:
		s := o.Parts().Status
		finished, result = s.Finished(), []any{s.Is(v1.JobSucceeded), s.CompletionTime, s.Retries}
	case *v1beta1.Experiment:
		finished, result = o.Finished(), []any{reason(o), o.Status.CompletionTime}
	case *v1beta1.Trial:
		finished, result = o.Finished(), []any{o.State(), o.Status.CompletionTime, metric(*o), o.Status.FailedAttempts}
	case *regatta.JobRun:
		finished, result = o.Finished(), []any{o.Status.CompletionTime, o.Status.Succeeded, o.Status.FailedElements}
	}
	if !finished {
		return "", result != nil
	}
	return fmt.Sprint(result), true
}

// checkInvariants checks the state after each change.
func (w *world) checkInvariants() {
	verdicts, failed := map[types.UID]string{}, map[string]sets.Set[types.UID]{}
	for c, state := range w.Replay() {
		before := verdicts[c.GetUID()]
		if verdicts[c.GetUID()], _ = verdict(c.Object); before != "" && verdicts[c.GetUID()] != before {
			w.Errorf("%s had finished as %s, and is now %q", c.GetName(), before, verdicts[c.GetUID()])
		}
		if pod, ok := c.Object.(*corev1.Pod); ok && pod.Status.Phase == corev1.PodFailed && pod.Status.ContainerStatuses[0].State.Terminated.ExitCode == crash {
			failed[rankOf(pod).of] = sets.New(pod.UID).Union(failed[rankOf(pod).of])
		}
		if broken := cmp.Or(doubledRank(state), overspent(state), overcounted(c.Object, failed)); broken != "" {
			w.Errorf("%s, after a change to %s", broken, c.GetName())
			return
		}
	}
}

// crash is the exit code of a program that fails of its own accord. Every restart policy retries it.
const crash = 137

func livePods(state faults.Objects) []*corev1.Pod {
	return slices.DeleteFunc(state.Every[*corev1.Pod](), podstatus.IsTerminal)
}

func doubledRank(state faults.Objects) string {
	holders, attempts := map[rank]string{}, map[string]string{}
	for _, pod := range livePods(state) {
		r, attempt := rankOf(pod), pod.Annotations["regatta.run/attempt"]
		if other, held := holders[r]; held {
			return fmt.Sprintf("%s and %s are live with one rank", other, pod.Name)
		} else if other, seen := attempts[r.of]; seen && other != attempt {
			return pod.Name + " is live beside a pod of another attempt"
		}
		holders[r], attempts[r.of] = pod.Name, attempt
	}
	return ""
}

// overspent goes by the limits of the moment, so no race lowers one.
func overspent(state faults.Objects) string {
	for _, e := range state.Every[*v1beta1.Experiment]() {
		trials := trialsOf(state, e)
		all, live := len(trials), len(slices.DeleteFunc(trials, (*v1beta1.Trial).Finished))
		if all > int(*e.Spec.MaxTrialCount) || live > int(*e.Spec.ParallelTrialCount) {
			return fmt.Sprintf("there are %d trials, of which %d are live", all, live)
		}
	}
	for _, run := range state.Every[*regatta.JobRun]() {
		elements := sets.New[string]()
		for _, pod := range livePods(state) {
			if r := rankOf(pod); r.of == string(run.UID) {
				elements.Insert(r.role)
			}
		}
		if len(elements) > int(*run.Spec.Parallelism) {
			return fmt.Sprint("the elements ", sets.List(elements), " run at once")
		}
	}
	return ""
}

func overcounted(object client.Object, failed map[string]sets.Set[types.UID]) string {
	var counted, actual int
	switch o := object.(type) {
	case v1.Job:
		counted, actual = int(o.Parts().Status.Retries), len(failed[string(o.GetUID())])
	case *v1beta1.Trial:
		counted, actual = int(o.Status.FailedAttempts), len(failed[o.Name])
	}
	if counted > actual {
		return fmt.Sprintf("%d failures count as %d", actual, counted)
	}
	return ""
}

// leftovers names what must not be there at the end: whatever runs, is on its way out, or has no owner.
func (w *world) leftovers() (names []string) {
	for _, object := range w.Latest.Every[client.Object]() {
		pod, isPod := object.(*corev1.Pod)
		if isPod && !podstatus.IsTerminal(pod) || object.GetDeletionTimestamp() != nil || object != w.owner() && w.Latest[ownerOf(object)] == nil {
			names = append(names, fmt.Sprintf("%T %s", object, object.GetName()))
		}
	}
	if w.account != nil {
		names = append(names, w.strayTemplates()...)
	}
	return names
}
