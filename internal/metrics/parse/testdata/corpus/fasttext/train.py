"""fastText's supervised and test commands. The expected values come from its Python API."""

import subprocess
from importlib.metadata import version
from pathlib import Path

import fasttext

from expectations import Expectations
from synthetic import make_sentences

for name, row_count, seed in (("train.txt", 400, 0), ("test.txt", 117, 1)):
    Path(name).write_text("".join(f"__label__{label} {text}\n" for label, text in make_sentences(row_count, seed)))
subprocess.run(["fasttext", "supervised", "-input", "train.txt", "-output", "model", "-dim", "8", "-thread", "1"], check=True)
subprocess.run(["fasttext", "test", "model.bin", "test.txt"], check=True)
_, precision, recall = fasttext.load_model("model.bin").test("test.txt")

expected = Expectations("fastText", version("fasttext"))
expected.add_series("P@1", [precision], 1e-3, "A tab separates the name from the value.")
expected.add_series("R@1", [recall], 1e-3, "A tab separates the name from the value.")
