"""Trainer on a randomly initialized BERT, with or without bars, as the first argument selects."""

import sys

import transformers
from transformers import BertConfig, BertForSequenceClassification, EvalPrediction, Trainer, TrainingArguments

from expectations import Expectations
from synthetic import make_sentences


def build_dataset(row_count: int, seed: int) -> list[dict[str, object]]:
    sentences = make_sentences(row_count, seed)
    return [{"input_ids": [int(word[1:]) + 1 for word in text.split()], "label": label} for label, text in sentences]


def compute_metrics(prediction: EvalPrediction) -> dict[str, float]:
    return {"accuracy": float((prediction.predictions.argmax(1) == prediction.label_ids).mean())}


def get_series(name: str) -> list[float]:
    return [entry[name] for entry in trainer.state.log_history if name in entry]


has_bars = sys.argv[1] == "bars"
transformers.set_seed(0)
if not has_bars:
    transformers.logging.set_verbosity_info()
config = BertConfig(vocab_size=48, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
arguments = TrainingArguments(
    output_dir="output",
    num_train_epochs=3,
    learning_rate=0.005,
    per_device_train_batch_size=16,
    per_device_eval_batch_size=16,
    eval_strategy="epoch",
    save_strategy="no",
    logging_steps=5,
    report_to="none",
    use_cpu=True,
    disable_tqdm=not has_bars,
)
if not has_bars:
    print(config)
trainer = Trainer(
    BertForSequenceClassification(config),
    arguments,
    train_dataset=build_dataset(160, 0),
    eval_dataset=build_dataset(61, 1),
    compute_metrics=compute_metrics,
)
train_result = trainer.train()
expected = Expectations("Transformers", transformers.__version__)
if has_bars:
    expected.add_series("loss", get_series("loss"), 1e-4, "The unqualified label wins over eval_loss and train_loss.")
    expected.add_series("eval_loss", get_series("eval_loss"), 1e-4, "Dictionaries between redraws of the bars.")
    expected.add_series("accuracy", get_series("eval_accuracy"), 1e-4, "eval_accuracy is the only label.")
else:
    closing_metrics = trainer.evaluate()
    trainer.log_metrics("eval", closing_metrics)
    trainer.log_metrics("train", train_result.metrics)
    note = "Three epochs, the dictionary of evaluate(), and the same value again from log_metrics."
    for name in ("eval_loss", "eval_accuracy"):
        expected.add_series(name, [*get_series(name), closing_metrics[name]], 1e-4, note)
    expected.add_series("loss", get_series("loss"), 1e-4, "The closing eval_loss and train_loss lines have other labels.")
    expected.add_absent("hidden_dropout_prob", "Occurs only in the echoed model configuration.")
