"""Opening `predict`'s output without destroying what was there before."""

import itertools
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from coilbench.checks.errors import UserError
from coilbench.cli.prediction.checksums import is_unedited, open_with_checksum, replace_output

log = logging.getLogger(__name__)


def is_regular_file(path: Path | None) -> bool:
    """Whether output to `path` ends up in a file, as opposed to a pipe or standard output."""
    if path is None or _is_standard_output(path):
        return False
    return path.is_file() or not path.exists()


def unused_path(folder: Path, stem: str, suffix: str, is_taken: Callable[[Path], bool]) -> Path:
    """Return the first of STEM, STEM-2, STEM-3... with `suffix` in `folder` that is not taken."""
    stems = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
    return next(itertools.filterfalse(is_taken, (folder / f"{each}{suffix}" for each in stems)))


@contextmanager
def open_output(
    path: Path | None, valid_if_cut: bool, all_failed: Callable[[], bool]
) -> Iterator[IO[bytes]]:
    """Open the output for writing, and yield its binary stream.

    A file with content is replaced only if `predict` wrote it and nobody has edited it since.

    path : a file, a symbolic link or a named pipe; None for standard output
    valid_if_cut : whether unfinished output is still valid, as the rows of a CSV are. If so, a new
        file is written in place, and otherwise it appears only at the end.
    all_failed : called at the end. If it says that no input could be read, an earlier output stays.
    """
    if path is None or _is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif not is_regular_file(path):
        with path.open("wb") as file:
            yield file
    else:
        _check_replaceable(path)
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        in_place = not _has_content(path) if path.exists() else valid_if_cut
        with open_with_checksum(path) if in_place else _open_partial(path, all_failed) as file:
            yield file


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return False


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _check_replaceable(path: Path) -> None:
    if _has_content(path) and not is_unedited(path):
        raise UserError(
            f"This would overwrite {path}, which was edited or is not known as an output of "
            "predict. Choose another file, or delete this one."
        )


@contextmanager
def _open_partial(path: Path, all_failed: Callable[[], bool]) -> Iterator[IO[bytes]]:
    """Write to FILE.partial, and rename it to `path` at the end.

    After an error or an interruption, it is renamed only if `path` does not exist. Otherwise both
    files stay.
    """
    target = path.resolve()
    names = (Path(f"{target}.partial{n or ''}") for n in itertools.count())
    partial = next(name for name in names if not os.path.lexists(name))
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
        if all_failed() and target.exists():
            partial.unlink()
            log.error("%s is unchanged, as no input could be read", path)
        else:
            _check_replaceable(path)  # it may have been edited while the job ran
            replace_output(partial, target)
    finally:
        if partial.exists() and not target.exists():
            replace_output(partial, target)
        elif partial.exists():
            log.error("%s is unchanged, and the finished rows are in %s", path, partial)
