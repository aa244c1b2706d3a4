"""The table that skorch prints, with its best values in color."""

import skorch
import torch

from expectations import Expectations
from synthetic import make_classification
from torch_model import build_model

network = skorch.NeuralNetClassifier(build_model(), criterion=torch.nn.CrossEntropyLoss, max_epochs=8, lr=0.9, batch_size=32)
network.fit(*make_classification(310, 0))

expected = Expectations("skorch", skorch.__version__)
expected.add_series("valid_loss", network.history[:, "valid_loss"], 1e-4, "A column; improved values have color codes.")
expected.add_series("valid_acc", network.history[:, "valid_acc"], 1e-4, "A column; improved values have color codes.")
expected.add_series("train_loss", network.history[:, "train_loss"], 1e-4, "A column; improved values have color codes.")
expected.add_series("loss", network.history[:, "valid_loss"], 1e-4, "valid_loss wins over train_loss.")
