"""Telling from its content what kind of images and truth a path holds."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.checks import classes_of
from coilbench.datasets.images import ImageFile, entries, is_image
from coilbench.datasets.own import coco
from coilbench.datasets.own.annotated import IGNORE_LABEL, folded, mentions
from coilbench.datasets.own.class_folders import read_class_folders
from coilbench.datasets.own.image_lookup import ANNOTATION_FOLDER, IMAGE_FOLDERS
from coilbench.datasets.own.listing import read_listing
from coilbench.datasets.own.per_image import AnnotationFiles
from coilbench.datasets.own.reading import Reading
from coilbench.datasets.own.split_folders import SPLIT_NAMES, split_folders
from coilbench.datasets.own.yolo import Yolo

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


def _readers(path: Path, reading: Reading, is_split: bool = False) -> dict[str, Reader]:
    """As `splits_at`. A folder that `is_split` itself is not divided by ImageSets/Main."""
    if yolo := Yolo.at(path):
        return {split: partial(yolo.read, split, reading.bits) for split in yolo.splits}
    if path.is_file():
        read = coco.read_coco if _looks_like_json(path) else read_listing
        return {"train": partial(read, path, reading.bits)}
    inside = reading.kept(entries(path))
    if splits := split_folders(path, inside, lambda f: _annotations_in(f, reading) is not None):
        return {name: _readers(folder, reading, True)["train"] for name, folder in splits.items()}
    if readers := _annotated_splits(path, reading):
        return readers
    if files := AnnotationFiles.at(path, reading):
        listed = {} if is_split else files.listed_splits()
        return {name: samples.copy for name, samples in listed.items()} or {"train": files.read}
    return {"train": _coco_in(path, reading) or partial(read_class_folders, path, reading)}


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
        each for each in entries(root) if each.is_dir() and folded(each.name) == ANNOTATION_FOLDER
    ]


def _looks_like_json(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")
    return path.suffix.lower() == ".json" or start.startswith(b"{")


def _annotations_in(folder: Path, reading: Reading) -> Reader | None:
    """The reader of a folder's annotation files, if it has such."""
    files = AnnotationFiles.at(folder, reading)
    return files.read if files else _coco_in(folder, reading)


def _coco_in(folder: Path, reading: Reading) -> Reader | None:
    """The reader of the COCO file in a folder, or in its `annotations` folder."""

    def json_files(paths: Iterable[Path]) -> list[Path]:
        return reading.kept(p for p in paths if p.suffix.lower() == ".json" and p.is_file())

    inside = entries(folder)
    if any(is_image(each.name) or folded(each.name) in IMAGE_FOLDERS for each in inside):
        files = [file for file in json_files(inside) if mentions(file, coco.MARK)]
    else:
        files = list(filter(coco.describes_subfolders, json_files(inside)))
    below = json_files(file for each in _annotation_folders(folder) for file in entries(each))
    files += [file for file in below if mentions(file, coco.MARK)]
    if len(files) > 1:
        raise UserError(
            f"{folder} holds several COCO files: {short_list(f.name for f in files)}. Give one."
        )
    return partial(coco.read_coco, files[0], reading.bits) if files else None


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
    _check_ignored(photos, where)
    if lost := natsorted(classes_of(s for s in samples if s.boxed) - classes_of(photos)):
        raise UserError(
            f"In {where}, {short_list(map(repr, lost))} is annotated only on coilbench's own "
            "drawings, "
            "which are never learnt.\nAnnotate the original photos."
        )
    _check_spelling(classes_of(photos), where)
    return photos


def _check_ignored(samples: Sequence[Sample], where: Path) -> None:
    """Refuse a set in which a whole class is ignored, as it would vanish from the results."""
    ignored = [each for sample in samples for each in sample.objects if each.ignored]
    if lost := natsorted({each.label for each in ignored if each.label} - classes_of(samples)):
        raise UserError(
            f"Every object of {short_list(map(repr, lost))} in {where} is marked iscrowd or "
            "difficult, "
            "so none would be learnt or scored.\nSet that to 0 on the objects that count, or name "
            f"the class {IGNORE_LABEL} if its boxes are regions to ignore."
        )
    if ignored:
        log.info("%d objects or regions in %s are marked to be ignored", len(ignored), where)


def _check_spelling(labels: Iterable[str], where: Path) -> None:
    first: dict[str, str] = {}
    for label in sorted(labels):
        twin = first.setdefault(" ".join(folded(label).split()), label)
        if twin != label:
            raise UserError(
                f"{where} has the classes '{twin}' and '{label}', whose names differ only in case, "
                "spaces or the coding of an accent.\nMerge them, or rename one."
            )
