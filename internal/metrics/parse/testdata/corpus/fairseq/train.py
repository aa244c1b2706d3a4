"""A small fairseq language model. The first argument is the log format."""

import sys
from collections import defaultdict
from pathlib import Path

import fairseq
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.logging import progress_bar
from fairseq_cli import train

from expectations import Expectations
from synthetic import make_sentences

log_format = sys.argv[1]
history: dict[tuple[str, str], list[float]] = defaultdict(list)
bar_class = {"simple": progress_bar.SimpleProgressBar, "json": progress_bar.JsonProgressBar}[log_format]
print_statistics = bar_class.print


def record_statistics(bar: progress_bar.BaseProgressBar, statistics: dict[str, float], tag: str, step: int) -> None:
    for name, value in statistics.items():
        history[tag, name].append(value)
    print_statistics(bar, statistics, tag=tag, step=step)


bar_class.print = record_statistics
Path("data").mkdir(exist_ok=True)
Path("data/dict.txt").write_text("".join(f"w{index} 1\n" for index in range(40)))
for seed, split in enumerate(("train", "valid")):
    Path("data", split).write_text("".join(f"{text}\n" for _, text in make_sentences(64, seed)))
arguments = f"""data --task language_modeling --dataset-impl raw --arch transformer_lm --decoder-layers 1 --decoder-embed-dim 16
    --decoder-input-dim 16 --decoder-output-dim 16 --decoder-ffn-embed-dim 32 --decoder-attention-heads 2 --tokens-per-sample 16
    --batch-size 8 --optimizer adam --lr 0.01 --max-epoch 3 --num-workers 0 --cpu --log-format {log_format}
    --save-dir checkpoints-{log_format}"""
train.main(convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_training_parser(), arguments.split())))

expected = Expectations("fairseq", fairseq.__version__)
expected.add_series("loss", history["valid", "loss"], 1e-3, "The valid lines win over the train lines; best_loss is another name.")
expected.add_series("ppl", history["valid", "ppl"], 0.01, "The valid lines win over the train lines.")
if log_format == "json":
    expected.add_series("train_loss", history["train", "loss"], 1e-3, "The numbers are JSON strings.")
else:
    expected.add_absent("clip_norm", "Occurs only in the echoed configuration.")
