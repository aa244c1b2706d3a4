//go:build integration && frameworks

package main

// These tests have the real readers of Python take the files that a trial gets.

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// configReaderScript compares the copy with the original, in which it has set the expected values.
const configReaderScript = `import json, sys, tomllib, yaml
from omegaconf import OmegaConf

original, copy, lr, word = sys.argv[1:]
readers = {
    "yaml": [lambda path: yaml.full_load(open(path)), lambda path: OmegaConf.to_container(OmegaConf.load(path))],
    "json": [lambda path: json.load(open(path))],
    "toml": [lambda path: tomllib.load(open(path, "rb"))],
}
for read in readers[original.split(".")[-1]]:
    expected = read(original)
    expected["run"] = {**expected["run"], "lr": float(lr), "word": word, "sizes": [64, 64]}
    assert read(copy) == expected, (read(copy), expected)
print("loss=" + lr)
`

func TestFrameworksReadEachConfigFormat(t *testing.T) {
	for name, content := range map[string]string{
		"c.yaml": "shared: &shared {lr: 0.1, word: a, sizes: [1], mode: 0755, flag: no, size: 1e3, path: '${run.word}'}\n" +
			"run: *shared\nother:\n  <<: *shared\nbig: 123456789012345678901234567890\n",
		"c.json": `{"run": {"lr": 0.1, "word": "a", "sizes": [1]}, "limit": Infinity, "big": 123456789012345678901234567890}`,
		"c.toml": "day = 2024-01-01\n[run]\nlr = 0.1 # rate\nword = 'a'\nsizes = [\n  1,\n]\n",
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write(name, content)
			u.write("read.py", configReaderScript)
			_, trials := u.tuneFiles("--config", name, "-p", "run.lr=1e-05..1e-05", "-p", "run.word=no,010,1_000",
				"-p", `run.sizes="[64,64]","[64, 64]"`, "--minimize", "loss", "--", "python3", "read.py", name, "{config}", "{run.lr}", "{run.word}")
			u.equal("the number of trials", len(trials), 6)
			for _, trial := range trials {
				u.equal("the metric of "+trial.Name, getLatestFileMetric(trial), "1e-05")
			}
		})
	}
}

func TestFrameworksComposeAHydraConfig(t *testing.T) {
	u := newUser(t)
	u.must(os.MkdirAll(filepath.Join(u.dir, "conf", "model"), 0o700))
	u.write("conf/config.yaml", "defaults: [{model: small}, _self_]\nlr: 0.1\n")
	u.write("conf/model/small.yaml", "width: 10\n")
	u.write("train.py", `import hydra
@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(config):
    print("loss", config.lr * config.model.width)
main()
`)
	_, trials := u.tuneFiles(strings.Fields("--config conf/config.yaml -p lr=2,3 --minimize loss -- python3 train.py --config-name config")...)
	u.equal("the number of trials", len(trials), 2)
	for _, trial := range trials {
		u.equal("the metric", getLatestFileMetric(trial), valueOf(trial)+"0")
	}
}

// wandbScript prints no metric, and takes its values only from wandb.config.
const wandbScript = `import torch, wandb
run = wandb.init(config={"unused": 1})
assert run.config.model == {"tag": "16", "norm": None}, run.config
for step in (4, 2, 8):
    wandb.log({"val": {"loss": torch.tensor(run.config.lr * step, dtype=torch.float64)}})
run.summary["seed"] = 5
`

func TestFrameworksRunAnUnchangedWandBScript(t *testing.T) {
	for _, mode := range []string{"offline", "disabled"} {
		t.Run(mode, func(t *testing.T) {
			u := newUser(t)
			u.env = []string{"WANDB_MODE=" + mode, "WANDB_ERROR_REPORTING=false"}
			u.write("train.py", wandbScript)
			u.write("sweep.yaml", `{program: train.py, method: grid, metric: {name: val.loss}, parameters: {lr: {values: [1e-9, 1e-8]},
model: {parameters: {tag: {value: "16"}, norm: {value: null}}}}}`)
			e, _ := u.tuneFiles("sweep.yaml", "--metric", "seed")
			observation := &e.Status.CurrentOptimalTrial.Observation
			u.equal("the best value", e.Spec.Objective.Scores(observation), []float64{8e-9})
			u.equal("the value from the summary", observation.Metrics[1].Latest, "5")
		})
	}
}
