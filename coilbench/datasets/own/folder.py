"""The dataset of a user's own images, and the checks that apply whatever its format."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.checks.settings import Bits
from coilbench.datasets.base import Data, Sample
from coilbench.datasets.checks import classes_of
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.formats.common import IGNORE_LABEL
from coilbench.datasets.own.layouts.discovery import Reader, find_splits
from coilbench.datasets.own.options import ReadOptions
from coilbench.datasets.own.paths import fold

_FORMATS = "class folders, a CSV listing, or annotations of COCO, YOLO, Pascal VOC or LabelMe"

log = logging.getLogger(__name__)


@dataclass
class Folder:
    """Class folders, a CSV listing, or annotations in one of the supported formats.

    train : the path of the training set. If it has splits, it also provides the test set.
    test : the path of the test set, which takes the place of any such split
    bits : the bit depth of 16-bit files that use fewer bits and do not say so
    label_depth : which folder on the way to an image names its class. 1 is the first below the
        given folder, and -1 is the image's own.
    exclude : one or more patterns of paths to leave out. They are as in .gitignore, but match at
        any depth and in any case.
    """

    train: str | None = None
    test: str | None = None
    bits: Bits | None = None
    label_depth: int = 1
    exclude: str | list[str] | None = None

    def load(self, data_dir: Path, seed: int) -> Data:
        if self.train is None:
            raise UserError(f"dataset=folder needs dataset.train=PATH: {_FORMATS}.")
        if self.label_depth == 0:
            raise UserError("dataset.label_depth counts folders from 1, or from -1 for the last.")
        listed = self.exclude if isinstance(self.exclude, list | tuple) else [self.exclude]
        patterns = [str(each) for each in listed if each not in (None, "")]
        matched: set[str] = set()

        def splits_at(path: Path) -> dict[str, Reader]:
            root = path.parent if path.is_file() else path
            return _readers(path, ReadOptions(root, self.bits, self.label_depth, patterns, matched))

        splits = splits_at(Path(self.train))
        if "train" not in splits and len(splits) > 1:
            raise UserError(f"{self.train} has a valid and a test split, but no train. Add one.")
        read_train, read_test = splits.pop("train", None) or splits.popitem()[1], None
        if self.test is not None:
            given = splits_at(Path(self.test))
            read_test = given.get("test") or given.get("valid") or given["train"]
        elif splits:
            read_test = splits.pop("test" if "test" in splits else "valid")
        if splits and self.test != self.train:
            log.info("Not used: the %s split of %s", " and the ".join(splits), self.train)
        data = Data(read_train(), read_test() if read_test else [], parted=False)
        if unmatched := short_list(pattern for pattern in patterns if pattern not in matched):
            log.warning("In dataset.exclude, nothing below the given folder matches %s", unmatched)
        return data


def read_samples(path: str | Path) -> list[Sample]:
    """Read a dataset without splits, in any format that `Folder` takes, with default settings."""
    return next(iter(_readers(Path(path), ReadOptions(Path(path))).values()))()


def _readers(path: Path, options: ReadOptions) -> dict[str, Reader]:
    """Return the readers of `find_splits`, each wrapped to filter and check its samples."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give {_FORMATS}.")
    splits = find_splits(path, options)
    return {split: partial(_read_checked, read, path, options) for split, read in splits.items()}


def _read_checked(read: Reader, where: Path, options: ReadOptions) -> list[Sample]:
    """Read samples, and drop excluded images and coilbench's own drawings.

    This reads every image's header, so an unsupported file is reported before any training.
    """
    samples = [s for s in read() if options.includes(cast(ImageFile, s.image).path)]
    photos = [s for s in samples if not cast(ImageFile, s.image).is_drawing]
    if drawings := len(samples) - len(photos):
        log.info("Passing over %d of coilbench's own drawings in %s", drawings, where)
    if not photos:
        raise UserError(f"{where} holds no images.")
    _check_ignored(photos, where)
    if lost := natsorted(classes_of(s for s in samples if s.boxed) - classes_of(photos)):
        raise UserError(
            f"In {where}, {short_list(map(repr, lost))} is annotated only on coilbench's own "
            "drawings, which are never learnt.\nAnnotate the original photos."
        )
    _check_spelling(classes_of(photos), where)
    return photos


def _check_ignored(samples: Sequence[Sample], where: Path) -> None:
    """Refuse a set in which a whole class is ignored, as it would vanish from the results."""
    ignored = [each for sample in samples for each in sample.objects if each.ignored]
    if lost := natsorted({each.label for each in ignored if each.label} - classes_of(samples)):
        raise UserError(
            f"Every object of {short_list(map(repr, lost))} in {where} is marked iscrowd or "
            "difficult, so none would be learnt or scored.\nSet that to 0 on the objects that "
            f"count, or name the class {IGNORE_LABEL} if its boxes are regions to ignore."
        )
    if ignored:
        log.info("%d objects or regions in %s are marked to be ignored", len(ignored), where)


def _check_spelling(labels: Iterable[str], where: Path) -> None:
    """Refuse two class names that are probably two spellings of one."""
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        if (other := spellings.setdefault(" ".join(fold(label).split()), label)) != label:
            raise UserError(
                f"{where} has the classes '{other}' and '{label}', whose names differ only in "
                "case, spaces or the coding of an accent.\nMerge them, or rename one."
            )
