"""MMEngine's Runner with its default logger."""

import mmengine
import torch
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.runner import Runner

from expectations import Expectations
from torch_model import build_loader, build_model

BATCH_COUNT = 5
accuracies: list[float] = []


class Classifier(BaseModel):
    def __init__(self) -> None:
        super().__init__()
        self.network = build_model()

    def forward(self, features: torch.Tensor, labels: torch.Tensor, mode: str) -> dict[str, torch.Tensor] | list[bool]:
        logits = self.network(features)
        if mode == "loss":
            return {"loss": torch.nn.functional.cross_entropy(logits, labels)}
        return (logits.argmax(1) == labels).tolist()


class Accuracy(BaseMetric):
    def process(self, data_batch: object, data_samples: list[bool]) -> None:
        self.results.extend(data_samples)

    def compute_metrics(self, results: list[bool]) -> dict[str, float]:
        return {"top1": 100 * sum(results) / len(results)}


class AccuracyRecorder(Hook):
    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        accuracies.append(metrics["accuracy/top1"])


runner = Runner(
    Classifier(),
    work_dir="output",
    train_dataloader=build_loader(32 * BATCH_COUNT, 0),
    val_dataloader=build_loader(97, 1),
    optim_wrapper={"optimizer": {"type": "Adam", "lr": 0.02}},
    train_cfg={"by_epoch": True, "max_epochs": 4},
    val_cfg={},
    val_evaluator=[Accuracy(prefix="accuracy")],
    log_processor={"window_size": BATCH_COUNT},
    default_hooks={"logger": {"type": "LoggerHook", "interval": BATCH_COUNT}},
    custom_hooks=[AccuracyRecorder()],
    randomness={"seed": 0},
)
runner.train()
batch_losses, _ = runner.message_hub.get_scalar("train/loss").data

expected = Expectations("MMEngine", mmengine.__version__)
expected.add_series("loss", batch_losses.reshape(-1, BATCH_COUNT).mean(axis=1), 1e-4, "The mean of each epoch's batches.")
expected.add_series("accuracy/top1", accuracies, 1e-4, "The full name, in the Epoch(val) lines.")
expected.add_absent("seed", "Occurs only in the echoed environment.")
