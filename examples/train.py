"""Fits a curve to noisy points by gradient descent, and prints its loss on held-out ones. It needs only python3."""

import argparse
import math
import random

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--terms", type=int, required=True)
parser.add_argument("--opt", choices=["adam", "sgd"], required=True)
args = parser.parse_args()
rng = random.Random(0)


def sample(n: int) -> list[tuple[list[float], float]]:
    """Returns each point's features, which are waves of rising frequency, and its target."""
    xs = [rng.uniform(0, 1) for _ in range(n)]
    return [([math.cos(k * math.pi * x) for k in range(args.terms)], math.sin(9 * x * x) + rng.gauss(0, 0.15)) for x in xs]


def error(features: list[float], target: float) -> float:
    return sum(w * f for w, f in zip(weights, features)) - target


train, held_out = sample(60), sample(300)
weights, mean, square = ([0.0] * args.terms for _ in range(3))
for epoch in range(30):
    for i, (features, target) in enumerate(train):
        miss, step = error(features, target), epoch * len(train) + i + 1
        for k, feature in enumerate(features):
            slope = miss * feature
            if args.opt == "adam":
                mean[k] += 0.1 * (slope - mean[k])
                square[k] += 0.001 * (slope * slope - square[k])
                slope = mean[k] / (1 - 0.9**step) / (math.sqrt(square[k] / (1 - 0.999**step)) + 1e-8)
            weights[k] -= args.lr * slope
    print(f"epoch {epoch + 1}: loss={sum(error(*point) ** 2 for point in held_out) / len(held_out):.5f}")
