"""XGBoost through train, the scikit-learn interface or cv, as the first argument selects."""

import sys

import xgboost

from expectations import Expectations
from synthetic import make_classification, make_regression

expected = Expectations("XGBoost", xgboost.__version__)
parameters = {"objective": "binary:logistic", "eval_metric": ["auc", "logloss"], "max_depth": 3, "nthread": 1}
train_matrix = xgboost.DMatrix(*make_classification(300, 0))


def run_booster() -> None:
    history: dict[str, dict[str, list[float]]] = {}
    evaluation_sets = [(train_matrix, "train"), (xgboost.DMatrix(*make_classification(100, 1)), "eval")]
    # The unused parameter n_estimators causes a warning.
    xgboost.train({**parameters, "n_estimators": 8}, train_matrix, 8, evals=evaluation_sets, evals_result=history)
    expected.add_series("logloss", history["eval"]["logloss"], 1e-5, "eval-logloss wins over train-logloss.")
    expected.add_series("eval-auc", history["eval"]["auc"], 1e-5, "The full label.")
    expected.add_series("train-logloss", history["train"]["logloss"], 1e-5, "The full label.")


def run_regressor() -> None:
    train_set = make_regression(300, 0)
    regressor = xgboost.XGBRegressor(n_estimators=8, max_depth=3, n_jobs=1)
    regressor.fit(*train_set, eval_set=[train_set, make_regression(100, 1)])
    expected.add_ambiguous("rmse", "validation_0-rmse and validation_1-rmse are both validation labels.")
    expected.add_series("validation_1-rmse", regressor.evals_result()["validation_1"]["rmse"], 1e-5, "The full label.")


def run_cv() -> None:
    history = xgboost.cv(parameters, train_matrix, 6, nfold=3, verbose_eval=True)
    expected.add_series("test-auc", history["test-auc-mean"], 1e-5, "Each value is printed as mean+deviation.")


{"booster": run_booster, "regressor": run_regressor, "cv": run_cv}[sys.argv[1]]()
