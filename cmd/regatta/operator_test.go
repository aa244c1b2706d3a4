//go:build integration

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
)

// events returns the reasons of the namespace's events, oldest first, once there are more than some.
func (p *platform) events(some int) (reasons []string) {
	p.Helper()
	var events corev1.EventList
	p.await("the events arrive", func() bool {
		p.must(p.List(p.Context(), &events, client.InNamespace(p.namespace)))
		return len(events.Items) > some
	})
	slices.SortFunc(events.Items, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	for _, e := range events.Items {
		reasons = append(reasons, e.Reason)
	}
	return reasons
}

func (p *platform) awaitPods(n int) {
	p.Helper()
	p.await(fmt.Sprint("there are ", n, " pods"), func() bool {
		pods := &metav1.PartialObjectMetadataList{APIVersion: "v1", Kind: "Pod"}
		p.must(p.List(p.Context(), pods, client.InNamespace(p.namespace), client.Limit(1)))
		return len(pods.Items) > 0 && pods.RemainingItemCount != nil && int(*pods.RemainingItemCount)+1 >= n
	})
}

func matching(requests []string, text string) []string {
	return slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return !strings.Contains(r, text) })
}

func TestAJobLooksAsItDoesUnderTheTrainingOperator(t *testing.T) {
	eachKind(t, func(p *platform, kind string) {
		spec := trainingJob{kind: kind}
		job := p.submit(spec)
		p.launch(spec.podNames()...)
		p.await("both workers are active", func() bool { s := p.status(job).ReplicaStatuses["Worker"]; return s != nil && s.Active == 2 })
		p.exit(0, spec.podNames()...)
		p.awaitCondition(job, v1.JobSucceeded)
		p.equal("the conditions", conditionsOf(job.Parts().Status.Conditions),
			fmt.Sprintf("[Created=True:%[1]sCreated Running=False:%[1]sRunning Succeeded=True:%[1]sSucceeded]", kind))
		p.equal("the generation, which Kueue takes for an edit", job.GetGeneration(), 1)
		p.equal("the events", p.events(0), "["+kind+"Succeeded]")
	})
}

func TestALargeJobCostsOneWriteAPodAndItsLeadComesFirst(t *testing.T) {
	p := newPlatform(t).restart()
	workers := sized(300, 1000)
	job := p.submit(trainingJob{replicas: fmt.Sprint("Master:1 Worker:", workers)})
	p.awaitPods(workers + 1)
	p.awaitCondition(job, v1.JobCreated)
	writes := p.takeRequests(true)
	p.equal("the writes of pods, of Services and in all", []int{len(matching(writes, "/pods")), len(matching(writes, "/services")), len(writes)}, []int{workers + 1, 2, workers + 4})
	first := slices.MinFunc(p.pods(), func(a, b corev1.Pod) int {
		return strings.Compare(fmt.Sprintf("%20s", a.ResourceVersion), fmt.Sprintf("%20s", b.ResourceVersion))
	})
	p.equal("the first pod", first.Name, "j-master-0")
}

func TestASmallJobDoesNotQueueBehindALargeOne(t *testing.T) {
	p := newPlatform(t)
	held := make(chan struct{}, 2000)
	p.intercept = func(r *http.Request) {
		if r.Method != http.MethodPost {
			return
		}
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("large-worker")) {
			held <- struct{}{}
			<-r.Context().Done()
		}
	}
	p.restart().submit(trainingJob{name: "large", replicas: "Master:1 Worker:1999"})
	<-held
	p.submit(trainingJob{replicas: "Master:1"})
	p.fresh("j-master-0")
}

func TestAQuotaRefusalShowsAndIsOutlasted(t *testing.T) {
	p := newPlatform(t).restart()
	quota := &corev1.ResourceQuota{Namespace: p.namespace, Name: "few"}
	p.must(p.Create(p.Context(), quota))
	allow := func(hard, used string) { // as the quota controller would
		p.exists(quota, "few")
		quota.Status = corev1.ResourceQuotaStatus{Hard: corev1.ResourceList{"pods": resource.MustParse(hard)}, Used: corev1.ResourceList{"pods": resource.MustParse(used)}}
		p.must(p.Status().Update(p.Context(), quota))
	}
	allow("2", "0")
	p.await("the quota applies", func() bool {
		_, err := p.add(`{apiVersion: v1, kind: Pod, metadata: {generateName: other-}, spec: {containers: [{name: c, image: none}]}}`)
		return apierrors.IsForbidden(err)
	})
	allow("4", "2")
	spec := trainingJob{replicas: "Master:1 Worker:3"}
	job := p.submit(spec)
	waiting := p.awaitCondition(job, v1.JobWaiting)
	p.containsText(waiting.Reason+" "+waiting.Message, "FailedCreatePod", "exceeded quota: few")
	p.containsText(p.why("j", "exceeded quota: few", p.remote()), "describe resourcequota")
	allow("100", "4")
	p.launch(spec.podNames()...)
	p.await("it no longer waits", func() bool { return p.status(job).Is(v1.JobRunning) && !job.Parts().Status.Is(v1.JobWaiting) })
}

