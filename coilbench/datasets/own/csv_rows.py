"""Parsing the CSV of a listing, in the forms that spreadsheets save."""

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

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 50  # the header must be within this many lines, below any title rows
# Where the delimiter is a semicolon, the dot in 1.300 may be a thousands separator.
_THOUSANDS = re.compile(r"[1-9]\d?\.\d{3}")


def read_rows(
    path: Path, required: Sequence[str] = ("image", "label")
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells, by lower-case column name, of each non-empty row.

    required : the columns that the header must have. It is found by them, and so is the delimiter.
    """
    try:
        with path.open(encoding="utf-8-sig") as lines:
            yield from _parse_rows(lines, path, required)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _parse_rows(
    lines: Iterator[str], path: Path, required: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    start, delimiter, header = _find_header(lines, path, required)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            line, cells = start + reader.line_num, [plain_cell(cell.strip()) for cell in cells]
            _check_cells(cells, header, delimiter, f"{path}, line {line}")
            if any(cells) and [cell.lower() for cell in cells] != header:  # a header may repeat
                yield line, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UserError(f"{path}, line {start + reader.line_num}: {error}.") from error


def _find_header(
    lines: Iterator[str], path: Path, required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Read up to the header, and return its line number, its delimiter and its column names."""
    for number, line in enumerate(itertools.islice(lines, _MAX_HEADER_LINE), 1):
        for delimiter in _DELIMITERS:
            names = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if set(required) <= set(names):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                names = [cell.strip().lower() for cell in cells]
                if twice := [name for name in COLUMNS if names.count(name) > 1]:
                    raise UserError(f"{path} has two columns named '{twice[0]}'. Remove one.")
                return number, delimiter, names
    columns = f"column{'s' * (len(required) > 1)} {' and '.join(required)}"
    raise UserError(f"{path} has no header row with the {columns}. Add one.")


def _check_cells(cells: list[str], header: list[str], delimiter: str, where: str) -> None:
    """Refuse a row that would otherwise be misread."""
    named = list(zip(header, cells, strict=False))
    if any("\n" in cell for column, cell in named if column in COLUMNS):
        raise UserError(f"{where}: a name spans lines. Is a quote unclosed?")
    if any(cells[len(header) :]):
        raise UserError(
            f"{where} has more cells than the header. Put quotes around values that hold "
            f"'{delimiter}'."
        )
    for column, cell in named:
        if delimiter == ";" and column in BOX_COLUMNS and _THOUSANDS.fullmatch(cell):
            raise UserError(
                f"{where}: '{cell}' could be read two ways. Save the numbers without a thousands "
                "separator, and with at most two decimals."
            )


def parse_number(row: dict[str, str], column: str, where: str) -> float | None:
    """Return the number in a row's `column`, or None if the cell is empty or missing.

    A decimal comma is accepted unless it could be a thousands separator. Errors name `where`.
    """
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
