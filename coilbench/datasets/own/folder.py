"""A user's own images, in class folders or a CSV listing."""

import logging
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from natsort import natsorted

from coilbench.datasets.base import Data, Sample
from coilbench.datasets.images import (
    ImageFile,
    check_count,
    find_images,
    is_clutter,
    is_drawing,
    is_image,
    walk_images,
)
from coilbench.datasets.own.listing import read_listing
from coilbench.errors import UserError, some
from coilbench.evaluation import split
from coilbench.files import UNFINISHED
from coilbench.settings import Between, Bits

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}

log = logging.getLogger(__name__)


@dataclass
class Folder:
    """Without `test`, `test_share` of each class is held out, and the model is refitted on all.

    bits : the depth of 16-bit files that do not state theirs
    """

    train: str | None = None
    test: str | None = None
    test_share: Annotated[float, Between(0, 0.9)] = 0.25
    bits: Bits | None = None
    n_jobs: int | None = None

    def load(self, data_dir: Path, seed: int) -> Data:
        if self.train is None:
            raise UserError(
                "dataset=folder needs dataset.train=PATH: a folder with one subfolder for each "
                "class, or a CSV listing with the columns image and label."
            )
        splits = _splits(Path(self.train))
        train_at, test_at = splits.get("train", self.train), _test_part(splits)
        if self.test is not None:
            test_at = _test_part(_splits(Path(self.test))) or Path(self.test)
        if unused := [path.name for path in splits.values() if path not in (train_at, test_at)]:
            log.info("Not used: %s/ in %s", "/ and ".join(unused), self.train)
        train = read_samples(train_at, bits=self.bits)
        if test_at is None:
            return split.held_out(train, self.test_share, seed, self.n_jobs)
        return split.given(train, read_samples(test_at, bits=self.bits), self.n_jobs)


def read_samples(
    location: str | Path, several: bool = False, bits: int | None = None
) -> list[Sample]:
    """The samples of a folder of class folders, or of a listing, with every header checked."""
    path = Path(location)
    if path.is_file():
        samples = _without_drawings(read_listing(path, several, bits), path)
    elif path.is_dir():
        samples = _in_class_folders(path, bits)
    else:
        raise UserError(f"{path} does not exist. Give a folder of class folders or a CSV listing.")
    _check_spelling({s.label for s in samples} | {o.label for s in samples for o in s.truth}, path)
    return samples


def _entries(folder: Path) -> list[Path]:
    return natsorted((e for e in folder.iterdir() if not is_clutter(e.name)), key=str)


def _in_class_folders(root: Path, bits: int | None) -> list[Sample]:
    entries = _entries(root)
    images = [entry for entry in entries if entry.is_file() and is_image(entry.name)]
    if loose := [path.name for path in images if not is_drawing(path)]:
        raise UserError(
            f"{root} holds images outside any class folder: {some(loose)}.\n"
            "Move each into a subfolder that is named after its class."
        )
    samples = []
    for folder in filter(Path.is_dir, entries):
        paths = find_images(folder)
        if not paths and not _holds_runs(folder):
            raise UserError(f"The class '{folder.name}' is empty: {folder} holds no images.")
        names = (path.relative_to(root).as_posix() for path in paths)
        samples += [Sample(name, folder.name, ImageFile(root / name, bits)) for name in names]
        check_count(len(samples), root)
    if not (samples := _without_drawings(samples, root)):
        raise UserError(f"{root} has no class folders. Make one subfolder for each class.")
    return samples


def _without_drawings(samples: list[Sample], where: Path) -> list[Sample]:
    photos = [s for s in samples if not (isinstance(s.image, ImageFile) and s.image.header.ours)]
    if drawings := len(samples) - len(photos):
        log.info("Passing over %d of coilbench's own drawings in %s", drawings, where)
    return photos


def _holds_photos(folder: Path) -> bool:
    return not all(map(is_drawing, walk_images(folder)))


def _holds_runs(folder: Path) -> bool:
    return any(path.name in ("model.npz", UNFINISHED) for path in folder.rglob("*"))


def _splits(root: Path) -> dict[str, Path]:
    """The folders "train", "valid" and "test", where such lie above the classes.

    One such name among folders of the same depth is a class: there are toy trains.
    """
    folders = [entry for entry in _entries(root) if entry.is_dir()] if root.is_dir() else []
    named = [folder for folder in folders if folder.name.casefold() in _SPLITS]
    nested = [folder for folder in named if _has_classes(folder)]
    if not nested and len(named) < 2:
        return {}
    others = [folder for folder in folders if folder not in named and _holds_photos(folder)]
    if others and len(nested) < 2 and (not nested or any(map(_has_classes, others))):
        return {}
    splits = {_SPLITS[folder.name.casefold()]: folder for folder in named}
    if others or len(splits) < len(named) or splits.get("train") not in nested:
        raise UserError(
            f"{root} holds {some(f'{f.name}/' for f in [*named, *others])}, which could be splits "
            "or classes.\nGive dataset.train and dataset.test a folder of class folders each, or "
            "rename a class that has a split's name."
        )
    return splits


def _has_classes(folder: Path) -> bool:
    return any(entry.is_dir() for entry in _entries(folder))


def _test_part(splits: dict[str, Path]) -> Path | None:
    """The test split, or else the validation split. A download's test images may lack labels."""
    labelled = [splits[n] for n in ("test", "valid") if n in splits and _has_classes(splits[n])]
    return labelled[0] if labelled else None


def _check_spelling(labels: Iterable[str], where: Path) -> None:
    first: dict[str, str] = {}
    for label in sorted(labels):
        twin = first.setdefault(unicodedata.normalize("NFC", label).casefold().strip(), label)
        if twin != label:
            raise UserError(
                f"{where} has the classes '{twin}' and '{label}', whose names differ only in case, "
                "spaces or the coding of an accent.\nMerge them, or rename one."
            )
