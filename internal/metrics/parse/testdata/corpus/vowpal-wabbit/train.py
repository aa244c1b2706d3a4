"""Vowpal Wabbit's progress table and closing summary."""

import vowpalwabbit

from expectations import Expectations
from synthetic import make_regression

workspace = vowpalwabbit.Workspace("--learning_rate 0.5")
for features, target in zip(*make_regression(300, 0), strict=True):
    workspace.learn(f"{target} | " + " ".join(f"x{index}:{value}" for index, value in enumerate(features)))
average_loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
workspace.finish()

expected = Expectations("Vowpal Wabbit", vowpalwabbit.__version__)
expected.add_series("average loss", [average_loss], 1e-6, "The closing summary. The table's header has these words on two lines.")
expected.add_absent("power_t", "Occurs only in the echoed settings.")
