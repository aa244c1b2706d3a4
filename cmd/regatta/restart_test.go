//go:build integration

package main

import (
	"fmt"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/condition"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
)

func eachKind(t *testing.T, test func(p *platform, kind string)) {
	t.Parallel()
	for _, kind := range allKinds {
		t.Run(kind, func(t *testing.T) { test(newPlatform(t).restart(), kind) })
	}
}

func TestAGroupStartsAgainOnlyOnceAllOfItHasGone(t *testing.T) {
	p := newPlatform(t).restart()
	spec := trainingJob{replicas: "Master:1 Worker:3", restart: "OnFailure", policy: "groupRestart: true, backoffLimit: 1"}
	job := p.submit(spec)
	p.launch(spec.podNames()...)
	p.exit(137, "j-worker-2")
	p.reap("j-master-0", "j-worker-0")
	p.restart().settle(v1.TFJobKind)
	p.settle(v1.PyTorchJobKind)
	p.equal("that the master is back while an old worker runs", p.exists(&corev1.Pod{}, "j-master-0"), false)
	p.reap("j-worker-1")
	p.launch(spec.podNames()...)
	p.exit(0, spec.podNames()...)
	p.awaitCondition(job, v1.JobSucceeded)
	p.equal("the retries", job.Parts().Status.Retries, 1)
}

func TestAPodOnADeadNodeIsNamedAndCanBeForcedOut(t *testing.T) {
	p := newPlatform(t).restart()
	spec := trainingJob{restart: "OnFailure"}
	job := p.submit(spec)
	p.launch(spec.podNames()...)
	p.must(p.Delete(p.Context(), &corev1.Pod{Namespace: p.namespace, Name: "j-worker-1"}, client.GracePeriodSeconds(1)))
	p.containsText(p.awaitCondition(job, v1.JobWaiting).Message, "j-worker-1 is still terminating on node node-1")
	p.must(p.patch(job, "spec: {runPolicy: {forceDeleteAfterSeconds: 3}}"))
	p.launch("j-worker-1")
	p.awaitCondition(job, v1.JobRunning)
	p.equal("the retries", job.Parts().Status.Retries, 0)
}

func TestFinishedWorkNeverRunsAgain(t *testing.T) {
	p := newPlatform(t).restart()
	spec := trainingJob{kind: v1.TFJobKind, replicas: "Worker:3", spec: "successPolicy: AllWorkers"}
	job := p.submit(spec)
	p.launch(spec.podNames()...)
	p.exit(0, "j-worker-1")
	p.must(p.Delete(p.Context(), &corev1.Pod{Namespace: p.namespace, Name: "j-worker-1"}))
	p.await("it is on record", func() bool {
		s := p.status(job).ReplicaStatuses["Worker"]
		return s != nil && s.SucceededIndexes == "1"
	})
	p.restart().settle(v1.TFJobKind)
	p.equal("that it was created again", p.exists(&corev1.Pod{}, "j-worker-1"), false)
	p.exit(0, "j-worker-0", "j-worker-2")
	p.awaitCondition(job, v1.JobSucceeded)
	p.equal("the workers that succeeded", job.Parts().Status.ReplicaStatuses["Worker"].Succeeded, 3)
}

func TestBackoffLimitCountsReplacedPodsAcrossRestarts(t *testing.T) {
	p := newPlatform(t).restart()
	job := p.submit(trainingJob{replicas: "Master:1", restart: "ExitCode", policy: "backoffLimit: 2"})
	for range 3 {
		p.launch("j-master-0")
		p.exit(137, "j-master-0")
		p.restart()
	}
	p.containsText(p.awaitCondition(job, v1.JobFailed).Message, "reached the specified backoff limit", "j-master-0 exited with code 137")
	p.equal("the last pod", p.pods()[0].Status.Phase, corev1.PodFailed)
}

