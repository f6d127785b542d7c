"""Claiming a run's folder, so that nothing in it is overwritten."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from coilbench.errors import UserError
from coilbench.files import read_versioned

FILES = ("config.yaml", "predictions.csv", "model.json", "model.npz", "details.json", "report.html")

log = logging.getLogger(__name__)


def new_folder(name: str) -> Path:
    """A name under outputs/ that no other run has."""
    return Path("outputs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}_{uuid.uuid4().hex[:6]}")


@contextmanager
def claim(folder: Path, fingerprint: str) -> Iterator[bool]:
    """Hold the folder against other runs, and yield whether this same run has finished there.

    The mark `.unfinished` tells a killed run's files, which may be replaced, from the user's.
    """
    if _finished(folder, fingerprint):
        yield True
        return
    if folder.is_file():
        raise UserError(f"output_dir {folder} is a file. Give a folder.")
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock, mark = FileLock(folder / ".lock"), folder / ".unfinished"
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another run that is using %s", folder)
        lock.acquire()
    try:
        finished = _finished(folder, fingerprint)
        if not mark.exists() and not finished and (present := _present(folder)):
            raise UserError(
                f"{folder} holds {present[0]}, which this run would overwrite. "
                "Choose another output_dir."
            )
        mark.touch()
        for leftover in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
            leftover.unlink()
        try:
            yield finished
        finally:
            if (folder / "result.json").exists() or not _present(folder):
                mark.unlink()
    finally:
        lock.release()
        with suppress(OSError):  # another run may be tidying up too
            if not mark.exists():
                (folder / ".lock").unlink(missing_ok=True)
            if created:
                folder.rmdir()  # only if a failure left it empty


def _present(folder: Path) -> list[str]:
    return [name for name in FILES if (folder / name).exists()]


def _finished(folder: Path, fingerprint: str) -> bool:
    result = folder / "result.json"
    if result.exists() and read_versioned(result).get("fingerprint") != fingerprint:
        raise UserError(
            f"{folder} holds a finished run with another config, other data or other code.\n"
            "Choose another output_dir, or delete that folder."
        )
    return result.exists()
