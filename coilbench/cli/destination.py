"""Where `predict` writes, without losing what was there before."""

import itertools
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from coilbench.errors import UserError

_EARLIER = {
    "csv": rb"image,predicted,",
    "jsonl": rb'\{"image": ".*", "predicted": ',
    "coco": rb'\{"info": .*\n"images": \[\n\],',  # one with images may have been corrected since
}
"""How predictions begin that may be replaced."""

log = logging.getLogger(__name__)


def is_file(path: Path | None) -> bool:
    """Whether the output goes to a file that stays, and not down a pipe."""
    return path is not None and path.is_file() and not _is_standard_output(path)


@contextmanager
def destination(path: Path | None, kind: str, failed: Callable[[], bool]) -> Iterator[IO[bytes]]:
    """Standard output or `path`, be it a file, a link or a pipe, for output of one format.

    failed : asked at the end, whether all the inputs did; earlier predictions then stay
    """
    if path is None or _is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif path.is_file() and path.stat().st_size:
        _check_replaceable(path, kind)
        with _replacing(path, failed) as file:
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


def _check_replaceable(path: Path, kind: str) -> None:
    with path.open("rb") as file:
        start = file.read(2**20)
    if not re.match(_EARLIER[kind], start):
        holds = "may hold corrections" if kind == "coco" else "holds something else"
        raise UserError(f"This would overwrite {path}, which {holds}. Choose another file.")


@contextmanager
def _replacing(path: Path, failed: Callable[[], bool]) -> Iterator[IO[bytes]]:
    """A file beside earlier predictions, which takes their place only when it is complete."""
    target = path.resolve()
    names = (Path(f"{target}.partial{n or ''}") for n in itertools.count())
    partial = next(name for name in names if not os.path.lexists(name))
    try:
        with partial.open("xb") as file:
            shutil.copymode(target, partial)
            yield file
        if failed():
            partial.unlink()
            log.error("%s is unchanged, as no input could be read", path)
        else:
            partial.replace(target)
    finally:
        if partial.exists():
            log.error("%s is unchanged, and the finished rows are in %s", path, partial)
