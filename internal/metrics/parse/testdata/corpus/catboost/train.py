"""CatBoost's default output, which names the data sets and not the metric."""

import catboost

from expectations import Expectations
from synthetic import make_classification

classifier = catboost.CatBoostClassifier(iterations=10, depth=3, learning_rate=0.9, thread_count=1, allow_writing_files=False)
classifier.fit(*make_classification(200, 0), eval_set=make_classification(100, 1))
history = classifier.get_evals_result()

expected = Expectations("CatBoost", catboost.__version__)
expected.add_series("test", history["validation"]["Logloss"], 1e-7, "The validation loss of each iteration.")
expected.add_series("learn", history["learn"]["Logloss"], 1e-7, "The training loss of each iteration.")
expected.add_series("bestTest", [classifier.get_best_score()["validation"]["Logloss"]], 1e-7, "The closing summary.")
