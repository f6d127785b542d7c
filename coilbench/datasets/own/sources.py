"""Telling from its content what kind of images and truth a path holds."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import ModuleType

from natsort import natsorted

from coilbench.datasets.base import Sample
from coilbench.datasets.images import (
    ImageFile,
    check_count,
    entries,
    is_image,
    walk_files,
    walk_images,
)
from coilbench.datasets.own import labelme, voc
from coilbench.datasets.own.annotated import Images, content_of, folded, root_of
from coilbench.datasets.own.class_folders import read_class_folders
from coilbench.datasets.own.coco import read_coco
from coilbench.datasets.own.listing import read_listing
from coilbench.datasets.own.reading import Reading
from coilbench.datasets.own.split_folders import SPLIT_NAMES, split_folders
from coilbench.datasets.own.yolo import Yolo
from coilbench.errors import UserError, some

KINDS = "class folders, a CSV listing, or annotations of COCO, YOLO, Pascal VOC or LabelMe"

Reader = Callable[[], list[Sample]]

log = logging.getLogger(__name__)


def splits_at(path: Path, reading: Reading) -> dict[str, Reader]:
    """A reader for each of "train", "valid" and "test" that is there. A plain set is "train"."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give {KINDS}.")
    readers = _readers(path, reading)
    return {name: partial(_checked, read, path, reading) for name, read in readers.items()}


def read_samples(location: str | Path) -> list[Sample]:
    """The samples of a set without splits."""
    return next(iter(splits_at(Path(location), Reading(Path(location))).values()))()


def _readers(path: Path, reading: Reading) -> dict[str, Reader]:
    if yolo := Yolo.at(path):
        return {split: partial(yolo.read, split, reading.bits) for split in yolo.splits}
    if path.is_file():
        read = read_coco if _looks_like_json(path) else read_listing
        return {"train": partial(read, path, reading.bits)}
    inside = reading.kept(entries(path))
    if splits := split_folders(path, inside, lambda f: _annotations_in(f, reading) is not None):
        return {name: _readers(folder, reading)["train"] for name, folder in splits.items()}
    if readers := _annotated_splits(path, reading):
        return readers
    return {"train": _annotations_in(path, reading) or partial(read_class_folders, path, reading)}


def _annotated_splits(root: Path, reading: Reading) -> dict[str, Reader]:
    """Those of annotations/train and its like."""
    readers = {
        SPLIT_NAMES[folder.name.casefold()]: read
        for outer in _annotation_folders(root)
        for folder in entries(outer)
        if folder.is_dir() and folder.name.casefold() in SPLIT_NAMES
        if (read := _annotations_in(folder, reading))
    }
    return readers if "train" in readers else {}


def _annotation_folders(root: Path) -> list[Path]:
    return [
        each for each in entries(root) if each.is_dir() and each.name.casefold() == "annotations"
    ]


def _looks_like_json(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")
    return path.suffix.lower() == ".json" or start.startswith(b"{")


def _annotations_in(folder: Path, reading: Reading) -> Reader | None:
    """The reader of a folder's annotation files, if it has such."""
    kinds = {kind: files for kind in (labelme, voc) if (files := _files_of(kind, folder, reading))}
    if len(kinds) > 1:
        raise UserError(f"{folder} holds both LabelMe and Pascal VOC files. Give a folder of one.")
    for kind, files in kinds.items():
        return partial(_read_each, kind, files, folder, reading.bits)
    inside = entries(folder)
    if not any(is_image(each.name) or each.name == "images" for each in inside):
        inside = []  # a COCO file beside class folders is a note
    inside += [file for each in _annotation_folders(folder) for file in entries(each)]
    named = reading.kept(file for file in inside if file.suffix == ".json")
    files = [file for file in named if b'"categories"' in content_of(file)]
    if len(files) > 1:
        raise UserError(
            f"{folder} holds several COCO files: {some(f.name for f in files)}. Give one."
        )
    return partial(read_coco, files[0], reading.bits) if files else None


def _files_of(kind: ModuleType, folder: Path, reading: Reading) -> list[Path]:
    """A format's files. A few of them, down in class folders, are only notes."""
    named = walk_files(folder, lambda name: name.lower().endswith(kind.SUFFIX))
    found = natsorted(reading.kept(named), key=str)
    marked = {file for file in found if kind.MARK in content_of(file)}
    if not marked:
        return []
    images = reading.kept(walk_images(folder))
    outer = any(f.parent == folder or f.parent.name.casefold() == "annotations" for f in marked)
    if not outer and 2 * len(marked) < len(images):
        return []
    stems = {image.stem for image in images}  # a damaged file has no mark, and must not be missed
    return [file for file in found if file in marked or file.stem in stems]


def _read_each(kind: ModuleType, files: list[Path], folder: Path, bits: int | None) -> list[Sample]:
    check_count(len(files), folder)
    images = Images(root_of(folder), bits)
    return images.with_the_empty({file: kind.read_file(file, images) for file in files})


def _checked(read: Reader, where: Path, reading: Reading) -> list[Sample]:
    """The samples without the excluded and our own drawings, and with every header checked."""
    samples = [
        s for s in read() if not isinstance(s.image, ImageFile) or reading.keeps(s.image.path)
    ]
    photos = [s for s in samples if not (isinstance(s.image, ImageFile) and s.image.ours)]
    if drawings := len(samples) - len(photos):
        log.info("Passing over %d of coilbench's own drawings in %s", drawings, where)
    if not photos:
        raise UserError(f"{where} holds no images.")
    objects = [each for sample in photos for each in sample.objects]
    if ignored := sum(each.ignored for each in objects):
        if ignored == len(objects):
            raise UserError(
                f"Every object in {where} is marked iscrowd or difficult, so none would be learnt "
                "or scored.\nSet that to 0 on the objects that count."
            )
        log.info("%d objects in %s are marked iscrowd or difficult, and ignored", ignored, where)
    _check_spelling({each.label for each in objects}, where)
    return photos


def _check_spelling(labels: Iterable[str], where: Path) -> None:
    first: dict[str, str] = {}
    for label in sorted(labels):
        twin = first.setdefault(folded(label).strip(), label)
        if twin != label:
            raise UserError(
                f"{where} has the classes '{twin}' and '{label}', whose names differ only in case, "
                "spaces or the coding of an accent.\nMerge them, or rename one."
            )
