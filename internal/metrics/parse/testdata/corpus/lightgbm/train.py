"""LightGBM with or without early stopping, as the first argument selects."""

import sys

import lightgbm

from expectations import Expectations
from synthetic import make_classification, make_regression

expected = Expectations("LightGBM", lightgbm.__version__)
history: dict[str, dict[str, list[float]]] = {}
callbacks = [lightgbm.log_evaluation(1), lightgbm.record_evaluation(history)]
parameters = {"num_leaves": 6, "num_threads": 1, "learning_rate": 0.3, "force_col_wise": True}

if sys.argv[1] == "regression":
    train_set = lightgbm.Dataset(*make_regression(300, 0))
    validation_set = train_set.create_valid(*make_regression(100, 1))
    parameters |= {"objective": "regression", "metric": ["l2", "l1"], "feature_fraction": 0.9, "colsample_bytree": 1.0}
    lightgbm.train(parameters, train_set, 8, valid_sets=[train_set, validation_set], callbacks=callbacks)
    expected.add_series("l2", history["valid_1"]["l2"], 1e-5, "valid_1's l2 wins over training's l2.")
    expected.add_series("training's l1", history["training"]["l1"], 1e-5, "The full label.")
    expected.add_absent("feature_fraction", "Occurs only in a warning about a setting.")
else:
    train_set = lightgbm.Dataset(*make_classification(300, 0))
    validation_set = train_set.create_valid(*make_classification(100, 1))
    parameters |= {"objective": "binary", "metric": ["binary_logloss", "auc"], "learning_rate": 0.6}
    booster = lightgbm.train(parameters, train_set, 40, valid_sets=[validation_set], callbacks=[*callbacks, lightgbm.early_stopping(3)])
    for name, values in history["valid_0"].items():
        note = "Every iteration, then the best iteration, which early stopping reports again in the same format."
        expected.add_series(name, [*values, booster.best_score["valid_0"][name]], 1e-5, note)
