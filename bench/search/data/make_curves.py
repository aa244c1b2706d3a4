"""Train small networks over a grid and record their validation loss after each epoch.

Writes curves_digits.csv and curves_diabetes.csv beside this file. Needs NumPy and scikit-learn.
"""

import itertools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_diabetes, load_digits

Array = NDArray[np.float32]
EPOCHS = 27
GRID = {
    "lr": "0.0003 0.001 0.003 0.01 0.03 0.1 0.3 1",
    "momentum": "0 0.5 0.9",
    "hidden": "4 16 64 128",
    "batch": "16 64 256",
    "decay": "0.00001 0.001 0.01 0.1",
}


def train(x: Array, y: Array, lr: float, momentum: float, hidden: float, batch: float, decay: float) -> list[float]:
    """Return the curve of one hidden ReLU layer under SGD: cross-entropy for several outputs, else squared error."""
    rng, split = np.random.default_rng(0), 2 * len(x) // 3
    shapes = [(x.shape[1], int(hidden)), (1, int(hidden)), (int(hidden), y.shape[1]), (1, y.shape[1])]
    weights = [(rng.normal(size=s) / np.sqrt(s[0]) * (i % 2 == 0)).astype(np.float32) for i, s in enumerate(shapes)]
    velocities = [np.zeros_like(w) for w in weights]

    def forward(inputs: Array) -> tuple[Array, Array]:
        units = np.maximum(inputs @ weights[0] + weights[1], 0)
        out = units @ weights[2] + weights[3]
        if y.shape[1] > 1:
            out = np.exp(out - out.max(axis=1, keepdims=True))
            out /= out.sum(axis=1, keepdims=True)
        return units, out

    curve = []
    for _ in range(EPOCHS):
        for rows in np.array_split(rng.permutation(split), max(split // int(batch), 1)):
            units, out = forward(x[rows])
            error = (out - y[rows]) / len(rows)
            back = error @ weights[2].T * (units > 0)
            for w, v, gradient in zip(weights, velocities, (x[rows].T @ back, back.sum(0), units.T @ error, error.sum(0))):
                v[:] = momentum * v + gradient + decay * w
                w -= lr * v
        out = forward(x[split:])[1]
        losses = -np.log((out * y[split:]).sum(axis=1)) if y.shape[1] > 1 else (out - y[split:]) ** 2
        curve.append(float(losses.mean()))
    return curve


def record(name: str, x: NDArray[np.float64], y: NDArray[np.float64]) -> None:
    order = np.random.default_rng(0).permutation(len(x))
    inputs, targets = x[order].astype(np.float32), y[order].astype(np.float32)
    with Path(__file__).with_name(f"curves_{name}.csv").open("w") as file, np.errstate(all="ignore"):
        print(*GRID, "curve", sep=",", file=file)
        for cell in itertools.product(*(values.split() for values in GRID.values())):
            print(*cell, " ".join(f"{v:.4g}" for v in train(inputs, targets, *map(float, cell))), sep=",", file=file)


if __name__ == "__main__":
    pixels, digit = load_digits(return_X_y=True)
    record("digits", pixels / 16, np.eye(10)[digit])
    features, progression = load_diabetes(return_X_y=True)
    record("diabetes", features / features.std(axis=0), ((progression - progression.mean()) / progression.std())[:, None])
