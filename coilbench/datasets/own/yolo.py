"""YOLO: a text file for each image, under `labels/` or beside it, in shares of its sides."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, check_count, find_images
from coilbench.datasets.own.annotated import Images, boxed, content_of, entry, note_bare, polygons
from coilbench.datasets.own.split_folders import SPLIT_NAMES
from coilbench.errors import UserError
from coilbench.yaml_files import read_yaml

_YAML = (".yaml", ".yml")
_CLASS_FILES = ("classes.txt", "labels/classes.txt", "obj.names")
_LABEL_LINE = re.compile(rb"\s*\d+([ \t]+[-\d.e]+){4}")
_MOST_SHARE = 1.9  # of a side: beyond it, a value is in pixels

log = logging.getLogger(__name__)


@dataclass
class Yolo:
    """A set's class names by number, and the images of each split that has labels."""

    root: Path
    classes: dict[int, str]
    splits: dict[str, list[Path]]
    pose: bool  # each box is followed by keypoints

    @classmethod
    def at(cls, path: Path) -> "Yolo | None":
        """The set that a data.yaml describes, or that lies in a folder."""
        if path.is_file():
            return cls._described(path) if path.suffix.lower() in _YAML else None
        for file in sorted([*path.glob("data*.yaml"), *path.glob("data*.yml")]):
            if "names" in read_yaml(file):
                return cls._described(file)
        if (path / "images").is_dir() and any((path / "labels").rglob("*.txt")):
            images = path / "images"
        elif any((path / name).is_file() for name in _CLASS_FILES) and _has_labels_beside(path):
            images = path
        else:
            return None
        file = _class_file_near(path)
        return cls(path, _classes_in(file), _labelled(_splits_under(images), path), _is_pose(file))

    @classmethod
    def _described(cls, file: Path) -> "Yolo":
        content = read_yaml(file, as_text=True)
        splits = {}
        for key, value in content.items():
            if key in SPLIT_NAMES and value not in ("", "null", "~"):
                places = value if isinstance(value, list) else [value]
                splits[SPLIT_NAMES[key]] = [
                    p for at in places for p in _images_at(at, content, file)
                ]
        splits = splits or _splits_under(file.parent / "images")
        return cls(file.parent, _classes_in(file), _labelled(splits, file), _is_pose(file))

    def read(self, split: str, bits: int | None) -> list[Sample]:
        paths, images = self.splits[split], Images(self.root, bits)
        check_count(len(paths), self.root)
        _check_pairs(paths)
        note_bare(sum(not _labels_of(path).is_file() for path in paths), self.root)
        files = (ImageFile(path, bits) for path in paths)
        return [images.sample(image, self._objects(image)) for image in files]

    def _objects(self, image: ImageFile) -> Iterator[Annotation]:
        file = _labels_of(image.path)
        for number, line in enumerate(_lines(file) if file.is_file() else [], 1):
            if line:
                with entry(f"{file}, line {number}"):
                    yield self._object(line, image)

    def _object(self, line: str, image: ImageFile) -> Annotation:
        from supervision.dataset.formats.yolo import yolo_annotations_to_detections

        code, *values = line.split()
        values = values[:4] if self.pose else values
        if len(values) < 4:
            raise ValueError("it must be a class number, then a box of four values or a polygon")
        shares, extent = np.array(values, float), image.header.extent
        if np.abs(shares).max() > _MOST_SHARE:
            raise ValueError("its values must be shares of the image's sides, from 0 to 1")
        outlined = len(values) > 5
        if not outlined:
            shares[2:4] = np.abs(shares[2:4])
        found = yolo_annotations_to_detections([" ".join([code, *map(str, shares)])], extent, False)
        assert found.class_id is not None
        if (number := int(found.class_id[0])) not in self.classes:
            raise ValueError(f"the class number {number} has no name")
        vertices = shares[: len(shares) // 2 * 2].reshape(-1, 2) * extent
        mask = polygons([vertices]) if outlined else None
        return boxed(self.classes[number], found.xyxy[0], image, mask)


def _lines(file: Path) -> list[str]:
    with entry(file):
        return [line.strip() for line in content_of(file).decode("utf-8-sig").splitlines()]


def _is_label_file(file: Path) -> bool:
    return file.is_file() and bool(
        _LABEL_LINE.match(content_of(file).removeprefix(b"\xef\xbb\xbf"))
    )


def _has_labels_beside(folder: Path) -> bool:
    return any(_is_label_file(path.with_suffix(".txt")) for path in find_images(folder))


def _is_pose(file: Path) -> bool:
    return file.suffix.lower() in _YAML and "kpt_shape" in read_yaml(file)


def _classes_in(file: Path) -> dict[int, str]:
    if file.suffix.lower() not in _YAML:
        return {number: name for number, name in enumerate(_lines(file)) if name}
    names = read_yaml(file, as_text=True).get("names")
    if not (names and isinstance(names, list | dict)):
        raise UserError(f"{file} is not a YOLO data.yaml: it lacks the list of class `names`.")
    with entry(f"{file}, names"):
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(number): name for number, name in pairs}


