package v1_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
)

func equal(t *testing.T, want string, got ...any) {
	t.Helper()
	if text := fmt.Sprintf("%v", got); text != want {
		t.Errorf("got %s; want %s", text, want)
	}
}

func replicas(scheduler string) *v1.ReplicaSpec {
	pod := corev1.PodSpec{SchedulerName: scheduler, Containers: []corev1.Container{{Name: v1.DefaultContainerName, Image: "i"}}}
	return &v1.ReplicaSpec{Template: corev1.PodTemplateSpec{Spec: pod}}
}

func TestDefaults(t *testing.T) {
	scheme := runtime.NewScheme()
	equal(t, "[<nil>]", v1.RegisterDefaults(scheme))
	for _, setDefaults := range []func(*v1.TFJob){v1.SetDefaults_TFJob, func(job *v1.TFJob) { scheme.Default(job) }} {
		job := &v1.TFJob{Spec: v1.TFJobSpec{TFReplicaSpecs: map[v1.ReplicaType]*v1.ReplicaSpec{"ps": replicas("")}, BackoffLimit: v1.Int32(4)}}
		setDefaults(job)
		setDefaults(job)
		ps, policy := job.Spec.TFReplicaSpecs[v1.TFReplicaTypePS], job.Spec.RunPolicy
		ports := ps.Template.Spec.Containers[0].Ports
		equal(t, "[1 Never 1 tfjob-port 2222 None 4]", *ps.Replicas, ps.RestartPolicy, len(ports), ports[0].Name, ports[0].ContainerPort, *policy.CleanPodPolicy, *policy.BackoffLimit)
	}
}

func TestReplicaHelpers(t *testing.T) {
	specs := map[v1.ReplicaType]*v1.ReplicaSpec{"Worker": replicas("volcano"), "Chief": replicas("")}
	equal(t, "[[Chief Worker] volcano true false tfjobs.kubeflow.org]",
		v1.GetReplicaTypes(specs), v1.GetSchedulerName(specs), v1.IsGangSchedulerSet(specs, "volcano"), v1.IsGangSchedulerSet(specs, "other"), v1.Resource(v1.Plural))
}

func TestManagedBy(t *testing.T) {
	unset, kueue, other := &v1.RunPolicy{}, &v1.RunPolicy{ManagedBy: new(v1.MultiKueueController)}, &v1.RunPolicy{ManagedBy: new("other")}
	equal(t, "[0 0 1]", len(v1.ValidateRunPolicy(unset)), len(v1.ValidateRunPolicy(kueue)), len(v1.ValidateRunPolicy(other)))
	equal(t, "[0 1 1]", len(v1.ValidateRunPolicyUpdate(kueue, kueue)), len(v1.ValidateRunPolicyUpdate(unset, kueue)), len(v1.ValidateRunPolicyUpdate(kueue, other)))
}

func TestDurationUntilExpireTime(t *testing.T) {
	ended := func(ago time.Duration) v1.JobStatus {
		return v1.JobStatus{Conditions: []v1.JobCondition{{Type: v1.JobFailed, Status: corev1.ConditionTrue}}, CompletionTime: &metav1.Time{Time: time.Now().Add(-ago)}}
	}
	left := func(policy *v1.RunPolicy, status v1.JobStatus) string {
		d, err := v1.DurationUntilExpireTime(policy, status)
		if d > 0 {
			d = d.Round(time.Hour)
		}
		return fmt.Sprint(d, err != nil)
	}
	day, timeless := &v1.RunPolicy{TTLSecondsAfterFinished: v1.Int32(24 * 3600)}, ended(0)
	timeless.CompletionTime = nil
	equal(t, "[23h0m0s false 0s false -1ns false -1ns false -1ns true]",
		left(day, ended(time.Hour)), left(day, ended(48*time.Hour)), left(day, v1.JobStatus{}), left(&v1.RunPolicy{}, ended(0)), left(day, timeless))
}
