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

from coilbench.errors import UserError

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


def shortened(values: Sequence[Any], base: Path | None = None) -> list[Any]:
    """The values, for a file that users share, with no absolute path among them.

    Such paths are taken from `base` if all lie under it, or else from the folder that all share.
    """
    folders = [Path(value).parent for value in values if is_absolute(value)]
    if not folders:
        return list(values)
    common = Path(os.path.commonpath(folders))
    start = base if base and common.is_relative_to(base) else common
    return [Path(v).relative_to(start).as_posix() if is_absolute(v) else v for v in values]


def flattened(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested dicts, by dotted key."""
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
