//go:build integration

package main

import (
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	api "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/test/faults"
)

var batchScenarios = []scenario{
	runScenario("array", "arrayRequest: 1-3", 2, map[string]int{"1": 1, "3": 2}, "Failed, 2 succeeded, failed [3], 0 Services, pods [2 1 2]", `(Failed|Succeeded), .*`,
		faults.Schedule{Kind: faults.Conflict, N: 1}, faults.Schedule{Kind: "undecodable", N: 1}),
	runScenario("nodes", "arrayRequest: 1-2, node: 2", 1, map[string]int{"1": 1}, "Succeeded, 2 succeeded, failed [], 1 Services, pods [2 1]", `Succeeded, 2 succeeded, .*`,
		faults.Schedule{Kind: faults.Mix, N: 1}),
	{
		name: "template", want: "Current, queue edited",
		manifest: `{apiVersion: ehpc.alicloud.kubeform.com/v1alpha1, kind: JobTemplate, metadata: {name: t},
  spec: {providerRef: {name: account}, resource: {jobTemplateName: job, commandLine: train, queue: first}}}`,
		lists: []client.ObjectList{&api.JobTemplateList{}}, watched: []string{"jobtemplates"},
		prepare: func(w *world) { w.account = w.newTenant() },
		step: func(w *world) {
			if t, _ := w.owner().(*api.JobTemplate); t.Status.Phase == api.PhaseCurrent && *t.Spec.Resource.Queue == "first" {
				w.edit("spec: {resource: {queue: edited}}")
			}
		},
		outcome: templateOutcome,
		quick:   []faults.Schedule{{Kind: faults.Mix, N: 1}, {Kind: faults.Stop, N: 2}, {Kind: faults.Fail, N: 3}, {Kind: "delete", N: 3}},
	},
}

const (
	runManifest = `{apiVersion: regatta.run/v1alpha1, kind: JobRun, metadata: {name: %s},
  spec: {image: none, retries: 1, parallelism: %d, overrides: {jobTemplateName: t, commandLine: train, %s}, %s}}`
	undecodableVolumes = "volumes: [{name: v, emptyDir: {sizeLimit: 1e1.5}}]"
)

// runScenario has a JobRun with one retry, in which the first node of some elements crashes some times.
func runScenario(name, template string, parallelism int, crashes map[string]int, want, ifSuspended string, quick ...faults.Schedule) scenario {
	return scenario{
		name: name, manifest: fmt.Sprintf(runManifest, "r", parallelism, template, ""), want: want, outcome: runOutcome,
		lists:       []client.ObjectList{&regatta.JobRunList{}, &batchv1.JobList{}, &corev1.PodList{}, &corev1.ServiceList{}},
		watched:     []string{"jobruns", "jobs"},
		undecodable: []string{fmt.Sprintf(runManifest, faults.Undecodable, 1, template, undecodableVolumes)},
		step: func(w *world) {
			run, _ := w.owner().(*regatta.JobRun)
			w.resumeOnce(suspendSpec, run.Spec.Suspend, run.Finished() || condition.IsTrue(run.Status.Conditions, regatta.JobRunSuspended))
		},
		program: func(w *world, pod *corev1.Pod) (int32, bool) {
			r := rankOf(pod)
			if slices.Index(w.podsOf(r), pod.UID) < crashes[r.role] && r.index == "0" {
				return crash, true
			}
			// A second node outlives the first, unless that succeeds.
			return 0, r.index == "0" || slices.ContainsFunc(w.Latest.Every[*corev1.Pod](), func(first *corev1.Pod) bool {
				return ownerOf(first) == ownerOf(pod) && first.Status.Phase == corev1.PodSucceeded
			})
		},
		races: map[faults.Kind]race{
			"suspend": {suspending(suspendSpec), ifSuspended},
			"grow":    {act: editing(fmt.Sprintf("spec: {parallelism: %d}", parallelism+1))},
		},
		quick: quick,
	}
}

func TestAJobRunThatDoesNotDecodeSaysSo(t *testing.T) {
	p := newPlatform(t)
	p.kinds = []string{regatta.JobRunKind.Kind}
	p.restart()
	becomes := func(name string, state condition.Type) *regatta.JobRun {
		run := &regatta.JobRun{}
		p.await(name+" is "+string(state), func() bool { return p.exists(run, name) && condition.IsTrue(run.Status.Conditions, state) })
		return run
	}
	for name, more := range map[string]string{"new": undecodableVolumes, "edited": ""} {
		_, err := p.add(fmt.Sprintf(runManifest, name, 1, "", more))
		p.must(err)
	}
	p.containsText(becomes("new", regatta.JobRunFailed).Status.Conditions[0].Message, "quantities must match")
	p.must(p.patch(becomes("edited", regatta.JobRunRunning), "spec: {"+undecodableVolumes+"}"))
	run := becomes("edited", regatta.JobRunWaiting)
	p.containsText(run.Status.Conditions[0].Message, "until the spec is fixed", "quantities must match")
	p.must(p.patch(run, "spec: {volumes: null}"))
	becomes("edited", regatta.JobRunRunning)
}

func runOutcome(w *world) string {
	run, _ := w.owner().(*regatta.JobRun)
	var pods []int
	for element := range run.Status.Elements {
		pods = append(pods, len(w.podsOf(rank{string(run.UID), fmt.Sprint(element + 1), "0"})))
	}
	return fmt.Sprintf("%s, %d succeeded, failed [%s], %d Services, pods %v",
		condition.Last(run.Status.Conditions).Type, run.Status.Succeeded, run.Status.FailedElements, len(w.Latest.Every[*corev1.Service]()), pods)
}

func templateOutcome(w *world) string {
	t, _ := w.owner().(*api.JobTemplate)
	for _, remote := range w.account.server.GetTemplates("job") {
		if id := remote["Id"]; id == t.Status.ID && t.Status.ID == t.Spec.Resource.ID && t.Status.ObservedGeneration == t.Generation && t.Status.Creating == nil {
			return fmt.Sprintf("%s, queue %s", t.Status.Phase, remote["Queue"])
		}
	}
	return fmt.Sprint("out of step: ", t.Status)
}

// strayTemplates names those in the cloud that the JobTemplate does not know for its own.
func (w *world) strayTemplates() (ids []string) {
	t, _ := w.owner().(*api.JobTemplate)
	for _, remote := range w.account.server.GetTemplates("job") {
		if t == nil || t.Status.ID != remote["Id"] {
			ids = append(ids, remote["Id"])
		}
	}
	return ids
}
