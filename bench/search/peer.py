"""Serve one Optuna study: a line of JSON for each point asked, and a line with its result in return.

python peer.py SAMPLER SEED SPACE
"""

import json
import sys
import warnings
from typing import Any

import optuna
from optuna.samplers import GPSampler, RandomSampler, TPESampler


def suggest(trial: optuna.Trial, p: dict[str, Any]) -> object:
    log = p["Distribution"] == "logUniform"
    if p["Type"] == "categorical":
        return trial.suggest_categorical(p["Name"], p["List"])
    if p["Type"] == "discrete":  # by index, so that the sampler can use the order
        return p["List"][trial.suggest_int(p["Name"], 0, len(p["List"]) - 1)]
    if p["Type"] == "int":
        return trial.suggest_int(p["Name"], p["Min"], p["Max"], log=log)
    return trial.suggest_float(p["Name"], p["Min"], p["Max"], log=log)


def main(name: str, seed: int, space: list[dict[str, Any]]) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    samplers = {
        "random": lambda: RandomSampler(seed=seed),
        "tpe": lambda: TPESampler(seed=seed),
        "tpe_multivariate": lambda: TPESampler(seed=seed, multivariate=True),
        "gp": lambda: GPSampler(seed=seed),
    }
    study = optuna.create_study(sampler=samplers[name]())
    while True:
        trial = study.ask()
        print(json.dumps([{"Name": p["Name"], "Text": str(suggest(trial, p))} for p in space]), flush=True)
        if not (line := sys.stdin.readline()):
            return
        study.tell(trial, float(line))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3]))
