//go:build cluster

package cluster

import (
	"os"
	"path/filepath"
)

// The kubelet projects each trial's file, its include and a sweep's launcher, and expands nothing in them.
func checkConfigFiles(u *user) {
	directory := u.TempDir()
	for name, content := range map[string]string{
		"base.yaml":  "home: $(HOME) é\n",
		"run/a.yaml": "_base_: ../base.yaml\nloss: 9\n",
		"sweep.yaml": `{method: grid, metric: {name: loss}, parameters: {x: {values: [1, 2]}}, command: [sh, -c,
'test $WANDB_MODE = offline && sed -n "s/^x: {value: \(.*\)}/loss=\1/p" $WANDB_SWEEP_PARAM_PATH']}`,
	} {
		filePath := filepath.Join(directory, name)
		u.equal("the error of creating a directory", os.MkdirAll(filepath.Dir(filePath), 0o700), nil)
		u.equal("the error of writing a file", os.WriteFile(filePath, []byte(content), 0o600), nil)
	}
	runTune := func(args ...string) string {
		return u.do("", "regatta", append([]string{"tune", "-n", u.namespace, "--image", "busybox:local", "-j", "2"}, args...)...)
	}
	u.contains(runTune("--config", filepath.Join(directory, "run/a.yaml"), "-p", "loss=1,2", "--minimize", "loss", "--",
		"sh", "-c", `grep -q 'home: ..HOME. é' "${0%/*}/../base.yaml" && sed -n 's/^loss: /loss=/p' "$0"`, "{config}"),
		"Trials: 2 succeeded", "Metrics:\n  loss=1\n")
	u.contains(runTune(filepath.Join(directory, "sweep.yaml")), "Trials: 2 succeeded", "Metrics:\n  loss=1\n")
}
