"""Appends readings to expected.json in the working directory, without printing anything."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsFloat


@dataclass(frozen=True)
class Expectations:
    """The readings of one output file. The default file is the log that capture.sh is recording."""

    tool: str
    version: str
    file: str = field(default_factory=lambda: os.environ["CORPUS_LOG"])
    source: str = "run"

    def add_series(self, metric: str, values: Iterable[SupportsFloat], tolerance: float, note: str) -> None:
        """Records that metric has these values, each within the absolute tolerance."""
        numbers = [round(float(value), 10) for value in values]
        if not numbers:
            raise ValueError(f"{self.file}: values is empty for metric {metric!r}")
        self._append_reading(metric, note, values=numbers, tolerance=tolerance)

    def add_ambiguous(self, metric: str, note: str) -> None:
        """Records that metric matches several labels, none of which takes precedence."""
        self._append_reading(metric, note, ambiguous=True)

    def add_absent(self, metric: str, note: str) -> None:
        """Records that metric occurs in the file but is never reported."""
        self._append_reading(metric, note, absent=True)

    def _append_reading(self, metric: str, note: str, **outcome: object) -> None:
        path = Path("expected.json")
        readings = json.loads(path.read_text())["readings"] if path.exists() else []
        readings.append({"file": self.file, "metric": metric, **outcome, "note": note})
        document = {"tool": self.tool, "version": self.version, "source": self.source, "readings": readings}
        path.write_text(json.dumps(document, indent=2) + "\n")
