"""Writes the event files in this directory with PyTorch's and tensorboardX's SummaryWriter."""

import shutil
from pathlib import Path

import numpy as np
import tensorboardX
import torch.utils.tensorboard

for name, module in {"pytorch": torch.utils.tensorboard, "tensorboardx": tensorboardX}.items():
    directory = Path(__file__).parent / name
    shutil.rmtree(directory, ignore_errors=True)
    with module.SummaryWriter(str(directory)) as writer:
        writer.add_scalar("loss", 0.5, 1)
        writer.add_histogram("weights", np.arange(10.0), 1, bins=4)
        writer.add_image("sample", np.zeros((3, 4, 4)), 1)
        writer.add_text("note", "loss=9", 1)
        writer.add_scalar("loss", 0.0, 2)
        if name == "pytorch":
            writer.add_scalar("loss", 0.1, 3, new_style=True)
            writer.add_scalar("loss", 0.1234567890123, 4, new_style=True, double_precision=True)
    # The original file name includes the host name.
    next(directory.iterdir()).rename(directory / "events.out.tfevents.1")
