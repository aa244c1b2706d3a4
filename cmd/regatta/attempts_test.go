//go:build integration

package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// resumingScript takes the file for its metrics. Its first attempt saves epoch 4, reports up to epoch 6, and runs $ON_EPOCH_6.
const resumingScript = `#!/bin/sh
first=1; test -e "$REGATTA_OUTPUT_DIR/checkpoint" && first=5
for epoch in $(seq $first 10); do
  echo "epoch $epoch val_loss=$first$epoch" >> "$1"
  if test $first$epoch = 16; then : > "$REGATTA_OUTPUT_DIR/checkpoint"; : > reached; eval "$ON_EPOCH_6"; fi
done`

const resumedCurve = "[11 12 13 14 55 56 57 58 59 510]"

func TestACurveContinuesAfterTheLocalClusterIsKilled(t *testing.T) {
	u := newUser(t).alone()
	u.write("train", resumingScript)
	u.env = append(u.env, "ON_EPOCH_6=exec sleep 1000")
	startTune := func(objective string) *command {
		return u.startExactly("", "tune", "-n", u.namespace, "--state", u.state, "--name", "e", "-p", "x=1,2", "--trials", "1",
			"--minimize", objective, "-o", "json", "--", "./train", "/dev/stdout", "{x}")
	}
	run := startTune("loss")
	u.await("the first attempt has printed epoch 6", func() bool {
		paths, _ := filepath.Glob(filepath.Join(u.state, "logs", "*", "*", "e", "*", "*.log"))
		content, _ := os.ReadFile(strings.Join(paths, ""))
		return strings.Contains(string(content), "val_loss=16") && u.hasReachedCheckpoint()
	})
	u.must(syscall.Kill(int(clusterOf(run)), syscall.SIGKILL))
	run.exits(1)
	for _, objective := range []string{"loss", "val_loss"} { // The second has the logs read again.
		_, trials := startTune(objective).result(0)
		u.equal("the result under "+objective, []any{metric(trials[0]), trials[0].Status.Resumed}, []any{"11 510 510", true})
		output := u.start("", "logs", trials[0].Name).exits(0).stdout.String()
		u.equal("the number of lines in the log", strings.Count(output, "val_loss"), 12)
	}
}

func (u *user) hasReachedCheckpoint() bool {
	_, err := os.Stat(filepath.Join(u.dir, "reached"))
	return err == nil
}

func TestACurveContinuesAfterARetry(t *testing.T) {
	const fileCollector = "metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: {%s}}}"
	for name, e := range map[string]experiment{
		"backoffLimit":  {script: "./train /dev/stdout @"},
		"restartPolicy": {script: "./train /dev/stdout @", pod: "restartPolicy: OnFailure"},
		"file":          {script: "./train /logs/run/m.log @", spec: strings.Replace(fileCollector, "%s", "path: /logs/run/m.log", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write("train", resumingScript)
			e.job, e.objective, e.container = "backoffLimit: 3", "objectiveMetricName: val_loss", "env: [{name: ON_EPOCH_6, value: exit 1}]"
			_, trials := u.run(e.String(), 0)
			u.equal("the curve", u.curve(trials[0]), resumedCurve)
			if name == "file" {
				output := trials[0].Spec.Output
				_, err := os.Stat(filepath.Join(u.state, "volumes", u.namespace, output.ClaimName, output.SubPath, "logs", "run", "m.log"))
				u.must(err)
			}
		})
	}
}

func TestMetricsAreReadFromEachTrialsOutputDirectory(t *testing.T) {
	u := newUser(t)
	// Each trial waits for the other, so they must run at the same time.
	const script = `mkdir "$0/logs"; printf 'epoch,loss\n0,%s\n' $1 > "$0/logs/metrics.csv"; : > $1
until test -e 1 && test -e 2; do sleep 0.05; done`
	_, trials := u.startExactly("", "tune", "-n", u.namespace, "--state", u.state, "-p", "x=1,2", "-j", "2", "--minimize", "loss",
		"--metrics-from", "{output_dir}", "-o", "json", "--", "sh", "-c", script, "{output_dir}", "{x}").result(0)
	u.equal("the results", []string{metric(u.byValue(trials, "1")), metric(u.byValue(trials, "2"))}, []string{"1 1 1", "2 2 2"})
}

func TestATrialTimesOutWithOrWithoutItsObjective(t *testing.T) {
	u := newUser(t)
	run := u.start(experiment{
		values: "reports, hangs", spec: "maxTrialDurationSeconds: 2, parallelTrialCount: 2",
		script: "test @ = reports && echo loss=1; exec sleep 1000",
	}.String(), "run", "-", "-o", "json")
	_, trials := run.result(0)
	reports, hangs := u.byValue(trials, "reports"), u.byValue(trials, "hangs")
	u.equal("the states", []any{reports.State(), hangs.State()}, []any{v1beta1.ConditionEarlyStopped, v1beta1.ConditionFailed})
	u.contains(&run.stderr, "loss=1 (timed out)", "failed (timed out)")
	why := u.start("", "why", hangs.Name)
	_ = why.Wait() // Its exit status is that of the finding.
	u.contains(&why.stdout, `it reached its timeout of 2s before it reported "loss"`, "--trial-timeout")
}
