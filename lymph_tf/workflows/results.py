"""What the verbs return. Tables are read only when they are asked for."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lymph_tf.report.tables import TILES, read_csv

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Results:
    """The files that a verb wrote."""

    folder: Path
    report: Path
    failures: tuple[str, ...] = ()  # one message for each slide that could not be used

    @property
    def cases(self) -> "pd.DataFrame":
        return self.table("cases")

    @property
    def tiles(self) -> "pd.DataFrame":
        import pandas as pd

        return (
            pd.read_parquet(self.folder / TILES)
            if (self.folder / TILES).exists()
            else self.table("tiles")
        )

    def table(self, name: str) -> "pd.DataFrame":
        """Read any CSV file of this folder, by its name without the extension."""
        return read_csv(self.folder / f"{name}.csv")

    def rows(self) -> list[dict[str, str]]:
        with (self.folder / "cases.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))


@dataclass(frozen=True)
class Assessed(Results):
    """Results that have been scored against labels."""

    metrics_file: str = "metrics.json"

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / self.metrics_file).read_bytes()))


@dataclass(frozen=True)
class Run(Assessed):
    """A finished training."""

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def splits(self) -> "pd.DataFrame":
        return self.table("splits")
