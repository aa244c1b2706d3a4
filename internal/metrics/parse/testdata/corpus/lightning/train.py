"""Lightning with the tqdm bar, the rich bar or CSVLogger, as the first argument selects."""

import shutil
import sys
from collections import defaultdict
from dataclasses import replace

import lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint, RichProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger

from expectations import Expectations
from torch_model import build_loader, build_model

history: dict[str, list[float]] = defaultdict(list)


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network = build_model()

    def log_batch(self, stage: str, batch: list[torch.Tensor]) -> torch.Tensor:
        logits = self.network(batch[0])
        loss = torch.nn.functional.cross_entropy(logits, batch[1])
        accuracy = (logits.argmax(1) == batch[1]).float().mean()
        self.log_dict({f"{stage}_loss": loss, f"{stage}_acc": accuracy}, prog_bar=True, on_step=False, on_epoch=True)
        return loss

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return self.log_batch("train", batch)

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log_batch("val", batch)

    def test_step(self, batch: list[torch.Tensor]) -> None:
        self.log_batch("test", batch)

    def on_train_epoch_end(self) -> None:
        for name, value in self.trainer.callback_metrics.items():
            history[name].append(value.item())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.02)


variant = sys.argv[1]
callbacks = {
    "tqdm_bar": [TQDMProgressBar(), EarlyStopping("val_loss", verbose=True), ModelCheckpoint(monitor="val_loss", verbose=True)],
    "rich_bar": [RichProgressBar()],
}[variant]
logger = CSVLogger("logs")
trainer = lightning.Trainer(max_epochs=4, accelerator="cpu", callbacks=callbacks, logger=logger)
classifier = Classifier()
trainer.fit(classifier, build_loader(128, 0), build_loader(61, 1))
test_result = trainer.test(classifier, build_loader(83, 2))[0]

expected = Expectations("Lightning", lightning.__version__)
if variant == "tqdm_bar":
    expected.add_series("val_loss", history["val_loss"], 1e-3, "An epoch's bar starts with the values of the previous epoch.")
    expected.add_series("val_acc", history["val_acc"], 1e-3, "The last state of each epoch's bar.")
    expected.add_series("train_loss", history["train_loss"], 1e-3, "The last state of each epoch's bar.")
    expected.add_series("test_acc", [test_result["test_acc"]], 1e-6, "A cell of the test table.")
    shutil.copy(f"{logger.log_dir}/metrics.csv", "metrics.csv")
    table = replace(expected, file="metrics.csv")
    table.add_series("val_loss", history["val_loss"], 1e-6, "CSVLogger leaves the cell empty in training and test rows.")
    table.add_series("test_acc", [test_result["test_acc"]], 1e-6, "Only the last row has a value.")
else:
    expected.add_series("val_loss", history["val_loss"][-1:], 1e-3, "In a pipe, the rich bar prints only its final state.")
    expected.add_series("test_loss", [test_result["test_loss"]], 1e-6, "A cell of the test table.")
