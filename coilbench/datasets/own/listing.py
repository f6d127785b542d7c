"""CSV listings of images: `image,label[,angle]`, and optionally the true `x,y,size`."""

import csv
import itertools
import math
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, check_count
from coilbench.errors import UserError, some
from coilbench.files import plain_cell, shortened
from coilbench.picture import Detection, Pose

COLUMNS = ("image", "label", "angle", "x", "y", "size", "width", "height")
_HEADER_LINES = 50
_ACCENT_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


def read_listing(path: Path, several: bool = False, bits: int | None = None) -> list[Sample]:
    """The listed samples, with image paths taken from the listing's folder.

    With `several`, an image has one row for each object, or one with no label if it is empty.
    """
    for count, _ in enumerate(_rows(path), 1):  # before any file is looked for
        check_count(count, path)
    samples: dict[Path, Sample] = {}
    spelling: dict[str, str] = {}
    for line, row in _rows(path):
        label = row.get("label", "")
        row["label"] = spelling.setdefault(unicodedata.normalize("NFC", label), label)
        where = f"{path}, line {line}"
        file = _file(row.get("image", ""), path.parent)
        sample = _sample(row, ImageFile(file, bits), where, several)
        earlier = samples.setdefault(file, sample)
        if several and earlier is not sample:
            samples[file] = replace(earlier, truth=earlier.truth + sample.truth)
        elif (earlier.label, earlier.angle) != (sample.label, sample.angle):
            raise UserError(
                f"{where}: {sample.name} is already listed with another label or angle. "
                "Keep one row for each image."
            )
    if not samples:
        raise UserError(f"{path} lists no images below its header.")
    if missing := [sample.name for file, sample in samples.items() if not file.is_file()]:
        raise UserError(
            f"{path} lists images that do not exist: {some(missing)}.\n"
            f"Paths are taken from the listing's folder, {path.parent}."
        )
    names = shortened([sample.name for sample in samples.values()], path.parent.absolute())
    return [replace(s, name=name) for s, name in zip(samples.values(), names, strict=True)]


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that holds anything, by column name, with its line number."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            yield from _parsed(lines, path)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _parsed(lines: Iterator[str], path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    start, delimiter, header = _header(lines, path)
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
            if any(cells) and [cell.lower() for cell in cells] != header:
                yield line, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UserError(f"{path}, line {start + reader.line_num}: {error}.") from error


def _header(lines: Iterator[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that it uses, and its names."""
    top = enumerate(itertools.islice(lines, _HEADER_LINES))
    for number, line, delimiter in ((*each, mark) for each in top for mark in ",;\t|"):
        names = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
        if "image" in names and "label" in names:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [cell.strip().lower() for cell in cells]
            if twice := [name for name in COLUMNS if names.count(name) > 1]:
                raise UserError(f"{path} has two columns named '{twice[0]}'. Remove one.")
            return number + 1, delimiter, names
    raise UserError(f"{path} has no header row with the columns image and label. Add one.")


def _file(name: str, folder: Path) -> Path:
    """A listed file. macOS and other systems spell an accent in different code points."""
    name = name.replace("\\", "/")
    spellings = (folder / unicodedata.normalize(form, name) for form in _ACCENT_FORMS)
    return next(filter(Path.is_file, itertools.chain([folder / name], spellings)), folder / name)


def _sample(row: dict[str, str], image: ImageFile, where: str, several: bool) -> Sample:
    name, label = row.get("image", ""), row.get("label", "")
    if not name or not (label or several):
        raise UserError(
            f"{where} has no {'label' if name else 'image'}. Fill in or delete the row."
        )
    angle, x, y, size, width, height = (_number(row, column, where) for column in COLUMNS[2:])
    truth: tuple[Detection, ...] = ()
    if label and x is not None and y is not None and size is not None:
        truth = (Detection(label, pose=Pose(x, y, width or size, height or size, angle or 0)),)
    elif label and several:
        raise UserError(f"{where}: an object needs its x, y and size.")
    return Sample(name, "" if several else label, image, angle, truth)


def _number(row: dict[str, str], column: str, where: str) -> float | None:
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
