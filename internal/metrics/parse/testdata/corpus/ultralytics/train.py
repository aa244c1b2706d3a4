"""A randomly initialized YOLO detector on generated images of rectangles."""

import os
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import ultralytics
from PIL import Image, ImageDraw
from ultralytics.engine.trainer import BaseTrainer
from ultralytics.utils import USER_CONFIG_DIR

from expectations import Expectations

EPOCH_COUNT = 5
IMAGE_SIZE = 160
history: dict[str, list[float]] = defaultdict(list)


def write_split(split: str, image_count: int, seed: int) -> None:
    generator = np.random.default_rng(seed)
    for kind in ("images", "labels"):
        Path(f"data/{kind}/{split}").mkdir(parents=True)
    for index in range(image_count):
        center_x, center_y = generator.uniform(0.4, 0.6, size=2)
        size = generator.uniform(0.55, 0.78)
        corners = [center_x - size / 2, center_y - size / 2, center_x + size / 2, center_y + size / 2]
        image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE))
        ImageDraw.Draw(image).rectangle([corner * IMAGE_SIZE for corner in corners], fill="white")
        image.save(f"data/images/{split}/{index}.png")
        Path(f"data/labels/{split}/{index}.txt").write_text(f"0 {center_x} {center_y} {size} {size}\n")


def record_metrics(trainer: BaseTrainer) -> None:
    for name, value in {**trainer.label_loss_items(trainer.tloss), **trainer.metrics}.items():
        history[name].append(value)


write_split("train", 32, 0)
write_split("val", 8, 1)
Path("data.yaml").write_text(f"path: {os.getcwd()}/data\ntrain: images/train\nval: images/val\nnames: [box]\n")
# Ultralytics downloads this font unless the file exists.
shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / "Arial.ttf")
ultralytics.settings.update(sync=False)
model = ultralytics.YOLO("yolov8n.yaml")
model.add_callback("on_fit_epoch_end", record_metrics)
model.train(
    data="data.yaml",
    epochs=EPOCH_COUNT,
    imgsz=IMAGE_SIZE,
    batch=8,
    nbs=8,
    conf=0.00001,
    mosaic=0.0,
    warmup_epochs=0,
    workers=0,
    device="cpu",
    pretrained=False,
    amp=False,
    plots=False,
)
shutil.copy(model.trainer.csv, "results.csv")

expected = Expectations("Ultralytics", ultralytics.__version__)
note = "The header is in a bar and the values are in the next line. The last value is the closing validation of best.pt."
expected.add_series("mAP50", history["metrics/mAP50(B)"], 1e-4, note)
expected.add_series("mAP50-95", history["metrics/mAP50-95(B)"], 1e-4, note)
expected.add_series("box_loss", history["train/box_loss"][:EPOCH_COUNT], 1e-3, "The values are in a bar under a header.")
expected.add_absent("iou", "Occurs only in the echoed settings.")
table = replace(expected, file="results.csv")
table.add_series("metrics/mAP50(B)", history["metrics/mAP50(B)"][:EPOCH_COUNT], 1e-5, "The full name of a column.")
table.add_series("box_loss", history["val/box_loss"][:EPOCH_COUNT], 1e-5, "val/box_loss wins over train/box_loss.")