func TestAJobThatCanNeverRunFailsAtOnceAndStopsNoOther(t *testing.T) {
	p := newPlatform(t).restart()
	for want, spec := range map[string]trainingJob{
		"volumeMounts[0].name: Not found": {name: "pod", container: "volumeMounts: [{name: absent, mountPath: /a}]"},
		"Master.replicas: it is 2; use 1": {name: "spec", replicas: "Master:2"},
		"quantities must match":           {name: "undecodable", container: "resources: {limits: {cpu: 1e1.5}}"},
	} {
		failed := p.awaitCondition(p.submit(spec), v1.JobFailed)
		p.containsText(failed.Reason+" "+failed.Message, "PyTorchJobFailedValidation", want)
	}
	p.submit(trainingJob{})
	p.fresh("j-master-0")
}

func TestANameMustLeaveRoomForItsPods(t *testing.T) {
	p := newPlatform(t).restart()
	name := strings.Repeat("n", 54)
	_, err := p.add(trainingJob{name: name, replicas: "Worker:11"}.String())
	p.containsText(fmt.Sprint(err), "54 for up to 10 workers")
	job := p.submit(trainingJob{name: name, replicas: "Worker:10"})
	p.fresh(name + "-worker-9")
	p.containsText(fmt.Sprint(p.patch(job, "spec: {pytorchReplicaSpecs: {Worker: {replicas: 11}}}")), "54 for up to 10 workers")
}

func TestOnlyLabelledObjectsAreWatched(t *testing.T) {
	p := newPlatform(t).restart()
	for _, kind := range allKinds {
		p.settle(kind)
	}
	watches := slices.DeleteFunc(matching(p.takeRequests(false), "watch=true"), func(r string) bool {
		return strings.Contains(r, "/apis/kubeflow.org/") || strings.Contains(r, "/jobtemplates?")
	})
	p.containsText(fmt.Sprint(watches), "/pods?", "/services?", "/configmaps?", "/roles?")
	p.equal("the watches with a selector", matching(watches, "labelSelector=training.kubeflow.org"), watches)
}

func TestWorkersOutwaitALateMaster(t *testing.T) {
	p := newPlatform(t).restart()
	job := p.submit(trainingJob{name: "now"})
	p.equal("a worker's init containers", len(p.fresh("now-worker-0").Spec.InitContainers), 0)
	var lead corev1.Service
	p.equal("that the master's name resolves before it is ready", p.exists(&lead, "now-master-0") && lead.Spec.PublishNotReadyAddresses, true)
	p.must(p.Delete(p.Context(), job))

	spec := trainingJob{policy: "startLeadFirst: true"}
	job = p.submit(spec)
	p.awaitCondition(job, v1.JobCreated)
	p.skew.Store(int64(5 * time.Minute))
	p.restart().settle(v1.PyTorchJobKind)
	p.equal("that a worker was created before the master ran", p.exists(&corev1.Pod{}, "j-worker-0"), false)
	p.launch(spec.podNames()...)
	p.exit(0, spec.podNames()...)
	p.awaitCondition(job, v1.JobSucceeded)
}

func podGroup(apiVersion string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": "PodGroup"}}
}

func TestAGangWaitsQuietlyForVolcano(t *testing.T) {
	p := newPlatform(t)
	p.options.Training.GangScheduler = "volcano"
	spec := trainingJob{policy: "schedulingPolicy: {queue: q, priorityClass: high}", container: "resources: {limits: {cpu: 2}}"}
	job, group := p.restart().submit(spec), podGroup("scheduling.volcano.sh/v1beta1")
	p.equal("the reason", p.awaitCondition(job, v1.JobWaiting).Reason, "PodGroupPending")
	p.exists(group, "j")
	p.equal("the group", group.Object["spec"], "map[minMember:3 minResources:map[cpu:6] priorityClassName:high queue:q]")
	p.takeRequests(true)
	p.must(p.patch(group, "status: {phase: Pending}"))
	p.skew.Store(int64(30 * time.Second))
	p.settle(v1.PyTorchJobKind)
	writes := p.takeRequests(true)
	p.equal("the writes while it waited", slices.Concat(matching(writes, "/j"), matching(writes, "/pods")), "[]")

	p.must(p.patch(group, "status: {phase: Inqueue}"))
	pod := p.fresh("j-worker-1")
	p.equal("the pod", []any{pod.Spec.SchedulerName, pod.Annotations}, "[volcano map[scheduling.k8s.io/group-name:j volcano.sh/task-spec:worker]]")
	p.exit(0, "j-master-0")
	p.await("the group has gone", func() bool { return !p.exists(group, "j") })
}

