"""A Hydra application that prints its configuration and reports through the logging module."""

import logging
from statistics import mean

import hydra
import torch
from omegaconf import DictConfig, OmegaConf

from expectations import Expectations
from torch_model import build_loader, build_model, evaluate_model, train_batch

logger = logging.getLogger(__name__)


@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config: DictConfig) -> None:
    logger.info("Configuration:\n%s", OmegaConf.to_yaml(config))
    model = build_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=config.optimizer.lr)
    train_losses, results = [], []
    for epoch in range(config.epochs):
        train_losses.append(mean(train_batch(model, optimizer, batch) for batch in build_loader(160, 0)))
        results.append(evaluate_model(model, build_loader(97, 1)))
        logger.info("epoch=%d train/loss=%.4f val/loss=%.4f val/acc=%.4f", epoch, train_losses[-1], *results[-1])
    validation_losses, accuracies = zip(*results, strict=True)

    expected = Expectations("Hydra", hydra.__version__)
    expected.add_series("loss", validation_losses, 1e-4, "val/loss wins over train/loss; loss: 1.0 is in the echoed configuration.")
    expected.add_series("val/acc", accuracies, 1e-4, "The full label.")
    expected.add_series("train/loss", train_losses, 1e-4, "The full label.")
    expected.add_absent("dropout", "Occurs only in the echoed configuration.")


main()