def _class_file_near(folder: Path) -> Path:
    """A folder's own, or that of the set of which it is a split."""
    for place in (folder, folder.parent):
        for file in (place / name for name in (*_CLASS_FILES, "data.yaml")):
            if file.is_file():
                return file
    raise UserError(f"{folder} has YOLO labels. Add classes.txt, with one class name on each line.")


def _splits_under(folder: Path) -> dict[str, list[Path]]:
    """Darknet calls them obj_train_data and so on."""
    inside = {re.sub("^obj_|_data$", "", f.name.casefold()): f for f in folder.glob("*/")}
    named = {SPLIT_NAMES[name]: each for name, each in inside.items() if name in SPLIT_NAMES}
    folders = named if "train" in named else {"train": folder}
    return {split: find_images(each) for split, each in folders.items()}


def _labelled(splits: dict[str, list[Path]], where: Path) -> dict[str, list[Path]]:
    """Without a split that has no labels, or that only repeats the training images."""
    kept = {
        split: paths
        for split, paths in splits.items()
        if any(_labels_of(path).is_file() for path in paths)
        and (split == "train" or paths != splits.get("train"))
    }
    if not kept or ("train" in splits and "train" not in kept):
        raise UserError(
            f"{where} leads to no labelled images. Each image under images/ needs a .txt file of "
            "the same name under labels/."
        )
    return kept


def _images_at(written: Any, content: dict[str, Any], file: Path) -> list[Path]:
    """The images of one entry of a data.yaml: a folder, or a text file that lists them."""
    base = str(content.get("path") or "").replace("\\", "/")
    place = _located(str(written), [file.parent / base, file.parent])
    if place is None:  # downloads name splits that they do not hold
        log.info("%s names %s, which is not there", file, written)
        return []
    if place.is_dir():
        return find_images(place)
    images, paths = Images(file.parent, None), []
    for number, line in enumerate(_lines(place), 1):
        with entry(f"{place}, line {number}"):
            paths += [images.find(line, place, place.parent).path] if line else []
    return paths


def _located(written: str, bases: list[Path]) -> Path | None:
    """The path from one of the bases. Exports begin it with folders that are no longer there."""
    parts = PurePosixPath(written.replace("\\", "/")).parts
    inside = [part for part in parts if part != ".."]
    shortened = [inside[start:] for start in range(1, len(inside))]
    tried = (base.joinpath(*each) for each in (inside, parts, *shortened) for base in bases)
    return next(filter(Path.exists, tried), None)


def _labels_of(image: Path) -> Path:
    """The last `images` in its path becomes `labels`; without one, the file lies beside it."""
    parts = list(image.with_suffix(".txt").parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts) if Path(*parts).parent.is_dir() else image.with_suffix(".txt")


def _check_pairs(paths: list[Path]) -> None:
    """Refuse labels whose image is missing, as its objects would silently go unscored."""
    for images, labels in {(path.parent, _labels_of(path).parent) for path in paths}:
        present = {path.stem for path in images.iterdir()}
        for file in sorted(labels.glob("[!.]*.txt")):
            if file.stem not in present and _is_label_file(file):
                raise UserError(f"{file} has no image of that name. Add it, or remove the file.")
