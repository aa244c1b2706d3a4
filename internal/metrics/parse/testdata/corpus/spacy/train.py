"""The console table of spaCy's training loop for a text classifier."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import spacy
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.tokens import DocBin
from spacy.training.loggers import console_logger

from expectations import Expectations
from synthetic import make_sentences

history: list[tuple[float, float, float]] = []


@spacy.registry.loggers("recording_console_logger")
def create_logger() -> Callable:
    def set_up_logger(pipeline: spacy.Language, stdout: IO[str], stderr: IO[str]) -> tuple[Callable, Callable]:
        log_step, finalize = console_logger()(pipeline, stdout, stderr)

        def record_step(step: dict[str, Any] | None) -> None:
            if step is not None:
                history.append((step["losses"]["textcat"], 100 * step["other_scores"]["cats_score"], step["score"]))
            log_step(step)

        return record_step, finalize

    return set_up_logger


tokenizer = spacy.blank("en")
for name, row_count, seed in (("train", 200, 0), ("dev", 61, 1)):
    documents = DocBin()
    for label, text in make_sentences(row_count, seed):
        document = tokenizer(text)
        document.cats = {"positive": label, "negative": 1 - label}
        documents.add(document)
    documents.to_disk(f"{name}.spacy")
config = init_config(lang="en", pipeline=["textcat"], optimize="efficiency")
config["training"] |= {"logger": {"@loggers": "recording_console_logger"}, "max_steps": 40, "eval_frequency": 10}
config.to_disk("config.cfg")
train(Path("config.cfg"), Path("output"), overrides={"paths.train": "train.spacy", "paths.dev": "dev.spacy"})
losses, category_scores, scores = zip(*history, strict=True)

expected = Expectations("spaCy", spacy.__version__)
expected.add_series("SCORE", scores, 0.01, "The last column wins over CATS_SCORE.")
expected.add_series("CATS_SCORE", category_scores, 0.01, "A column after a header that has two words.")
expected.add_series("LOSS TEXTCAT", losses, 0.01, "A column whose header has two words.")
