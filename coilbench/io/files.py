"""Writing files so that they appear whole or not at all, and reading the ones that we wrote."""

import csv
import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import platformdirs

from coilbench.checks.errors import UserError

SIGNATURE = "coilbench"
"""The Software tag of the drawings and plots that we write."""
SVG_MARK = f"<dc:title>{SIGNATURE}</dc:title>"

UNFINISHED = ".unfinished"
"""Tells a killed run's files, which may be replaced, from the user's."""

FORMULA_MARKS = ("=", "+", "-", "@")


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def user_folder(kind: str, given: str | Path | None = None) -> Path:
    """Where "data" or "cache" lives: as given, or by the environment, or in the user's folders."""
    default = {"data": platformdirs.user_data_dir, "cache": platformdirs.user_cache_dir}[kind]
    chosen = given or os.environ.get(f"COILBENCH_{kind.upper()}")
    return Path(chosen or default("coilbench")).expanduser()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    """Write JSON atomically; NaN is refused."""
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file of a run."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}\nCopy the run's folder again.") from error


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """CSV of `safe_cell`s."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(safe_cell, row) for row in rows)
    return buffer.getvalue()


def safe_cell(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_MARKS) else cell


def plain_cell(cell: str) -> str:
    """Undo the apostrophe of `safe_cell`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_MARKS) else cell


def is_absolute(value: Any) -> bool:
    """Whether a value has the form of an absolute path. A lone slash is taken for text."""
    return isinstance(value, str) and Path(value).is_absolute() and bool(Path(value).name)


def relative_path(path: Path, start: Path) -> str:
    """The path from the folder `start` to `path`, with forward slashes.

    No such path leads from one Windows drive to another, so there the absolute path is returned.
    """
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(os.path.abspath(path)).as_posix()  # noqa: PTH100 (it also removes "..")


def shortened(values: Sequence[Any], base: Path | None = None) -> list[Any]:
    """The values, for a file that users share, with no absolute path among them.

    Such paths are taken from `base` if all lie under it, or else from the folder that all share.
    Paths on several Windows drives share no folder. Those of each drive are shortened together,
    and begin with the drive's name: C:/data/a.png and D:/photos/a.png become C/a.png and D/a.png.
    """
    drives: dict[str, list[str]] = {}
    for path in filter(is_absolute, values):
        drives.setdefault(Path(path).drive.upper(), []).append(path)
    names = {}
    for drive, paths in drives.items():
        common = Path(os.path.commonpath([Path(path).parent for path in paths]))
        start = base if base and common.is_relative_to(base) else common
        prefix = drive.replace(":", "").strip("\\?") if len(drives) > 1 else ""
        for path in paths:
            names[path] = Path(prefix, relative_path(Path(path), start)).as_posix()
    return [names[value] if is_absolute(value) else value for value in values]


def flattened(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested dicts, by dotted key."""
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
