"""Plain PyTorch loops with tqdm. The first argument selects the style of output."""

import argparse
import sys
import time
from datetime import timedelta
from statistics import mean

import torch
from torch.nn import functional
from tqdm import tqdm, trange

from expectations import Expectations
from torch_model import build_loader, build_model, evaluate_model, train_batch

expected = Expectations("PyTorch", torch.__version__)
model = build_model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
train_loader, validation_loader = build_loader(160, 0), build_loader(97, 1)


def run_epoch_lines() -> None:
    print(argparse.Namespace(batch_size=32, epochs=5, lr=0.02, loss=1, weight_decay=0.0001))
    train_losses, results = [], []
    for epoch in range(1, 6):
        batches = tqdm(train_loader, leave=False)
        train_losses.append(mean(train_batch(model, optimizer, batch) for batch in batches))
        results.append(evaluate_model(model, validation_loader))
        loss, accuracy = results[-1]
        print(f"Epoch {epoch}/5  Train loss: {train_losses[-1]:.4f}  Val loss: {loss:.4f}  Val acc: {accuracy:.4f}")
    expected.add_series("loss", [row[0] for row in results], 1e-4, "Val loss wins over Train loss; Namespace(loss=1) is a setting.")
    expected.add_series("Train loss", train_losses, 1e-4, "The full label.")
    expected.add_series("acc", [row[1] for row in results], 1e-4, "Val acc is the only label.")
    expected.add_absent("weight_decay", "Occurs only in the echoed arguments.")


def run_epoch_bars() -> None:
    losses = []
    for epoch in range(1, 5):
        bar = tqdm(train_loader, desc=f"Epoch {epoch}", mininterval=0)
        for batch in bar:
            loss = train_batch(model, optimizer, batch)
            bar.set_postfix(loss=loss)
        losses.append(loss)
    expected.add_series("loss", losses, 1e-3, "One bar for each epoch; its last state counts.")


def run_single_bar() -> None:
    results = []
    bar = trange(6, desc="Epochs", mininterval=0)
    for _ in bar:
        for batch in train_loader:
            train_batch(model, optimizer, batch)
        results.append(evaluate_model(model, validation_loader))
        bar.set_postfix(val_loss=f"{results[-1][0]:.4f}", refresh=False)
    expected.add_series("val_loss", [row[0] for row in results], 1e-4, "One bar for the whole run, which advances once for each epoch.")


def run_traceback() -> None:
    start_time = time.monotonic()
    results = []
    for epoch in range(1, 4):
        for batch in train_loader:
            train_batch(model, optimizer, batch)
        results.append(evaluate_model(model, validation_loader))
        elapsed = timedelta(seconds=time.monotonic() - start_time)
        print(f"epoch {epoch} loss {results[-1][0]:.5f} accuracy {results[-1][1]:.2%} elapsed {elapsed}")
    features = validation_loader.dataset.tensors[0]
    # The target broadcasts on purpose, so that PyTorch prints a warning with this source line.
    loss = 0.5 * functional.mse_loss(model(features)[:, :1], features[:, 0])
    expected.add_series("loss", [row[0] for row in results], 1e-5, "A warning and a traceback quote source lines that assign to loss.")
    expected.add_series("accuracy", [100 * row[1] for row in results], 0.01, "A percentage, in the unit that is printed.")
    expected.add_absent("penalty", "Occurs only in the source line of the traceback.")
    penalty = 0.1 * model(features[:, :5]).sum() + loss
    penalty.backward()


{"epoch_lines": run_epoch_lines, "epoch_bars": run_epoch_bars, "single_bar": run_single_bar, "traceback": run_traceback}[sys.argv[1]]()
