"""Helpers for coilbench's own files: atomic writes, JSON, CSV, and paths that are safe to share."""

import csv
import hashlib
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
"""Marks the drawings, plots and videos that coilbench writes. An image's Software tag holds it."""
SVG_MARK = f"<dc:title>{SIGNATURE}</dc:title>"
"""The form that the signature takes in an SVG file."""

UNFINISHED = ".unfinished"
"""The name of a file that marks an incomplete run's folder, which a later run may overwrite."""

_FORMULA_PREFIXES = ("=", "+", "-", "@")  # a spreadsheet evaluates a cell that starts with one


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary binary file, and rename it to `path` if the block ends without an error.

    Missing parent folders are created.
    """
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


def file_sha256(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def user_folder(kind: str, given: str | Path | None = None) -> Path:
    """Return the folder for the `kind` "data" or "cache".

    It is `given`, or else COILBENCH_DATA or COILBENCH_CACHE, or else the platform's default.
    """
    default = {"data": platformdirs.user_data_dir, "cache": platformdirs.user_cache_dir}[kind]
    chosen = given or os.environ.get(f"COILBENCH_{kind.upper()}")
    return Path(chosen or default("coilbench")).expanduser()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    """Write JSON atomically. NaN and infinity raise a `ValueError`."""
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Return the content of a run's JSON file, or raise a `UserError` if it is damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}\nCopy the run's folder again.") from error


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Format rows as CSV, with each cell escaped by `safe_cell`."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(safe_cell, row) for row in rows)
    return buffer.getvalue()


def safe_cell(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell


def plain_cell(cell: str) -> str:
    """Remove the apostrophe that `safe_cell` adds."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_PREFIXES) else cell


def is_absolute(value: Any) -> bool:
    """Whether a value is a string that holds an absolute path. A lone slash does not count."""
    return isinstance(value, str) and Path(value).is_absolute() and bool(Path(value).name)


def relative_path(path: Path, start: Path) -> str:
    """Return the path from the folder `start` to `path`, with forward slashes.

    No such path leads from one Windows drive to another, so there the absolute path is returned.
    """
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(os.path.abspath(path)).as_posix()  # noqa: PTH100 (it also removes "..")


def shorten_paths(values: Sequence[Any], base: Path | None = None) -> list[Any]:
    """Return the values with their absolute paths made relative, for a file that users may share.

    The paths start from `base` if all lie under it, or else from their deepest common folder.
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


def flatten_keys(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of nested dicts with their dotted keys: {"a": {"b": 1}} gives ("a.b", 1)."""
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from flatten_keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
