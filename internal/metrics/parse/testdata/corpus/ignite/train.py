"""Ignite's engine loggers and progress bar, with a result line for each data set."""

from collections import defaultdict

import ignite
import torch
from ignite.engine import Engine, Events, create_supervised_evaluator, create_supervised_trainer
from ignite.handlers import ProgressBar
from ignite.metrics import Accuracy, Loss
from ignite.utils import setup_logger

from expectations import Expectations
from torch_model import build_loader, build_model

model = build_model()
criterion = torch.nn.CrossEntropyLoss()
loaders = {"Training": build_loader(160, 0), "Validation": build_loader(97, 1)}
trainer = create_supervised_trainer(model, torch.optim.Adam(model.parameters(), lr=0.02), criterion)
evaluator = create_supervised_evaluator(model, {"accuracy": Accuracy(), "loss": Loss(criterion)})
trainer.logger = setup_logger("trainer")
evaluator.logger = setup_logger("evaluator")
ProgressBar(persist=True).attach(trainer)
history: dict[tuple[str, str], list[float]] = defaultdict(list)


@trainer.on(Events.EPOCH_COMPLETED)
def report_results(engine: Engine) -> None:
    for split, loader in loaders.items():
        metrics = evaluator.run(loader).metrics
        print(f"{split} results - epoch {engine.state.epoch} - accuracy: {metrics['accuracy']:.3f} loss: {metrics['loss']:.3f}")
        for name, value in metrics.items():
            history[split, name].append(value)


trainer.run(loaders["Training"], max_epochs=4)

expected = Expectations("Ignite", ignite.__version__)
expected.add_series("accuracy", history["Validation", "accuracy"], 1e-3, "The first word of the line qualifies the name.")
expected.add_series("loss", history["Validation", "loss"], 1e-3, "The first word of the line qualifies both of its names.")
expected.add_absent("max_epochs", "Occurs only in the message that echoes the setting.")
