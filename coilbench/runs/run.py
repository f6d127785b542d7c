"""Reading run folders."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from natsort import natsorted

from coilbench.errors import UserError, some
from coilbench.files import flattened, plain_cell, read_json
from coilbench.runs.versions import read_versioned
from coilbench.yaml_files import read_yaml

_REQUIRED = {
    *("model", "dataset", "features", "error_percent", "errors", "n_test", "interval_95"),
    *("caveat", "parameters", "seconds", "provenance"),
}
BOX_FIGURES = ("ap50", "ap", "precision", "recall")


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
        """A finished run."""
        result = read_versioned(folder / "result.json")
        if lacking := _REQUIRED - result.keys():
            raise UserError(
                f"{folder / 'result.json'} lacks {some(sorted(lacking))}. "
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
        """config.yaml by dotted key."""
        return dict(flattened(read_yaml(self.folder / "config.yaml")))

    def cells(self, *columns: str) -> list[tuple[str, ...]]:
        """Those of each row of predictions.csv."""
        with (self.folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file)
            return [tuple(plain_cell(row[column]) for column in columns) for row in rows]

    def figure(self, name: str) -> float | None:
        """A number of the result, by its dotted key, or one derived from it."""
        seconds, count = self.result["seconds"], self.result["n_test"]
        by_box, error = self.result.get("objective") == "detection", self.result["error_percent"]
        derived = {
            "seconds_per_image": seconds["predict"] / count if count else None,
            "fit_seconds": seconds["fit"],
            "score": self.result.get("ap50") if by_box else error if error is None else 100 - error,
        }
        return {**numbers_in(self.result), **derived}.get(name)


def numbers_in(record: dict[str, Any]) -> dict[str, float]:
    """By dotted key."""
    return {key: value for key, value in flattened(record) if isinstance(value, int | float)}


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """The finished runs in and under the folders."""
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
