"""The verbose output of scikit-learn's estimators. The first argument selects the estimator."""

import sys

import sklearn
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, classification_report
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier

from expectations import Expectations
from synthetic import make_classification

expected = Expectations("scikit-learn", sklearn.__version__)
features, labels = make_classification(310, 0)


def run_mlp() -> None:
    model = MLPClassifier((16,), learning_rate_init=0.02, max_iter=8, early_stopping=True, verbose=True, random_state=0)
    model.fit(features, labels)
    expected.add_series("loss", model.loss_curve_, 1e-7, "A ConvergenceWarning follows the last iteration.")
    expected.add_series("Validation score", model.validation_scores_, 1e-6, "The full label.")
    expected.add_series("score", model.validation_scores_, 1e-6, "Validation score is the only label.")


def run_gradient_boosting() -> None:
    model = GradientBoostingClassifier(n_estimators=8, subsample=0.8, verbose=2, random_state=0).fit(features, labels)
    expected.add_series("Train Loss", model.train_score_, 1e-4, "A column whose header has two words.")
    expected.add_series("OOB Improve", model.oob_improvement_, 1e-4, "A column whose header has two words.")


def run_hist_gradient_boosting() -> None:
    model = HistGradientBoostingClassifier(max_iter=6, early_stopping=True, verbose=2, random_state=0).fit(features, labels)
    # The scores are negated losses, and index 0 is the score before the first iteration.
    expected.add_series("loss", -model.validation_score_[1:], 1e-5, "val loss wins over train loss.")
    expected.add_series("train loss", -model.train_score_[1:], 1e-5, "The full label.")


def run_classification_report() -> None:
    test_features, test_labels = make_classification(117, 1)
    predictions = LogisticRegression().fit(features, labels).predict(test_features)
    print(classification_report(test_labels, predictions, digits=4))
    expected.add_series("accuracy", [accuracy_score(test_labels, predictions)], 1e-4, "The row has the accuracy and then the support.")


def run_grid_search() -> None:
    search = GridSearchCV(LogisticRegression(), {"C": [0.001, 1.0]}, cv=3, verbose=3).fit(features, labels)
    scores = [search.cv_results_[f"split{fold}_test_score"][candidate] for candidate in range(2) for fold in range(3)]
    expected.add_series("score", scores, 1e-3, "One value for each candidate and fold.")


{
    "mlp": run_mlp,
    "gradient_boosting": run_gradient_boosting,
    "hist_gradient_boosting": run_hist_gradient_boosting,
    "classification_report": run_classification_report,
    "grid_search": run_grid_search,
}[sys.argv[1]]()
