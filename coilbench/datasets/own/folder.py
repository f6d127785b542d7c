"""The dataset of a user's own images, and the checks that apply whatever its format."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, cast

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
from coilbench.io.files import shorten_paths

_FORMATS = "class folders, a CSV listing, or annotations of COCO, YOLO, Pascal VOC or LabelMe"

log = logging.getLogger(__name__)


@dataclass
class Folder:
    """Class folders, a CSV listing, or annotations in one of the supported formats.

    train : the path of the training set, or several. One with splits also provides test images.
    test : the path of the test set, or several, which take the place of any such split
    bits : the bit depth of 16-bit files that use fewer bits and do not say so
    label_depth : which folder on the way to an image names its class. 1 is the first below the
        given folder, and -1 is the image's own.
    exclude : one or more patterns of paths to leave out. They are as in .gitignore, but match at
        any depth and in any case.
    """

    train: str | Sequence[str] | None = None
    test: str | Sequence[str] | None = None
    bits: Bits | None = None
    label_depth: int = 1
    exclude: str | list[str] | None = None

    def load(self, data_dir: Path, seed: int) -> Data:
        if self.train is None:
            raise UserError(f"dataset=folder needs dataset.train=PATH: {_FORMATS}.")
        matched: set[str] = set()
        train, test = dict[str, Reader](), dict[str, Reader]()
        for path in _as_list(self.train):
            splits = self._splits_at(path, matched)
            if "train" not in splits and len(splits) > 1:
                raise UserError(f"{path} has a valid and a test split, but no train. Add one.")
            train[path] = splits.pop("train" if "train" in splits else next(iter(splits)))
            if splits and self.test is None:
                test[path] = splits.pop("test" if "test" in splits else "valid")
            if splits and self.test != self.train:
                log.info("Not used: the %s split of %s", " and the ".join(splits), path)
        test = test or self._test_readers(matched)
        data = Data(_joined(train), _joined(test), parted=False)
        if unmatched := short_list(p for p in self._patterns if p not in matched):
            log.warning("In dataset.exclude, nothing below the given folder matches %s", unmatched)
        return data

    def test_samples(self) -> list[Sample]:
        """Read `test` alone."""
        return _joined(self._test_readers(set()))

    def validation_samples(self) -> list[Sample]:
        """Read `test` for tuning. Of a dataset with splits, only the valid split may serve."""
        readers = {}
        for path in _as_list(self.test):
            splits = self._splits_at(path, set())
            if len(splits) > 1 and "valid" not in splits:
                raise UserError(
                    f"{path} has a train and a test split, but no valid.\n"
                    "Give images that are neither trained nor tested on."
                )
            readers[path] = splits["valid" if "valid" in splits else next(iter(splits))]
        return _joined(readers)

    @property
    def _patterns(self) -> list[str]:
        return [str(each) for each in _as_list(self.exclude) if each not in (None, "")]

    def _test_readers(self, matched: set[str]) -> dict[str, Reader]:
        by_path = {path: self._splits_at(path, matched) for path in _as_list(self.test)}
        return {p: s.get("test") or s.get("valid") or s["train"] for p, s in by_path.items()}

    def _splits_at(self, text: str, matched: set[str]) -> dict[str, Reader]:
        if self.label_depth == 0:
            raise UserError("dataset.label_depth counts folders from 1, or from -1 for the last.")
        path = Path(text)
        root = path.parent if path.is_file() else path
        options = ReadOptions(root, self.bits, self.label_depth, self._patterns, matched)
        return _readers(path, options)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _joined(readers: dict[str, Reader]) -> list[Sample]:
    """Read the samples of several sources, by their paths, as one set.

    With more than one source, each image's name begins with that of its source's folder. An image
    that a later source has too is taken from that one, so that corrections prevail.
    """
    if len(readers) < 2:
        return [sample for read in readers.values() for sample in read()]
    paths = [Path(path).absolute() for path in readers]
    folders = shorten_paths([str(path.parent if path.is_file() else path) for path in paths])
    samples: list[Sample] = []
    for folder, read in zip(folders, readers.values(), strict=True):
        new = [replace(s, name=str(PurePosixPath(folder, s.name))) for s in read()]
        files = set(map(_file_of, new))
        samples = [sample for sample in samples if _file_of(sample) not in files] + new
    check_spelling(classes_of(samples), f"The union of {short_list(readers)}")
    return samples


def _file_of(sample: Sample) -> Path:
    return cast(ImageFile, sample.image).path.resolve()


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
    check_spelling(classes_of(photos), where)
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


def check_spelling(labels: Iterable[str], where: object) -> None:
    """Refuse two class names that are probably two spellings of one."""
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        if (other := spellings.setdefault(" ".join(fold(label).split()), label)) != label:
            raise UserError(
                f"{where} has the classes '{other}' and '{label}', whose names differ only in "
                "case, spaces or the coding of an accent.\nMerge them, or rename one."
            )
