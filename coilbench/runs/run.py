"""Reading run folders."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.evaluation import BOX_FIGURES
from coilbench.io.files import flatten_keys, plain_cell, read_json
from coilbench.io.yaml_files import read_yaml
from coilbench.runs.versions import read_versioned

_REQUIRED_KEYS = {
    *("model", "dataset", "features", "error_percent", "errors", "n_test", "interval_95"),
    *("caveat", "parameters", "seconds", "provenance"),
}
_RATES = ("error_percent", "score", "empty_rejected", "located_percent", *BOX_FIGURES)
_INTERVAL_KEYS = {"error_percent": "interval_95", "ap50": "ap50_interval_95"}


@dataclass(frozen=True, repr=False)
class Run:
    """A finished run: its folder, and the content of its result.json, whose keys are attributes.

    A run's folder holds a result and a fitted model, needs nothing outside itself, and opens in
    every later release. It knows nothing of Hydra; `storage` opens its model.
    """

    folder: Path
    result: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Run":
        """Read the finished run in `folder`. Raises a `UserError` if its result.json is damaged."""
        result = read_versioned(folder / "result.json")
        if lacking := _REQUIRED_KEYS - result.keys():
            raise UserError(
                f"{folder / 'result.json'} lacks {short_list(sorted(lacking))}. "
                "Copy the run's folder again."
            )
        return cls(folder, result)

    def __getattr__(self, name: str) -> Any:
        result = vars(self).get("result", {})
        if name in result or name in BOX_FIGURES:
            return result.get(name)
        raise AttributeError(f"A run has no '{name}'. It has {', '.join(result)}.")

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        shown = ("model", "dataset", "error_percent", "ap50")
        known = (f"{key}={self.result[key]!r}" for key in shown if key in self.result)
        return f"Run({str(self.folder)!r}, {', '.join(known)})"

    @cached_property
    def details(self) -> dict[str, Any]:
        """The content of details.json."""
        details = read_json(self.folder / "details.json")
        if not (isinstance(details, dict) and {"wrong", "references"} <= details.keys()):
            raise UserError(f"{self.folder / 'details.json'} is damaged. Copy the run again.")
        return details

    def settings(self) -> dict[str, Any]:
        """The content of config.yaml, by dotted key."""
        return dict(flatten_keys(read_yaml(self.folder / "config.yaml")))

    def cells(self, *columns: str) -> list[tuple[str, ...]]:
        """The values in these columns, for each row of predictions.csv."""
        with (self.folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file)
            return [tuple(plain_cell(row[column]) for column in columns) for row in rows]

    @property
    def objective(self) -> str:
        """How the run was scored: "classification", or "detection" against ground-truth boxes."""
        return self.result.get("objective", "classification")

    @cached_property
    def groups(self) -> list[str]:
        """The name of each test image's group.

        In a run that was stored without them, a group is one image with all its crops.
        """
        if "groups" in self.details:
            return self.details["groups"]
        rows = [name for (name,) in self.cells("image")]
        by_count = {len(names): names for names in (list(dict.fromkeys(rows)), rows)}
        return by_count.get(self.n_test) or [str(number) for number in range(self.n_test)]

    def figure(self, name: str) -> float | None:
        """A number of result.json by its dotted key, or None if the run has no such number.

        Three more are derived: `seconds_per_image`, `fit_seconds`, and `score`, which is AP50 for
        detection and the accuracy for classification, in %.
        """
        seconds, count = self.result["seconds"], self.result["n_test"]
        derived = {
            "seconds_per_image": seconds["predict"] / count
            if count and "predict" in seconds
            else None,
            "fit_seconds": seconds.get("fit"),
            "score": self._score(self.result),
        }
        return {**numbers_in(self.result), **derived}.get(name)

    def fold_figures(self, name: str) -> list[float | None]:
        """A rate's value in each fold. The list is empty for a count, or without folds."""
        folds = self.result.get("folds", []) if name in _RATES else []
        return [self._score(fold) if name == "score" else fold.get(name) for fold in folds]

    def interval(self, name: str) -> list[float] | None:
        """The 95 % interval of a figure, if it has one."""
        return self.result.get(_INTERVAL_KEYS.get(name, ""))

    def _score(self, figures: dict[str, Any]) -> float | None:
        if self.objective == "detection":
            return figures.get("ap50")
        return None if figures["error_percent"] is None else 100 - figures["error_percent"]


def numbers_in(record: dict[str, Any]) -> dict[str, float]:
    """The numbers in nested dicts, by dotted key."""
    return {key: value for key, value in flatten_keys(record) if isinstance(value, int | float)}


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """The finished runs in and under the folders, in the natural order of their paths."""
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder.")
    found = {
        path.parent.resolve(): path.parent
        for folder in folders
        for path in folder.rglob("result.json")
        if path.with_name("predictions.csv").exists()
    }
    if not found:
        raise UserError(
            f"There is no finished run under {', '.join(map(str, folders))}. "
            "Give the output_dir of `coilbench run` or `coilbench reproduce`."
        )
    return [Run.read(folder) for folder in natsorted(found.values(), key=str)]
