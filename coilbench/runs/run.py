"""Reading run folders."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from natsort import natsorted

from coilbench.errors import UserError, some
from coilbench.files import flattened, plain_cell, read_json, read_versioned
from coilbench.yaml_files import read_yaml

_REQUIRED = {
    *("model", "dataset", "features", "error_percent", "errors", "n_test", "interval_95"),
    *("caveat", "parameters", "seconds", "provenance"),
}


@dataclass(frozen=True)
class Run:
    """A run's folder and the content of its result.json."""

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

    def label_pairs(self) -> list[tuple[str, str]]:
        """(true, predicted) for each row of predictions.csv."""
        with (self.folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file)
            return [(plain_cell(row["label"]), plain_cell(row["predicted"])) for row in rows]

    def figure(self, name: str) -> float | None:
        """A number of the result, or of the times derived from it."""
        seconds, count = self.result["seconds"], self.result["n_test"]
        derived = {
            "seconds_per_image": seconds["predict"] / count if count else None,
            "fit_seconds": seconds["fit"],
        }
        return derived[name] if name in derived else self.result.get(name)

    def error_text(self) -> str:
        """The error with its count and interval, in one line."""
        result = self.result
        if result["error_percent"] is None:
            return "not tested, as no image could be held out"
        low, high = result["interval_95"]
        return (
            f"error {result['error_percent']:.2f} % ({result['errors']} of {result['n_test']}; "
            f"95 % interval {low:.2f} to {high:.2f})"
        )

    def summary(self) -> str:
        """What `coilbench run` prints."""
        result = self.result
        lines = [
            f"{result['model']} on {result['dataset']} ({result['features']}): {self.error_text()}"
        ]
        lines += [
            f"{title}: {result[name]:.2f}"
            for name, title in {"published_percent": "Published error (%)", **FIGURES}.items()
            if result.get(name) is not None
        ]
        if result["caveat"]:
            lines.append(f"Data: {result['caveat']}")
        if left_out := result.get("left_out"):
            lines.append(f"Left out, as near-duplicates of training images: {some(left_out, 10)}")
        if "note" in result["parameters"]:
            lines.append(result["parameters"]["note"])
        return "\n".join([*lines, f"Run folder: {self.folder}"])


FIGURES = {
    "precision": "Precision (%)",
    "recall": "Recall (%)",
    "empty_rejected": "Empty scenes rejected (%)",
    "located_percent": "Named and placed (%)",
    "position_error_px": "Median position error (px)",
    "seconds_per_image": "Seconds for each test image",
    "fit_seconds": "Seconds to train",
}
"""The titles of the figures that a run may have beside its error."""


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