func TestNothingIsWrittenAtRest(t *testing.T) {
	p := newPlatform(t)
	p.options.Training.GangScheduler = "coscheduling"
	p.restart()
	finished, running := sized(10, 1000), sized(5, 100)
	var jobs []v1.Job
	for i := range finished + running {
		name := fmt.Sprint("j", i)
		jobs = append(jobs, p.submit(trainingJob{name: name, replicas: "Master:1"}))
		if p.launch(name + "-master-0"); i < finished {
			p.exit(0, name+"-master-0")
		}
	}
	for i, job := range jobs {
		if i >= finished {
			p.awaitCondition(job, v1.JobRunning)
			continue
		}
		p.await("it is cleaned up", func() bool { return !p.exists(podGroup("scheduling.x-k8s.io/v1alpha1"), job.GetName()) })
	}
	p.equal("a running pod's group", p.awaitPodThat(fmt.Sprint("j", finished, "-master-0"), "exists", func(*corev1.Pod) bool { return true }).Labels["scheduling.x-k8s.io/pod-group"], fmt.Sprint("j", finished))
	p.stop()
	p.takeRequests(true)
	p.restart().settle(v1.PyTorchJobKind)
	writes := slices.DeleteFunc(p.takeRequests(true), func(r string) bool { return strings.Contains(r, "sentinel") })
	p.equal("the writes, of which the sentinel's group, Services and pods are six: "+fmt.Sprint(writes), len(writes), 6)
}

func TestAJobThatAnotherManagesIsLeftAlone(t *testing.T) {
	p := newPlatform(t).restart()
	job := p.submit(trainingJob{policy: "managedBy: kueue.x-k8s.io/multikueue"})
	p.settle(v1.PyTorchJobKind)
	p.equal("its conditions and its pod", []any{len(p.status(job).Conditions), p.exists(&corev1.Pod{}, "j-master-0")}, "[0 false]")
	p.containsText(fmt.Sprint(p.patch(job, "spec: {runPolicy: {managedBy: null}}")), "managedBy cannot be changed")
}

func TestAUsersServiceIsNeverAdopted(t *testing.T) {
	p := newPlatform(t).restart()
	service, err := p.add(`{apiVersion: v1, kind: Service, metadata: {name: j-master-0}, spec: {clusterIP: None}}`)
	p.must(err)
	job := p.submit(trainingJob{})
	p.containsText(p.awaitCondition(job, v1.JobWaiting).Message, "Service j-master-0 already exists and is not owned by this job")
	p.must(p.Delete(p.Context(), service, client.Preconditions{ResourceVersion: new(service.GetResourceVersion())}))
	p.fresh("j-master-0")
}

func TestAFailedJobsProcessesAreStoppedAndItsLogsKept(t *testing.T) {
	p := newPlatform(t).restart()
	spec := trainingJob{}
	job := p.submit(spec)
	p.launch(spec.podNames()...)
	p.exit(3, "j-worker-1")
	p.exit(1, "j-worker-0")
	p.containsText(p.awaitCondition(job, v1.JobFailed).Message, "j-worker-1 exited with code 3")
	p.equal("the master's deletion", p.awaitPodThat("j-master-0", "is stopped", podstatus.IsTerminatedByController).DeletionTimestamp == nil, true)
	p.equal("the masters that outlive the job", p.status(job).ReplicaStatuses["Master"].Active, 1)
}

func TestOtherKindsRunWhenMPIJobBelongsToAnotherOperator(t *testing.T) {
	u := newUser(t)
	config, stop := startPlane(v1.PyTorchJobKind, "kubeflow.org/v2beta1/MPIJob")
	t.Cleanup(stop)
	p := u.on(config).restart()
	p.submit(trainingJob{})
	p.fresh("j-master-0")
	warnings := func() []string {
		return matching(matching(strings.Split(p.logged.String(), "\n"), "Warning"), `"MPIJob"`)
	}
	p.await("it warns", func() bool { return len(warnings()) > 0 })
	p.equal("the warnings and the writes to CRDs", []any{len(warnings()), matching(p.takeRequests(true), "customresourcedefinitions")}, "[1 []]")
}
