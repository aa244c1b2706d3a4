//go:build cluster && kueue

package cluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The real Kueue, installed from its own chart by a KueueOperator. make kueue-test runs this.
func TestKueue(t *testing.T) {
	admin := (&user{t, "default"}).installAddons(os.Getenv("KUEUE_CHART"))
	admin.apply(kueueOperator("image: '" + os.Getenv("EXTRA_IMAGE") + "', values: {controllerManager: {manager: {podSecurityContext: {runAsUser: 65532}}}}"))
	admin.awaitReady(`"status":"True"`)
	admin.apply(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: urgent}, value: 100}`)

	t.Run("use", func(t *testing.T) {
		for name, test := range map[string]func(*user){"turns": turns, "priority": priority, "quota": quota, "preempted trials": preemptedTrials, "array": queuedArray} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(newUser(t)) })
		}
	})
	t.Run("uninstall", func(t *testing.T) {
		u := newUser(t).withQuota(1)
		u.submit(torch("big", "print 1 1 0s", ""))
		u.await("it has a Workload", func() bool { return u.kubectl("get", "workloads", "-o", "name") != "" })
		admin.kubectl("delete", "kueueoperator/k", "--wait=false")
		admin.awaitReady("InUse")
		u.kubectl("delete", "pytorchjob/big")
		admin.kubectl("wait", "--for=delete", "kueueoperator/k", "--timeout=2m")
		u.equal("the queue", u.field("localqueue/q", ".spec.clusterQueue"), u.namespace)
		u.kubectl("delete", "namespace/"+u.namespace, "clusterqueue/"+u.namespace, "resourceflavor/any")
	})
}

// withQuota gives the user the queue q, with room for some pods.
func (u *user) withQuota(pods int) *user {
	u.apply(fmt.Sprintf(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: %s}, spec: {namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority},
  resourceGroups: [{coveredResources: [pods, cpu], flavors: [{name: any, resources: [{name: pods, nominalQuota: %d}, {name: cpu, nominalQuota: 8}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: q}, spec: {clusterQueue: %[1]s}}`, u.namespace, pods))
	return u
}

// torch returns a PyTorchJob of two ranks.
func torch(name, args, labels string) string {
	replica := "{template: {spec: {containers: [{name: pytorch, image: 'standin:local', command: [/standin], args: ['" + strings.ReplaceAll(args, " ", "', '") + "']}]}}}"
	if name != "" {
		name = "name: " + name + ", "
	}
	return fmt.Sprintf("{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {%slabels: {%s}}, spec: {pytorchReplicaSpecs: {Master: %s, Worker: %[3]s}}}", name, labels, replica)
}

const urgent = "kueue.x-k8s.io/priority-class: urgent"

func (u *user) submit(manifest string) {
	u.Helper()
	u.do(manifest, "regatta", "run", "-n", u.namespace, "--queue", "q", "--detach", "-")
}

func (u *user) awaitCondition(object, condition string) {
	u.Helper()
	u.kubectl("wait", "--for=condition="+condition, "--timeout="+patience.String(), object)
}

// span is when a pod printed its first line and its last.
type span struct {
	pod      string
	from, to time.Time
}

// spans returns those of the namespace's pods in the order in which they began, once they have all succeeded.
func (u *user) spans() (all []span) {
	u.Helper()
	var pods corev1.PodList
	u.await("every pod has succeeded", func() bool {
		u.get(&pods, "pods")
		return !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded })
	})
	for _, pod := range pods.Items {
		words := strings.Fields(u.kubectl("logs", "--timestamps", pod.Name))
		s := span{pod: pod.Name}
		if err := errors.Join(s.from.UnmarshalText([]byte(words[0])), s.to.UnmarshalText([]byte(words[len(words)-2]))); err != nil {
			u.Fatal(err)
		}
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b span) int { return a.from.Compare(b.from) })
	return all
}

func mostAtOnce(all []span) (most int) {
	for i, s := range all {
		most = max(most, 1+len(slices.DeleteFunc(slices.Clone(all[:i]), func(earlier span) bool { return earlier.to.Before(s.from) })))
	}
	return most
}

// There is room for a job and a half, and no half is ever started.
func turns(u *user) {
	u.withQuota(3).submit("---\n" + torch("a", "print 1 16 500ms", "") + "\n---\n" + torch("b", "print 1 16 500ms", ""))
	u.awaitCondition("pytorchjob/a", "Succeeded")
	u.awaitCondition("pytorchjob/b", "Succeeded")
	all := u.spans()
	u.equal("the number of pods", len(all), 4)
	u.equal("that each job's ranks began together", all[0].pod[0] == all[1].pod[0] && mostAtOnce(all[:2])+mostAtOnce(all[2:]) == 4, true)
	lead := all[slices.IndexFunc(all, func(s span) bool { return strings.HasSuffix(s.pod, "master-0") })]
	u.equal("that the second job waited for the first", all[2].from.After(lead.to), true)

	refusal, _ := u.try(torch("c", "print 1 1 0s", ""), "regatta", "run", "-n", u.namespace, "--queue", "typo", "-")
	u.contains(refusal, "there is no LocalQueue typo")
	u.submit(strings.ReplaceAll(torch("large", "print 1 1 0s", ""), "Worker: {", "Worker: {replicas: 9, "))
	u.why("large", "Kueue says: ", "waits for quota in the queue q", "insufficient quota for pods")
	u.kubectl("delete", "pytorchjob/large") // or Kueue would stay in use
}

