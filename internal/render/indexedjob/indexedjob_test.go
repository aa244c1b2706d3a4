package indexedjob

import (
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/kube/kueue"
)

var clusterConfig = Config{Users: []string{"ada=7:8"}, Priorities: []string{"5=high"}, GPUResource: "amd.com/gpu"}

func newRun() *regatta.JobRun {
	return &regatta.JobRun{Name: "run", Spec: regatta.JobRunSpec{Image: "i"}}
}

func TestPreviewAppliesTheAdministratorsSettings(t *testing.T) {
	objects, problems := clusterConfig.Preview(newRun(), batch.Template{
		CommandLine: new("x"), RunasUser: new("ada"), Queue: new("q"), Priority: new(int64(5)),
		Gpu: new(int64(1)), Mem: new("2GB"), Task: new(int64(2)), Thread: new(int64(3)),
	})
	if len(objects) != 1 {
		t.Fatalf("Preview returned %d objects: %s", len(objects), problems)
	}
	job, _ := objects[0].(*batchv1.Job)
	main := job.Spec.Template.Spec.Containers[0]
	actual := fmt.Sprintln(job.Labels[kueue.LabelPriority], *job.Spec.Suspend,
		*main.SecurityContext.RunAsUser, *main.SecurityContext.RunAsGroup,
		main.Resources.Requests.Cpu(), main.Resources.Limits.Memory(), main.Resources.Limits.Name("amd.com/gpu", ""))
	if expected := "high true 7 8 6 2Gi 1\n"; actual != expected {
		t.Errorf("actual %s; expected %s", actual, expected)
	}
}

func TestPreviewRejectsWhatTheSettingsCannotSatisfy(t *testing.T) {
	run := &regatta.JobRun{Spec: regatta.JobRunSpec{Env: []corev1.EnvVar{{Name: envNodeCount}}}}
	template := batch.Template{CommandLine: new("x"), RunasUser: new("bob"), Queue: new("Work_Q"), Priority: new(int64(4))}
	for _, c := range []struct {
		config   Config
		expected []string
	}{
		{clusterConfig, []string{"runasUser", "env", "image", "queue", "priority"}},
		{Config{Offline: true}, []string{"env", "image", "queue"}},
		{Config{Loopback: true, LocalUser: "bob"}, []string{"env"}},
	} {
		_, problems := c.config.Preview(run, template)
		var actual []string
		for _, p := range problems {
			actual = append(actual, p.Field)
		}
		if !slices.Equal(actual, c.expected) {
			t.Errorf("%+v rejects %v; expected %v", c.config, actual, c.expected)
		}
	}
}

func TestValidateRejectsMalformedEntries(t *testing.T) {
	if err := clusterConfig.Validate(); err != nil {
		t.Error(err)
	}
	for _, config := range []Config{
		{Users: []string{"ada"}}, {Users: []string{"ada=7:"}}, {Users: []string{"ada=-1"}},
		{Priorities: []string{"10=high"}}, {Priorities: []string{"a=high"}}, {Priorities: []string{"5=High"}},
	} {
		if config.Validate() == nil {
			t.Errorf("%+v is accepted", config)
		}
	}
}

func TestGetPodIndexReadsWhatBuildJobStores(t *testing.T) {
	for _, c := range []struct {
		template   batch.Template
		batchIndex int
		expected   string
	}{
		{batch.Template{ArrayRequest: new("10-30:10")}, 0, "element 20"},
		{batch.Template{ArrayRequest: new("10-30:10"), Node: new(int64(2))}, 2, "element 30, node 1"},
		{batch.Template{Node: new(int64(2))}, 0, "node 1"},
	} {
		c.template.CommandLine = new("x")
		status, _ := clusterConfig.NewRoundStatus(newRun(), c.template)
		job := clusterConfig.ParseRound(newRun(), status, 4).BuildJob(c.batchIndex, 5, 1)
		pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
		pod.Annotations[batchv1.JobCompletionIndexAnnotation], pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = "1", "6"
		if actual := GetPodIndex(pod); actual.String() != c.expected || actual.Attempt != [3]int{4, 5, 6} {
			t.Errorf("the index is %s, attempt %v; expected %s", actual, actual.Attempt, c.expected)
		}
		// Jobs of earlier releases have this annotation, so its format is fixed.
		if actual, expected := job.Annotations["regatta.run/place"], fmt.Sprintf("4 %d 5", c.batchIndex); actual != expected {
			t.Errorf("the position is %q; expected %q", actual, expected)
		}
	}
}
