//go:build integration && frameworks

package main

// These tests train with the real frameworks, which must be in PATH. In each example the ranks have
// different data, so the slope that they print comes out right only if all of them took part.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
)

func (u *user) example(name string) string {
	u.Helper()
	text, err := os.ReadFile(filepath.Join("../../examples", name+".yaml"))
	u.must(err)
	return string(text)
}

func TestFrameworksTrain(t *testing.T) {
	for name, want := range map[string][]string{
		"tensorflow":    {"worker-0] slope=1.500", "worker-1] slope=1.500"},
		"tensorflow-ps": {"chief-0] slope=2.000 on /job:ps/"},
		"pytorch":       {"master-0] slope=2.000", "worker-0] slope=2.000", "worker-1] slope=2.000"},
		"jax":           {"worker-0] slope=1.500", "worker-1] slope=1.500"},
		"xgboost":       {"master-0] slope=2.000", "worker-0] slope=2.000", "worker-1] slope=2.000"},
		"mpi":           {"slope=2.500 in mpi-worker-0", "slope=2.500 in mpi-worker-1"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.contains(&u.start(u.example(name), "run", "-").exits(0).stderr, want...)
		})
	}
}

func TestFrameworksTrainTwoJobsAtOnce(t *testing.T) {
	u := newUser(t)
	// Each master waits for the other, once its port is in use.
	meeting := strings.Replace(u.example("pytorch"), "    x = ", `    import os, pathlib, time
    pathlib.Path(os.environ["HOSTNAME"]).touch()
    while len(list(pathlib.Path().glob("*-master-0"))) < 2:
        time.sleep(0.05)
    x = `, 1)
	job, _, _ := strings.Cut(meeting, "---")
	second := strings.NewReplacer("\n  name: pytorch\n", "\n  name: second\n", "replicas: 2", "replicas: 1").Replace(job)
	u.contains(&u.start(meeting+"---\n"+second, "run", "-").exits(0).stderr, "[pytorch-worker-1] slope=2.000", "[second-worker-0] slope=1.500")
}

func TestFrameworksSurviveAKilledElasticWorker(t *testing.T) {
	u := newUser(t)
	mark := "TEST_MARK=" + u.namespace
	u.env = []string{mark}
	// The first attempt holds at step 20, so that the kill is sure to come midway.
	run := u.start(strings.Replace(u.example("pytorch-elastic"), "time.sleep(0.1)",
		"import os; time.sleep(1000 * (first == 0 and step == 20 and os.environ['HOSTNAME'].endswith('1')))", 1), "run", "-", "-o", "json")
	u.await("it is midway", func() bool { return strings.Contains(run.stderr.String(), "saved step 20") })
	all, err := process.Processes()
	u.must(err)
	for _, p := range all {
		if env, _ := p.Environ(); slices.Contains(env, mark) && slices.Contains(env, "HOSTNAME=pytorch-elastic-worker-1") {
			_ = p.Kill() // it may have gone with its parent
		}
	}
	_, status := run.trained(0)
	for worker := range 2 {
		u.contains(&run.stderr, fmt.Sprintf("worker-%d] starting at step 20", worker), fmt.Sprintf("worker-%d] slope=1.500", worker))
	}
	u.equal("that a retry was counted", status.Retries > 0, true)
}

func TestFrameworksWriteEventsThatAreRead(t *testing.T) {
	u := newUser(t)
	u.write("train.py", `import sys, tensorflow as tf
for part in "train", "validation":
    with tf.summary.create_file_writer(f"{sys.argv[1]}/{part}").as_default():
        for step in 1, 2, 4:
            tf.summary.write("loss", tf.constant(len(part) / step), step)`)
	_, trials := u.run(experiment{
		script: "python3 train.py /var/log/katib/tfevent @", objective: "objectiveMetricName: validation/loss",
		spec: "metricsCollectorSpec: {collector: {kind: TensorFlowEvent}}",
	}.String(), 0)
	u.equal("the metric", metric(trials[0]), "2.5 10 2.5")
}
