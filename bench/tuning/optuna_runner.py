"""Runs the benchmark's load under Optuna: TPE over five doubles, stored in SQLite.

Arguments: the number of trials, how many run at once, and the start of each trial's script.
"""

import subprocess
import sys

import optuna


def objective(trial: optuna.Trial) -> float:
    values = " ".join(str(trial.suggest_float(f"x{i}", 0, 1)) for i in range(5))
    output = subprocess.run(["sh", "-c", sys.argv[3] + values], capture_output=True, text=True, check=True).stdout
    return float(output.split()[0].removeprefix("loss="))


study = optuna.create_study(storage="sqlite:///study.db", sampler=optuna.samplers.TPESampler())
study.optimize(objective, n_trials=int(sys.argv[1]), n_jobs=int(sys.argv[2]))
complete = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
print(len(complete), "trials complete")
