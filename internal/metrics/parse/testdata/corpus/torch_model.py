"""The classifier and data loaders of the scripts that are based on PyTorch."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from synthetic import FEATURE_COUNT, make_classification


def build_model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(FEATURE_COUNT, 16), nn.ReLU(), nn.Linear(16, 2))


def build_loader(row_count: int, seed: int) -> DataLoader:
    features, labels = make_classification(row_count, seed)
    return DataLoader(TensorDataset(torch.from_numpy(features), torch.from_numpy(labels)), batch_size=32)


def train_batch(model: nn.Module, optimizer: torch.optim.Optimizer, batch: list[torch.Tensor]) -> float:
    """Runs one optimizer step and returns the loss of the batch."""
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(batch[0]), batch[1])
    loss.backward()
    optimizer.step()
    return loss.item()


@torch.no_grad()
def evaluate_model(model: nn.Module, loader: DataLoader) -> tuple[float, float]:
    """Returns the mean loss and the accuracy."""
    features, labels = loader.dataset.tensors
    logits = model(features)
    return nn.functional.cross_entropy(logits, labels).item(), (logits.argmax(1) == labels).float().mean().item()