func TestEvictionsSpendNoRetries(t *testing.T) {
	eachKind(t, func(p *platform, kind string) {
		spec := trainingJob{kind: kind, restart: "OnFailure", policy: "backoffLimit: 1"}
		job := p.submit(spec)
		p.launch(spec.podNames()...)
		for range 3 {
			p.evict("j-worker-1")
			p.containsText(p.awaitCondition(job, v1.JobRestarting).Message, "j-worker-1 was disrupted on node node-1: EvictionByEvictionAPI")
			p.reap("j-worker-1")
			p.launch("j-worker-1")
		}
		p.exit(0, spec.podNames()...)
		p.awaitCondition(job, v1.JobSucceeded)
		p.equal("the retries and the first failure", []any{job.Parts().Status.Retries, job.Parts().Status.FirstFailure == nil}, "[0 true]")
	})
}

func TestAPermanentExitCodeEndsTheJobAndItsTTLApplies(t *testing.T) {
	eachKind(t, func(p *platform, kind string) {
		spec := trainingJob{kind: kind, restart: "ExitCode", policy: "ttlSecondsAfterFinished: 3600"}
		job := p.submit(spec)
		p.launch(spec.podNames()...)
		p.exit(1, "j-worker-1")
		failed, status := p.awaitCondition(job, v1.JobFailed), job.Parts().Status
		p.equal("the end", []any{failed.Reason, status.CompletionTime != nil, status.Attempt, status.Retries}, "["+kind+"Failed true 0 0]")
		p.containsText(failed.Message, "j-worker-1 exited with code 1")
		p.skew.Store(int64(time.Hour - 2*time.Second))
		p.restart()
		p.await("it has gone", func() bool { return !p.exists(job, "j") })
	})
}

func TestAnEvictedMPIWorkerEndsTheJobLikeAnyFailure(t *testing.T) {
	p := newPlatform(t).restart()
	spec := trainingJob{kind: v1.MPIJobKind, replicas: "Launcher:1 Worker:3", policy: "cleanPodPolicy: Running"}
	job := p.submit(spec)
	p.launch(spec.podNames()...)
	p.evict("j-worker-1")
	p.equal("the end", []any{p.awaitCondition(job, v1.JobFailed).Reason, job.Parts().Status.CompletionTime != nil}, "[MPIJobEvicted true]")
	p.reap(spec.podNames()...)
	p.must(p.patch(job, "spec: {runPolicy: {ttlSecondsAfterFinished: 1}}"))
	p.await("it has gone", func() bool { return !p.exists(job, "j") })
}

func TestTheDeadlineFiresByItself(t *testing.T) {
	for _, restarted := range []bool{false, true} {
		t.Run(fmt.Sprint("restarted-", restarted), func(t *testing.T) {
			p := newPlatform(t).restart()
			job := p.submit(trainingJob{replicas: "Master:1", policy: "activeDeadlineSeconds: 3"})
			p.await("it has started", func() bool { return p.status(job).StartTime != nil })
			if restarted {
				p.restart()
			}
			p.containsText(p.awaitCondition(job, v1.JobFailed).Message, "active longer than specified deadline")
			p.equal("the conditions", conditionsOf(job.Parts().Status.Conditions),
				"[Created=True:PyTorchJobCreated FailureTarget=True:DeadlineExceeded Failed=True:PyTorchJobFailed]")
			p.awaitPodThat("j-master-0", "is stopped", podstatus.IsTerminatedByController)
		})
	}
}

func TestATTLSparesTheNextJobOfTheName(t *testing.T) {
	p := newPlatform(t).restart()
	for _, ttl := range []string{"0", "2"} {
		job := p.submit(trainingJob{replicas: "Master:1", policy: "ttlSecondsAfterFinished: " + ttl})
		p.launch("j-master-0")
		p.exit(0, "j-master-0")
		p.restart()
		p.await("it has gone", func() bool { return !p.exists(job, "j") })
	}
	// The timer of a job that is deleted by hand is still set.
	job := p.submit(trainingJob{replicas: "Master:1", policy: "ttlSecondsAfterFinished: 3600"})
	p.launch("j-master-0")
	p.exit(0, "j-master-0")
	p.awaitCondition(job, v1.JobSucceeded)
	p.must(p.Delete(p.Context(), job))
	job = p.submit(trainingJob{replicas: "Master:1", policy: "ttlSecondsAfterFinished: 3600"})
	p.skew.Store(int64(2 * time.Hour))
	p.launch("j-master-0")
	p.awaitCondition(job, v1.JobRunning)
}

