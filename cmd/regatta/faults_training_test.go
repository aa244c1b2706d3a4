//go:build integration

package main

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/test/faults"
)

var trainingScenarios = []scenario{
	trainingScenario("replica", "backoffLimit: 1", 1, "Succeeded, retries 1, attempt 0, pods [1 2 1], kept 3 and 2 Services", map[faults.Kind]race{
		"suspend": {suspending(suspendJob), `Succeeded, retries [01], attempt [01], .*`},
		"grow":    {editing("spec: {pytorchReplicaSpecs: {Worker: {replicas: 3}}}"), `Succeeded, retries 1, attempt 0, pods \[1 2 1\], .*`},
		"shrink":  {editing("spec: {pytorchReplicaSpecs: {Worker: {replicas: 1}}}"), `Succeeded, retries 1, attempt 0, pods \[1 2 [01]\], .*`},
	}, faults.Schedule{Kind: faults.Overlap, N: 1}, faults.Schedule{Kind: "recreate", N: 6}),
	trainingScenario("group", "backoffLimit: 1, groupRestart: true", 1, "Succeeded, retries 1, attempt 1, pods [2 2 2], kept 3 and 2 Services", map[faults.Kind]race{
		"suspend": {suspending(suspendJob), `Succeeded, retries [01], attempt [12], .*`},
	}, faults.Schedule{Kind: faults.Mix, N: 2}),
	trainingScenario("limit", "backoffLimit: 1, cleanPodPolicy: All", 2, "Failed, retries 1, attempt 0, pods [1 2 1], kept 0 and 0 Services", nil,
		faults.Schedule{Kind: faults.Mix, N: 5}),
}

const suspendJob = "spec: {runPolicy: {suspend: %t}}"

// trainingScenario has a master and two workers, of which the first crashes some times.
func trainingScenario(name, policy string, crashes int, want string, races map[faults.Kind]race, quick ...faults.Schedule) scenario {
	return scenario{
		name: name, manifest: trainingJob{restart: "ExitCode", policy: policy}.String(), want: want, races: races, quick: quick,
		lists: []client.ObjectList{&v1.PyTorchJobList{}, &corev1.PodList{}, &corev1.ServiceList{}}, watched: []string{"pytorchjobs", "pods", "services"},
		undecodable: []string{trainingJob{name: faults.Undecodable, container: "resources: {limits: {cpu: 1e1.5}}"}.String()},
		step: func(w *world) {
			job := w.owner().(v1.Job).Parts()
			w.resumeOnce(suspendJob, ptr.Deref(job.RunPolicy.Suspend, false), job.Status.Is(v1.JobSuspended) || job.Status.Finished())
		},
		program: func(w *world, pod *corev1.Pod) (int32, bool) { return replicaProgram(w, pod, crashes) },
		outcome: trainingOutcome,
	}
}

// replicaProgram has the first worker end once all have started, then the other workers, and then the master.
func replicaProgram(w *world, pod *corev1.Pod, crashes int) (code int32, exits bool) {
	job, ok := w.Latest[ownerOf(pod)].(*v1.PyTorchJob)
	if !ok {
		return 0, false
	}
	phases := map[string]corev1.PodPhase{}
	for _, peer := range w.Latest.Every[*corev1.Pod]() {
		if ownerOf(peer) == job.UID && peer.DeletionTimestamp == nil {
			phases[peer.Name] = peer.Status.Phase
		}
	}
	names := trainingJob{replicas: fmt.Sprint("Master:1 Worker:", *job.Spec.PyTorchReplicaSpecs["Worker"].Replicas)}.podNames()
	switch pod.Name {
	case "j-worker-0":
		if slices.Index(w.podsOf(rankOf(pod)), pod.UID) < crashes {
			code = crash
		}
		return code, !slices.ContainsFunc(names, func(name string) bool { return phases[name] == "" || phases[name] == corev1.PodPending })
	case "j-master-0":
		return 0, !slices.ContainsFunc(names[1:], func(name string) bool { return phases[name] != corev1.PodSucceeded })
	}
	return 0, phases["j-worker-0"] == corev1.PodSucceeded
}

func trainingOutcome(w *world) string {
	s, uid := w.owner().(v1.Job).Parts().Status, string(w.owner().GetUID())
	state := "unfinished"
	if s.Finished() {
		state = string(s.Conditions[len(s.Conditions)-1].Type)
	}
	for _, role := range s.ReplicaStatuses {
		if role.Active > 0 {
			state += " but active"
		}
	}
	pods := []int{len(w.podsOf(rank{uid, "master", "0"})), len(w.podsOf(rank{uid, "worker", "0"})), len(w.podsOf(rank{uid, "worker", "1"}))}
	return fmt.Sprintf("%s, retries %d, attempt %d, pods %v, kept %d and %d Services",
		state, s.Retries, s.Attempt, pods, len(w.Latest.Every[*corev1.Pod]()), len(w.Latest.Every[*corev1.Service]()))
}
