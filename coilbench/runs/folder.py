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
from coilbench.io.files import UNFINISHED
from coilbench.runs.lock import locked
from coilbench.runs.run import Run

MODEL_FILES = ("model.json", "model.npz")
FILES = ("config.yaml", "predictions.csv", *MODEL_FILES, "details.json", "report.html")

log = logging.getLogger(__name__)


def new_folder(name: str) -> Path:
    """A name under outputs/ that no other run has."""
    return Path("outputs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}_{uuid.uuid4().hex[:6]}")


def digests(folder: Path, names: Sequence[str]) -> dict[str, str]:
    """Of those of the named files that exist. Line ends do not count, as Git changes them."""

    def of(path: Path) -> str:
        if path.suffix != ".npz":
            return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return {name: of(folder / name) for name in names if (folder / name).is_file()}


def altered(folder: Path, record: dict[str, Any], names: Sequence[str]) -> list[str]:
    """The named files that are missing, or differ from the digests in the record's `files`."""
    recorded, present = record.get("files"), digests(folder, names)
    whole = present.items() & recorded.items() if isinstance(recorded, dict) else set()
    return [name for name in names if (name, present.get(name)) not in whole]


@contextmanager
def claim(folder: Path, fingerprint: str) -> Iterator[bool]:
    """Hold the folder against other runs, and yield whether this same run lies whole in it."""
    if _damage(folder, fingerprint) == []:  # which needs no right to write
        yield True
        return
    if folder.is_file():
        raise UserError(f"output_dir {folder} is a file. Give a folder.")
    with locked(folder):
        mark, damage = folder / UNFINISHED, _damage(folder, fingerprint)
        if damage is None and not mark.exists() and (present := _present(folder)):
            raise UserError(
                f"{folder} holds {present[0]}, which this run would overwrite. "
                "Choose another output_dir."
            )
        mark.touch()
        if damage:
            _set_aside(folder, damage)
        for leftover in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
            leftover.unlink()
        try:
            yield damage == []
        finally:
            if (folder / "result.json").exists() or not _present(folder):
                mark.unlink(missing_ok=True)


def _present(folder: Path) -> list[str]:
    return [name for name in FILES if (folder / name).exists()]


def _damage(folder: Path, fingerprint: str) -> list[str] | None:
    """The damaged files of this same run, or None where no run has finished in the folder."""
    named_for_it = folder.name.endswith(f"-{fingerprint[:10]}")
    if not (folder / "result.json").exists():
        return ["result.json"] if named_for_it and _present(folder) else None
    try:
        result = Run.read(folder).result
    except UserError:
        if named_for_it:
            return ["result.json"]
        raise
    if result.get("fingerprint") != fingerprint:
        raise UserError(
            f"{folder} holds a finished run with another config, other data or other code.\n"
            "Choose another output_dir, or delete that folder."
        )
    return altered(folder, result, FILES)


def _set_aside(folder: Path, damaged: list[str]) -> None:
    """Keep what differs, as it may be the user's edit."""
    log.info("Running again: %s in %s is missing or changed", ", ".join(damaged), folder)
    for path in (folder / name for name in damaged):
        if path.is_file() and path.stat().st_size:
            path.rename(f"{path}.changed-{uuid.uuid4().hex[:6]}")
    (folder / "result.json").unlink(missing_ok=True)