func TestSuspendingAndResumingQuicklyNeverFailsAJob(t *testing.T) {
	p := newPlatform(t).restart()
	spec := trainingJob{kind: v1.TFJobKind, replicas: "Worker:2", policy: "ttlSecondsAfterFinished: 1"}
	job := p.submit(spec)
	for round := range 20 {
		p.launch(spec.podNames()...)
		p.must(p.patch(job, "spec: {runPolicy: {suspend: true}}"))
		p.awaitCondition(job, v1.JobSuspended)
		if round == 0 { // Kueue holds the quota until nothing is active
			p.await("both are active", func() bool { return p.status(job).ReplicaStatuses["Worker"].Active == 2 })
			p.reap(spec.podNames()...)
			p.await("none is active", func() bool { return p.status(job).ReplicaStatuses["Worker"].Active == 0 })
			p.await("its Service has gone", func() bool { return !p.exists(&corev1.Service{}, "j-pods") })
		}
		p.must(p.patch(job, "spec: {runPolicy: {suspend: false}}"))
		if round > 0 {
			p.reap(spec.podNames()...)
		}
	}
	p.launch(spec.podNames()...)
	p.awaitCondition(job, v1.JobRunning)
	p.equal("the reason", condition.Find(job.Parts().Status.Conditions, v1.JobSuspended).Reason, "TFJobResumed")
}

func TestAJobSubmittedAgainWaitsForTheOldPodsAndIgnoresTheirResults(t *testing.T) {
	p := newPlatform(t).restart()
	spec := trainingJob{replicas: "Master:1"}
	old := p.submit(spec)
	p.launch("j-master-0")
	p.must(p.Delete(p.Context(), old))
	pod := p.terminating("j-master-0")
	job := p.submit(spec)
	p.equal("the reason", p.awaitCondition(job, v1.JobWaiting).Reason, "NameTaken")
	p.exit(0, "j-master-0")
	_ = p.Delete(p.Context(), pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}) // the garbage collector may have been first
	p.launch("j-master-0")
	p.awaitCondition(job, v1.JobRunning)
}

func TestElasticScalingIsNeitherAFailureNorARestart(t *testing.T) {
	p := newPlatform(t).restart()
	job := p.submit(trainingJob{replicas: "Worker:2", spec: `elasticPolicy: {minReplicas: 1, maxReplicas: 4,
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]}`})
	scale := func(n int32) {
		p.must(p.SubResource("scale").Update(p.Context(), job, client.WithSubResourceBody(&autoscalingv1.Scale{
			Namespace: p.namespace, Name: "j", Spec: autoscalingv1.ScaleSpec{Replicas: n},
		})))
	}
	p.launch("j-worker-0", "j-worker-1")
	var autoscaler autoscalingv2.HorizontalPodAutoscaler
	p.equal("the autoscaler", []any{p.exists(&autoscaler, "j"), autoscaler.Spec.ScaleTargetRef.Kind, autoscaler.Spec.MaxReplicas}, "[true PyTorchJob 4]")
	scale(4)
	p.launch("j-worker-2")
	p.fresh("j-worker-3")
	p.setStatus("j-worker-3", func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "no GPU is free"}}
	})
	waiting := p.awaitCondition(job, v1.JobWaiting)
	p.containsText(waiting.Reason+" "+waiting.Message, "Unschedulable", "j-worker-3: no GPU is free")
	scale(2)
	p.reap("j-worker-2", "j-worker-3")
	scale(3)
	p.fresh("j-worker-2")
	p.exit(0, "j-worker-1")
	p.awaitCondition(job, v1.JobSucceeded)
	p.awaitPodThat("j-worker-2", "is stopped", podstatus.IsTerminatedByController)
	p.await("the autoscaler has gone", func() bool { return !p.exists(&autoscaler, "j") })
	p.equal("what happened", p.events(1), "[Unschedulable PyTorchJobSucceeded]")
}
