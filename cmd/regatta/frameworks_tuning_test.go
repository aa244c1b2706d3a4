//go:build integration && frameworks

package main

// These tests tune ordinary scripts of the real frameworks, with flags alone.

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// regressionModule is imported by the scripts below. Its validation set is the same in every process.
const regressionModule = `import torch

def make_data(seed):
    x = torch.randn(256, 8, generator=torch.Generator().manual_seed(seed))
    return x, x[:, :1].sin() + x[:, 1:2] * x[:, 2:3]

def make_network(width):
    return torch.nn.Sequential(torch.nn.Linear(8, width), torch.nn.Tanh(), torch.nn.Linear(width, 1))

def evaluate(network):
    x, y = make_data(1)
    return torch.nn.functional.mse_loss(network(x), y).item()
`

const lightningScript = `import argparse
import lightning, torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset
from regression import make_data, make_network

class Model(lightning.LightningModule):
    def __init__(self, lr, width):
        super().__init__()
        self.save_hyperparameters()
        self.network = make_network(width)

    def training_step(self, batch, _):
        return torch.nn.functional.mse_loss(self.network(batch[0]), batch[1])

    def validation_step(self, batch, _):
        self.log("val_loss", torch.nn.functional.mse_loss(self.network(batch[0]), batch[1]), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--width", type=int)
    parser.add_argument("--root")
    args = parser.parse_args()
    trainer = lightning.Trainer(default_root_dir=args.root, max_epochs=8, callbacks=[ModelCheckpoint(monitor="val_loss")])
    loaders = [DataLoader(TensorDataset(*make_data(seed)), batch_size=64) for seed in (0, 1)]
    trainer.fit(Model(args.lr, args.width), *loaders)
`

const lightningEvaluation = `import pathlib, sys
from regression import evaluate
from train import Model
[checkpoint] = pathlib.Path(sys.argv[1]).rglob("*.ckpt")
print(evaluate(Model.load_from_checkpoint(checkpoint).network))
`

const hydraScript = `import logging, math
import hydra, torch
from regression import evaluate, make_data, make_network

@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config):
    network, best = make_network(config.model.width), math.inf
    optimizer = torch.optim.Adam(network.parameters(), lr=config.optimizer.lr)
    x, y = make_data(0)
    for epoch in range(20):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(network(x), y).backward()
        optimizer.step()
        loss = evaluate(network)
        logging.info("epoch %d val_loss %.6f", epoch, loss)
        if loss < best:
            best = loss
            torch.save(network, hydra.core.hydra_config.HydraConfig.get().runtime.output_dir + "/model.pt")

main()
`

const hydraEvaluation = `import sys, torch
from regression import evaluate
print(evaluate(torch.load(sys.argv[1] + "/model.pt", weights_only=False)))
`

// tuneToCompletion runs a command line that has tune's flags, -- and a command, all separated by spaces.
func (u *user) tuneToCompletion(flags []string, commandLine string) (*v1beta1.Experiment, []v1beta1.Trial) {
	u.Helper()
	global := []string{"tune", "-n", u.namespace, "--state", u.state, "-o", "json"}
	return u.startExactly("", slices.Concat(global, flags, strings.Fields(commandLine))...).result(0)
}

func TestFrameworksKeepACheckpointForEachTrial(t *testing.T) {
	for name, c := range map[string]struct {
		script, evaluation, commandLine, checkpointPattern string
	}{
		"lightning": {
			lightningScript, lightningEvaluation,
			"--metrics-from {output_dir}/lightning_logs -- python3 train.py --lr {lr} --width {width} --root {output_dir}",
			"lightning_logs/version_0/checkpoints/*.ckpt",
		},
		"hydra": {
			// Hydra's grammar needs the quotes, because the path of the tests' state directory has an apostrophe.
			hydraScript, hydraEvaluation, `-- python3 train.py optimizer.lr={lr} model.width={width} hydra.run.dir="{output_dir}"`, "model.pt",
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write("regression.py", regressionModule)
			u.write("train.py", c.script)
			u.write("config.yaml", "optimizer: {lr: 0.01}\nmodel: {width: 16}\n")
			e, trials := u.tuneToCompletion(
				strings.Fields("-p lr=log:1e-3..0.3 -p width=8..64 --minimize val_loss --trials 4 -j 2"), c.commandLine)
			u.equal("the number of trials", len(trials), 4)

			bestDirectory := strings.TrimSpace(u.start("", "best", "-o", "dir").exits(0).stdout.String())
			u.equal("the best directory", filepath.Base(bestDirectory), e.Status.CurrentOptimalTrial.BestTrialName)
			for _, trial := range trials {
				checkpoints, err := filepath.Glob(filepath.Join(filepath.Dir(bestDirectory), trial.Name, c.checkpointPattern))
				u.must(err)
				u.equal("the number of checkpoints of "+trial.Name, len(checkpoints), 1)
			}

			evaluation := exec.CommandContext(t.Context(), "python3", "-c", c.evaluation, bestDirectory)
			evaluation.Dir, evaluation.Stderr = u.dir, os.Stderr
			printed, err := evaluation.Output()
			u.must(err)
			actual, err := strconv.ParseFloat(strings.TrimSpace(string(printed)), 64)
			u.must(err)
			expected := e.Spec.Objective.Scores(&e.Status.CurrentOptimalTrial.Observation)[0]
			if math.Abs(actual-expected) > 1e-5 {
				t.Errorf("the best checkpoint has the loss %v; expected the best trial's %v", actual, expected)
			}
		})
	}
}

// xgboostScript rejects --rate-drop for the booster that has no such setting, as a careful script would.
const xgboostScript = `import argparse, sys
import numpy, xgboost

parser = argparse.ArgumentParser()
parser.add_argument("--booster")
parser.add_argument("--rate-drop", type=float)
parser.add_argument("--lossguide", action="store_true")
args = parser.parse_args()
assert (args.rate_drop is not None) == (args.booster == "dart")
with open("arguments", "a") as file:
    file.write(" ".join(sys.argv[1:]) + "\n")

x = numpy.random.default_rng(0).normal(size=(400, 5))
y = x[:, 0] * x[:, 1]
settings = {"booster": args.booster, "grow_policy": "lossguide" if args.lossguide else "depthwise", "nthread": 1}
if args.booster == "dart":
    settings["rate_drop"] = args.rate_drop
xgboost.train(settings, xgboost.DMatrix(x[:300], y[:300]), 10, evals=[(xgboost.DMatrix(x[300:], y[300:]), "valid")])
`

func TestFrameworksTuneASwitchAndAConditionalParameter(t *testing.T) {
	u := newUser(t)
	u.write("train.py", xgboostScript)
	e, _ := u.tuneToCompletion(
		[]string{"-p", "booster=gbtree,dart", "-p", "drop=0.1,0.3 if booster=dart", "-p", "lossguide=true,false"},
		"--minimize valid-rmse --algorithm grid -- python3 train.py --booster {booster} --rate-drop {drop} {lossguide:--lossguide}")
	u.equal("the number of trials that succeeded", e.Status.TrialsSucceeded, 6)
	u.equal("the arguments", slices.Sorted(slices.Values(u.lines("arguments"))), []string{
		"--booster dart --rate-drop 0.1", "--booster dart --rate-drop 0.1 --lossguide",
		"--booster dart --rate-drop 0.3", "--booster dart --rate-drop 0.3 --lossguide",
		"--booster gbtree", "--booster gbtree --lossguide",
	})
}
