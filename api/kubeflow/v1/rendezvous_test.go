package v1_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
)

func newWorkerJob(workerCount int32, container corev1.Container) *v1.PyTorchJob {
	container.Name, container.Image = "pytorch", "i"
	workers := &v1.ReplicaSpec{Replicas: &workerCount}
	workers.Template.Spec.Containers = []corev1.Container{container}
	job := &v1.PyTorchJob{Name: "j"}
	job.Spec.PyTorchReplicaSpecs = map[v1.ReplicaType]*v1.ReplicaSpec{"Worker": workers}
	return job
}

func TestWorkersWithNoRendezvous(t *testing.T) {
	const rejected, warned, accepted = "rejected", "warned", "accepted"
	for _, test := range []struct{ command, variable, script, expected string }{
		{"torchrun train.py", "", "", rejected},
		{"/opt/conda/bin/torchrun --nnodes=2 --nproc_per_node 4 train.py --lr $LR", "", "os.environ['WORLD_SIZE']", rejected},
		{"python -m torch.distributed.run train.py", "", "", rejected},
		{"sh run.sh", "", "pip install .\ntorchrun train.py", rejected},
		{"python train.py", "", "import torch.distributed as dist\ndist.init_process_group('gloo')", rejected},
		{"python train.py", "", "def main():\n    x = 1\n\n    dist.init_process_group('gloo')", rejected},

		{"torchrun --rdzv-endpoint j-worker-0:29400 --rdzv-backend c10d train.py", "", "", accepted},
		{"torchrun --master_addr=j-worker-0 train.py", "", "", accepted},
		{"torchrun --standalone train.py", "", "", accepted},
		{"torchrun --nnodes=1 train.py", "", "", accepted},
		{"torchrun train.py", "PET_RDZV_ENDPOINT", "", accepted},
		{"sh -c torchrun --nproc_per_node 2 $OPTIONS train.py", "", "", accepted},
		{"sh -c . ./cluster.sh && torchrun train.py", "", "", accepted},
		{"python train.py", "MASTER_ADDR", "dist.init_process_group('gloo')", accepted},
		{"python train.py", "", "dist.init_process_group('gloo', init_method='file:///shared/x')", accepted},
		{"python train.py", "", "if int(os.getenv('WORLD_SIZE', 1)) > 1:\n    dist.init_process_group('gloo')", accepted},

		{"python train.py", "", "", warned},
		{"", "", "", warned},
		{"python train.py", "", "# Start it with torchrun or alone.\nif args.ddp:\n    dist.init_process_group('gloo')", warned},
		{"python train.py", "", "\"\"\"Run it with torchrun train.py, or alone.\"\"\"\nimport torch", warned},
	} {
		container := corev1.Container{Command: strings.Fields(test.command)}
		if test.variable != "" {
			container.Env = []corev1.EnvVar{{Name: test.variable, Value: "host"}}
		}
		actual := accepted
		if problems, warnings := newWorkerJob(2, container).CheckRendezvous(test.script); len(problems) > 0 {
			actual = rejected
		} else if len(warnings) > 0 {
			actual = warned
		}
		if actual != test.expected {
			t.Errorf("%q with the script %q is %s, expected %s", test.command, test.script, actual, test.expected)
		}
	}
}

func TestOnlyNewJobsOfSeveralStaticWorkersNeedARendezvous(t *testing.T) {
	for name, test := range map[string]struct {
		edit       func(*v1.PyTorchJob)
		isRejected bool
	}{
		"new":        {func(*v1.PyTorchJob) {}, true},
		"started":    {func(j *v1.PyTorchJob) { j.Status.StartTime = new(metav1.Unix(1, 0)) }, false},
		"elastic":    {func(j *v1.PyTorchJob) { j.Spec.ElasticPolicy = &v1.ElasticPolicy{} }, false},
		"one worker": {func(j *v1.PyTorchJob) { j.Spec.PyTorchReplicaSpecs["Worker"].Replicas = nil }, false},
		"master": {func(j *v1.PyTorchJob) {
			j.Spec.PyTorchReplicaSpecs["Master"] = &v1.ReplicaSpec{Template: j.Spec.PyTorchReplicaSpecs["Worker"].Template}
		}, false},
		"envFrom": {func(j *v1.PyTorchJob) {
			j.Spec.PyTorchReplicaSpecs["Worker"].Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{}}
		}, false},
	} {
		job := newWorkerJob(2, corev1.Container{Command: []string{"torchrun", "train.py"}})
		test.edit(job)
		if problems := v1.Validate(job); (len(problems) > 0) != test.isRejected {
			t.Errorf("%s: the problems are %v, expected a rejection: %t", name, problems, test.isRejected)
		}
	}
}
