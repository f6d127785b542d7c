"""Where `predict` writes, without losing what was there before."""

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
from coilbench.cli.checksums import is_untouched, recording_checksums, replace_output

log = logging.getLogger(__name__)


def is_file(path: Path | None) -> bool:
    """Whether the output goes to a file that stays, and not down a pipe."""
    return (
        path is not None and (path.is_file() or not path.exists()) and not _is_standard_output(path)
    )


@contextmanager
def destination(
    path: Path | None, in_rows: bool, failed: Callable[[], bool]
) -> Iterator[IO[bytes]]:
    """Standard output or `path`, be it a file, a link or a pipe.

    A file with content is replaced only if `predict` wrote it and nobody has changed it.

    in_rows : whether unfinished output is valid. If it is not, a new file appears only at the end.
    failed : asked at the end, whether all the inputs did; earlier predictions then stay
    """
    if path is None or _is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif not is_file(path):
        with path.open("wb") as file:
            yield file
    else:
        _check_replaceable(path)
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        in_place = not _has_content(path) if path.exists() else in_rows
        with recording_checksums(path) if in_place else _replacing(path, failed) as file:
            yield file


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return False


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _check_replaceable(path: Path) -> None:
    if _has_content(path) and not is_untouched(path):
        raise UserError(
            f"This would overwrite {path}, which was edited or is not known as an output of "
            "predict. Choose another file, or delete this one."
        )


@contextmanager
def _replacing(path: Path, failed: Callable[[], bool]) -> Iterator[IO[bytes]]:
    """A file beside `path` that takes its place: that of earlier predictions only if complete."""
    target = path.resolve()
    names = (Path(f"{target}.partial{n or ''}") for n in itertools.count())
    partial = next(name for name in names if not os.path.lexists(name))
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
        if failed() and target.exists():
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