func priority(u *user) {
	u.withQuota(2).submit(torch("low", "print 1 40 500ms", ""))
	u.awaitCondition("pytorchjob/low", "Running")
	refusal, _ := u.try("", "regatta", "suspend", "-n", u.namespace, "low")
	u.contains(refusal, "Kueue would undo that")
	u.submit(torch("high", "print 1 10 500ms", urgent))
	u.awaitCondition("pytorchjob/low", "Suspended")
	u.contains(u.do("", "regatta", "get", "-n", u.namespace, "low"), "waits for quota in the queue q")
	u.awaitCondition("pytorchjob/low", "Succeeded")
	u.equal("the attempt, and the retries and failures", u.field("pytorchjob/low", ".status.attempt}{.status.retries}{.status.replicaStatuses.*.failed"), "1")
	all := u.spans()
	u.equal("the order", []string{all[0].pod[:3], all[1].pod[:3], all[2].pod[:3], all[3].pod[:3]}, "[hig hig low low]")
}

func quota(u *user) {
	u.withQuota(2).submit(experiment{values: "'1', '2', '3', '4', '5', '6', '7', '8'", args: "print @ 10 500ms", spec: "parallelTrialCount: 8", template: "retain: true"}.String())
	u.await("the rest are pending", func() bool { return u.field("experiment/e", ".status.trialsRunning} {.status.trialsPending") == "2 6" })
	u.awaitCondition("experiment/e", "Succeeded")
	u.whole("e", 8, 10)
	all := u.spans()
	u.equal("the pods, and the most that ran at once", []int{len(all), mostAtOnce(all)}, "[8 2]")
}

func preemptedTrials(u *user) {
	const args, spec = "print @ 40 500ms", "maxFailedTrialCount: 0"
	u.withQuota(3).submit(experiment{name: "job", values: "'1'", args: args, spec: spec}.String())
	u.submit(strings.Replace(experiment{name: "torch", values: "'1'", job: torch("", args, ""), spec: spec}.String(), "primaryContainerName: main", "primaryContainerName: pytorch", 1))
	both := func(path string) string { return u.field("trials", ".items[*]"+path) }
	u.await("both have reported", func() bool { return both(".status.observation.metrics[0].max") == "40 40" })
	u.submit(strings.Replace(torch("high", "print 1 16 500ms", urgent), "Worker: {", "Worker: {replicas: 2, ", 1))
	u.await("both wait again", func() bool { return both(".status.conditions[-1].reason") == "TrialWaiting TrialWaiting" })
	for _, name := range []string{"job", "torch"} {
		u.awaitCondition("experiment/"+name, "Succeeded")
		u.whole(name, 1, 40)
	}
}

// Each element waits by itself, and one that may not run again fails when it is pre-empted.
func queuedArray(u *user) {
	u.withQuota(2).do("#!/bin/sh\n#SBATCH -a 1-5 -p q\necho loss=1; sleep 2; echo loss=2", "regatta", "run", "-n", u.namespace, "--image", "busybox:local", "-")
	all := u.spans()
	u.equal("the pods, and that no more than 2 ran at once", []any{len(all), mostAtOnce(all) <= 2}, "[5 true]")

	u.do("#!/bin/sh\n#SBATCH -p q --no-requeue\nsleep 1000", "regatta", "run", "-n", u.namespace, "--image", "busybox:local", "--replace", "--detach", "-")
	u.await("it runs", func() bool { return u.field("jobrun/stdin", ".status.running") == "1" })
	u.submit(torch("high", "print 1 1 0s", urgent))
	u.awaitCondition("jobrun/stdin", "Failed")
	u.await("it has left the queue", func() bool { return u.kubectl("get", "jobs", "-o", "name") == "" })

	// Kueue puts what names no queue in the one that is called default.
	u.apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default}, spec: {clusterQueue: " + u.namespace + "}}")
	u.awaitCondition("localqueue/default", "Active")
	u.do("#!/bin/sh\n#SBATCH -a 1-3\ntrue", "regatta", "run", "-n", u.namespace, "--image", "busybox:local", "--replace", "-")
	u.equal("the Jobs' queues", u.field("jobs", `.items[*].metadata.labels.kueue\.x-k8s\.io/queue-name`), "default default default")
}
