"""The table that fastai's Learner prints outside a notebook."""

import fastai
from fastai.callback.progress import ProgressCallback
from fastai.data.core import DataLoaders
from fastai.learner import Learner
from fastai.losses import CrossEntropyLossFlat
from fastai.metrics import accuracy

from expectations import Expectations
from torch_model import build_loader, build_model

loaders = DataLoaders(build_loader(160, 0), build_loader(97, 1))
learner = Learner(loaders, build_model(), loss_func=CrossEntropyLossFlat(), metrics=[accuracy])
assert any(isinstance(callback, ProgressCallback) for callback in learner.cbs)
learner.fit(5, 0.02)
train_losses, validation_losses, accuracies = zip(*learner.recorder.values, strict=True)

expected = Expectations("fastai", fastai.__version__)
expected.add_series("valid_loss", validation_losses, 1e-6, "A column under a header.")
expected.add_series("train_loss", train_losses, 1e-6, "A column under a header.")
expected.add_series("accuracy", accuracies, 1e-6, "The column before the time.")
expected.add_series("loss", validation_losses, 1e-6, "valid_loss wins over train_loss.")
