//go:build integration

package main

import (
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// tuneFiles runs regatta tune with args, which may end in a command, and returns the finished search.
func (u *user) tuneFiles(args ...string) (*v1beta1.Experiment, []v1beta1.Trial) {
	u.Helper()
	return u.startExactly("", append([]string{"tune", "-n", u.namespace, "--state", u.state, "-o", "json"}, args...)...).result(0)
}

func getLatestFileMetric(trial v1beta1.Trial) string {
	return metric(trial)[strings.LastIndex(metric(trial), " ")+1:]
}

func TestTuneWritesAConfigFileForEachTrial(t *testing.T) {
	u := newUser(t)
	u.write("base.yaml", "model:\n  loss: 9\nhome: $(HOME)\n")
	args := []string{
		"--config", "base.yaml", "-p", "model.loss=1,2", "--minimize", "loss", "-j", "2", "--",
		"sh", "-c", `grep -q 'home: ..HOME.$' "$0" && sed -n 's/ *loss: /loss=/p' "$0"`, "base.yaml",
	}
	first, trials := u.tuneFiles(args...)
	u.equal("the number of trials", len(trials), 2)
	for _, trial := range trials {
		u.equal("the metric", getLatestFileMetric(trial), valueOf(trial))
	}

	u.write("base.yaml", "model:\n  loss: 9\n  depth: 2\nhome: $(HOME)\n")
	if second, _ := u.tuneFiles(args...); second.Name == first.Name {
		t.Errorf("%s was continued after an edit to its file", first.Name)
	}
}

func TestTuneRunsASweepFile(t *testing.T) {
	u := newUser(t)
	u.env = []string{"SWEEP_OFFSET=7", "WANDB_MODE="}
	u.write("train.sh", `test "$WANDB_MODE" = offline && grep -q "value: ${2#--x=}" "$WANDB_SWEEP_PARAM_PATH" && echo "loss=$1${2#--x=}"`)
	u.write("sweep.yaml", `{name: First Sweep, project: p, program: train.sh, method: grid, metric: {name: loss},
parameters: {x: {values: [1, 2, 3]}}, command: [sh, "${program}", "${envvar:SWEEP_OFFSET}", "${args}"]}`)
	e, trials := u.tuneFiles("sweep.yaml", "--trials", "2", "-j", "2")
	u.equal("the name", e.Name, "first-sweep")
	u.equal("the number of trials", len(trials), 2)
	for _, trial := range trials {
		u.equal("the metric", getLatestFileMetric(trial), "7"+valueOf(trial))
	}
	u.contains(&u.start("", "run", "sweep.yaml").exits(2).stderr, "use regatta tune sweep.yaml")
}
