"""SciPy's optimizers on a regression problem. The first argument selects the function."""

import sys

import numpy as np
import scipy
from numpy.typing import NDArray

from expectations import Expectations
from synthetic import FEATURE_COUNT, make_regression

features, targets = make_regression(100, 0)
initial_weights = np.full(FEATURE_COUNT, 0.1)
expected = Expectations("SciPy", scipy.__version__)


def compute_residuals(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return 3 * np.tanh(features @ weights) - targets


if sys.argv[1] == "minimize":
    result = scipy.optimize.minimize(lambda weights: np.mean(compute_residuals(weights) ** 2), initial_weights, options={"disp": True})
    print(result)
    expected.add_series("fun", [result.fun], 1e-9, "A field of the printed OptimizeResult.")
    expected.add_series("Current function value", [result.fun], 1e-6, "The closing summary.")
else:
    costs = [0.5 * np.sum(compute_residuals(initial_weights) ** 2)]

    def record_cost(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        costs.append(intermediate_result.cost)

    result = scipy.optimize.least_squares(compute_residuals, initial_weights, ftol=1e-3, verbose=2, callback=record_cost)
    expected.add_series("Cost", costs, 0.01, "A column beside Cost reduction; the first row has empty cells.")
    expected.add_series("final cost", [result.cost], 1e-3, "The closing summary.")
