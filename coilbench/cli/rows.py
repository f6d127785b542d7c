"""Where `predict` writes its rows, each as soon as it is known."""

import itertools
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from coilbench.errors import UserError
from coilbench.files import csv_text

Writer = Callable[[Iterable[Sequence[object]]], None]

log = logging.getLogger(__name__)


@contextmanager
def row_writer(path: Path | None) -> Iterator[Writer]:
    """Writes to standard output or to `path`, be it a file, a link or a pipe."""
    with _stream(path) as stream:

        def write(rows: Iterable[Sequence[object]]) -> None:
            stream.write(csv_text(rows).encode(errors="surrogateescape"))
            stream.flush()

        yield write


@contextmanager
def _stream(path: Path | None) -> Iterator[IO[bytes]]:
    if path is None or _is_standard_output(path):
        yield sys.stdout.buffer
    elif path.is_file() and path.stat().st_size:
        with _replacing(path) as file:
            yield file
    else:
        if not path.exists():
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            yield file


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return False


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file beside earlier predictions, which takes their place only when it is complete."""
    with path.open("rb") as file:
        if not file.read(32).startswith(b"image,predicted,"):
            raise UserError(f"--csv would overwrite {path}, which holds something else.")
    target = path.resolve()
    names = (Path(f"{target}.partial{n or ''}") for n in itertools.count())
    partial = next(name for name in names if not os.path.lexists(name))
    try:
        with partial.open("xb") as file:
            shutil.copymode(target, partial)
            yield file
        partial.replace(target)
    finally:
        if partial.exists():
            log.error("%s is unchanged, and the finished rows are in %s", path, partial)
