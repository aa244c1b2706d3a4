"""Seeded synthetic data for the training scripts."""

import numpy as np
from numpy.typing import NDArray

FEATURE_COUNT = 8


def make_classification(row_count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Returns features and binary labels. Every seed samples the same noisy linear distribution."""
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(row_count, FEATURE_COUNT))
    scores = features @ np.linspace(-1, 1, FEATURE_COUNT) + generator.normal(scale=0.8, size=row_count)
    return features.astype(np.float32), (scores > 0).astype(np.int64)


def make_regression(row_count: int, seed: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns features and real targets. Every seed samples the same noisy linear distribution."""
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(row_count, FEATURE_COUNT))
    return features, features @ np.linspace(-1, 1, FEATURE_COUNT) + generator.normal(scale=0.5, size=row_count)


def make_sentences(row_count: int, seed: int) -> list[tuple[int, str]]:
    """Returns (label, text) pairs. The 40 words have a different distribution for each of the two labels."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(0, 2, size=row_count).tolist()
    return [(label, " ".join(f"w{index + 8 * label}" for index in generator.integers(0, 32, size=8))) for label in labels]
