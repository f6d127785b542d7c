"""The rows of a CSV file, as spreadsheets save them."""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from coilbench.checks.errors import UserError
from coilbench.io.files import plain_cell

POSE_COLUMNS = ("x", "y", "size", "width", "height")
BOX_COLUMNS = ("left", "top", "right", "bottom")
COLUMNS = ("image", "label", "angle", *POSE_COLUMNS, *BOX_COLUMNS, "iscrowd", "group")
_HEADER_LINES = 50
_THOUSANDS = re.compile(r"[1-9]\d?\.\d{3}")  # as written where the delimiter is a semicolon


def rows_of(
    path: Path, needed: Sequence[str] = ("image", "label")
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that holds anything, by column name, with its line number."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            yield from _parsed(lines, path, needed)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _parsed(
    lines: Iterator[str], path: Path, needed: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    start, delimiter, header = _header(lines, path, needed)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            line, cells = start + reader.line_num, [plain_cell(cell.strip()) for cell in cells]
            if any("\n" in c for name, c in zip(header, cells, strict=False) if name in COLUMNS):
                raise UserError(f"{path}, line {line}: a name spans lines. Is a quote unclosed?")
            if any(cells[len(header) :]):
                raise UserError(
                    f"{path}, line {line} has more cells than the header. Put quotes around "
                    f"values that hold '{delimiter}'."
                )
            edges = [c for name, c in zip(header, cells, strict=False) if name in BOX_COLUMNS]
            if delimiter == ";" and (unclear := next(filter(_THOUSANDS.fullmatch, edges), None)):
                raise UserError(
                    f"{path}, line {line}: '{unclear}' could be read two ways. Save the numbers "
                    "without a thousands separator, and with at most two decimals."
                )
            if any(cells) and [cell.lower() for cell in cells] != header:
                yield line, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UserError(f"{path}, line {start + reader.line_num}: {error}.") from error


def _header(lines: Iterator[str], path: Path, needed: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that it uses, and its names."""
    top = enumerate(itertools.islice(lines, _HEADER_LINES))
    for number, line, delimiter in ((*each, mark) for each in top for mark in ",;\t|"):
        names = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
        if set(needed) <= set(names):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [cell.strip().lower() for cell in cells]
            if twice := [name for name in COLUMNS if names.count(name) > 1]:
                raise UserError(f"{path} has two columns named '{twice[0]}'. Remove one.")
            return number + 1, delimiter, names
    columns = f"column{'s' * (len(needed) > 1)} {' and '.join(needed)}"
    raise UserError(f"{path} has no header row with the {columns}. Add one.")


def number(row: dict[str, str], column: str, where: str) -> float | None:
    """A cell's value, or None where it is empty."""
    text = row.get(column, "")
    if not text:
        return None
    whole, _, fraction = text.partition(",")
    if column != "angle" and len(fraction) == 3 and whole.lstrip("0"):
        raise UserError(f"{where}: {column} '{text}' could be read two ways. Use a decimal point.")
    try:
        value = float(text.removesuffix("°").replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(
            f"{where}: {column} '{text}' is not a number. Correct it or leave it empty."
        )
    return value
