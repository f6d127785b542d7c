"""Claiming a run's folder, so that nothing in it is overwritten and nothing damaged is reused."""

import hashlib
import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.io.files import UNFINISHED, file_sha256
from coilbench.runs.lock import locked
from coilbench.runs.run import Run

MODEL_FILES = ("model.json", "model.npz")
FILES = ("config.yaml", "predictions.csv", *MODEL_FILES, "details.json", "report.html")

log = logging.getLogger(__name__)


def new_folder(name: str) -> Path:
    """A path under outputs/ for a new run: the time, `name`, and a random suffix."""
    return Path("outputs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}_{uuid.uuid4().hex[:6]}")


def fingerprint_suffix(fingerprint: str) -> str:
    """The end of the folder name of a run in a sweep or a table."""
    return f"-{fingerprint[:10]}"


def digests(folder: Path, names: Sequence[str]) -> dict[str, str]:
    """The SHA-256 of each named file that exists. Line ends are ignored, as Git changes them."""

    def file_digest(path: Path) -> str:
        if path.suffix == ".npz":
            return file_sha256(path)
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()

    return {name: file_digest(folder / name) for name in names if (folder / name).is_file()}


def altered_files(folder: Path, record: dict[str, Any], names: Sequence[str]) -> list[str]:
    """The named files that are missing, or differ from their digests in `record["files"]`."""
    recorded, present = record.get("files"), digests(folder, names)
    intact = present.items() & recorded.items() if isinstance(recorded, dict) else set()
    return [name for name in names if (name, present.get(name)) not in intact]


def holds_model(result: dict[str, Any]) -> bool:
    """Whether the run with this result.json has a model, and not just a file of answers."""
    return "answers_digest" not in result["provenance"]


@contextmanager
def claim(folder: Path, fingerprint: str, option: str = "output_dir") -> Iterator[bool]:
    """Reserve `folder` for the run with this fingerprint, for the `with` block.

    Yields True if that run has already finished there and its files are intact. Raises a
    `UserError` if the folder holds another run, or files of the user's that a run would overwrite.

    option : how the user chose the folder, for error messages
    """
    # No lock is taken for this check, so a read-only folder works.
    if _damaged_files(folder, fingerprint, option) == []:
        yield True
        return
    if folder.is_file():
        raise UserError(f"{option} {folder} is a file. Give a folder.")
    with locked(folder):
        marker, damaged = folder / UNFINISHED, _damaged_files(folder, fingerprint, option)
        if damaged is None and not marker.exists() and (present := _present_files(folder)):
            raise UserError(
                f"{folder} holds {present[0]}, which this run would overwrite. "
                f"Choose another {option}."
            )
        marker.touch()
        if damaged:
            _set_aside(folder, damaged)
        for leftover in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
            leftover.unlink()
        try:
            yield damaged == []
        finally:
            if (folder / "result.json").exists() or not _present_files(folder):
                marker.unlink(missing_ok=True)


def _present_files(folder: Path) -> list[str]:
    return [name for name in FILES if (folder / name).exists()]


def _damaged_files(folder: Path, fingerprint: str, option: str) -> list[str] | None:
    """This run's missing or changed files, or None if no run has finished in the folder."""
    is_named_for_run = folder.name.endswith(fingerprint_suffix(fingerprint))
    if not (folder / "result.json").exists():
        return ["result.json"] if is_named_for_run and _present_files(folder) else None
    try:
        result = Run.read(folder).result
    except UserError:
        if is_named_for_run:
            return ["result.json"]
        raise
    if result.get("fingerprint") != fingerprint:
        raise UserError(
            f"{folder} holds a finished run with another config, other data or other code.\n"
            f"Choose another {option}, or delete that folder."
        )
    names = [name for name in FILES if holds_model(result) or name not in MODEL_FILES]
    return altered_files(folder, result, names)


def _set_aside(folder: Path, damaged: list[str]) -> None:
    """Rename the changed files before the run is redone, as they may hold the user's edits."""
    log.info("Running again: %s in %s is missing or changed", ", ".join(damaged), folder)
    for path in (folder / name for name in damaged):
        if path.is_file() and path.stat().st_size:
            path.rename(f"{path}.changed-{uuid.uuid4().hex[:6]}")
    (folder / "result.json").unlink(missing_ok=True)
