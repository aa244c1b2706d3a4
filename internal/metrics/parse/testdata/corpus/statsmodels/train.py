"""The summaries of statsmodels. The first argument selects the model."""

import sys

import statsmodels
from statsmodels.api import OLS, Logit, add_constant

from expectations import Expectations
from synthetic import make_classification, make_regression

expected = Expectations("statsmodels", statsmodels.__version__)
if sys.argv[1] == "logit":
    features, labels = make_classification(200, 0)
    result = Logit(labels, add_constant(features)).fit()
    print(result.summary())
    expected.add_series("Log-Likelihood", [result.llf], 1e-3, "The second pair of a line.")
else:
    features, targets = make_regression(200, 0)
    result = OLS(targets, add_constant(features)).fit()
    print(result.summary())
    expected.add_series("AIC", [result.aic], 0.1, "The second pair of a line, after another number.")
    expected.add_series("R-squared", [result.rsquared], 1e-3, "The unqualified label wins over Adj. R-squared.")
    expected.add_series("Adj. R-squared", [result.rsquared_adj], 1e-3, "The full label.")
