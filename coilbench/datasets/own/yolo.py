"""YOLO sets: a label file for each image, under `labels/` or beside it."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.datasets.images import (
    ImageFile,
    check_count,
    entries,
    find_images,
    walk_images,
)
from coilbench.datasets.own import yolo_labels, yolo_yaml
from coilbench.datasets.own.annotated import child_named, folded, lines_of, note_unannotated
from coilbench.datasets.own.image_lookup import IMAGE_FOLDERS, Images
from coilbench.datasets.own.split_folders import SPLIT_NAMES
from coilbench.datasets.own.yolo_files import class_file_in, label_files, label_folder, text_files
from coilbench.datasets.own.yolo_labels import is_label_file

log = logging.getLogger(__name__)


@dataclass
class Yolo:
    """A YOLO set.

    splits : the images of each split that has labels
    labels : the label file of each image that has one
    data_yaml : the file that names the classes, unless text files do
    """

    root: Path
    data_yaml: Path | None
    splits: dict[str, list[Path]] = field(default_factory=dict)
    labels: dict[Path, Path] = field(default_factory=dict)

    @classmethod
    def at(cls, path: Path) -> "Yolo | None":
        """The set that a data.yaml describes or that lies in a folder, or None if there is none."""
        if path.is_file():
            return cls._described(path) if path.suffix.lower() in yolo_yaml.SUFFIXES else None
        if file := yolo_yaml.data_yaml_in(path):
            return cls._described(file)
        images, labels = child_named(path, "images"), child_named(path, "labels")
        if not (images and labels and images.is_dir() and labels.is_dir() and text_files(labels)):
            if not _has_labels_beside_images(path):
                return None
            images = path
        # The folder may be one split of a set, whose data.yaml then names its classes.
        file = None if class_file_in(path) else child_named(path.parent, "data.yaml")
        return cls(path, file)._with_splits(_splits_under(images), path, stated=False)

    @classmethod
    def _described(cls, file: Path) -> "Yolo":
        yolo_yaml.class_names(file)  # refuses YAML of another kind
        stated = yolo_yaml.stated_splits(file)
        splits = stated or _splits_under(child_named(file.parent, "images") or file.parent)
        return cls(file.parent, file)._with_splits(splits, file, stated=bool(stated))

    def read(self, split: str, bits: int | None) -> list[Sample]:
        """The samples of one of its `splits`."""
        paths, images = self.splits[split], Images(self.root, bits)
        check_count(len(paths), self.root)
        rows = {p: yolo_labels.rows_of(self.labels[p]) for p in paths if p in self.labels}
        pose = self._has_keypoints([row for of_image in rows.values() for row in of_image])
        classes = self._classes_by_folder({path.parent for path in paths})
        samples, empty = [], 0
        for path in paths:
            image, names = ImageFile(path, bits), classes[path.parent]
            objects = (yolo_labels.annotation(r, names, image, pose) for r in rows.get(path, ()))
            sample = images.sample(image, objects)
            if path not in rows:
                sample = replace(sample, label=self._class_of_folder(path.parent, names.values()))
                empty += not sample.label
            samples.append(sample)
        note_unannotated(empty, self.root)
        return samples

    def _with_splits(self, splits: dict[str, list[Path]], where: Path, stated: bool) -> "Yolo":
        """Itself with these splits and their label files.

        A split that only repeats the training images is dropped. So is one without labels, such as
        a download's test images, unless a data.yaml has `stated` it.
        """
        labels = label_files(
            (path for paths in splits.values() for path in paths), self.root, stated
        )
        kept = {}
        for split, paths in splits.items():
            if any(path in labels for path in paths):
                if split == "train" or set(paths) != set(splits.get("train", ())):
                    kept[split] = paths
            elif stated or split == "train":
                raise UserError(
                    f"{where} leads to no labelled images for its {split} split.\nEach image under "
                    "images/ needs a .txt file of the same name under labels/"
                    + ". If the split has no labels, delete its line" * (split != "train")
                    + "."
                )
            else:
                log.info("Not used, as it has no labels: the %s split of %s", split, where)
        return replace(self, splits=kept, labels=labels)

    def _has_keypoints(self, rows: list[yolo_labels.Row]) -> bool:
        if self.data_yaml and yolo_yaml.has_keypoints(self.data_yaml):
            return True
        if yolo_labels.have_visibility_flags(rows):
            return True
        if not self.data_yaml:
            yolo_labels.refuse_possible_keypoints(rows)
        return False

    def _classes_by_folder(self, folders: set[Path]) -> dict[Path, dict[int, str]]:
        """The class names for the images of each folder: labelImg writes a list into each."""
        if self.data_yaml:
            return dict.fromkeys(folders, yolo_yaml.class_names(self.data_yaml))
        classes = {}
        for folder in folders:
            above = [each for each in (folder, *folder.parents) if each.is_relative_to(self.root)]
            places = [label_folder(folder), *above, self.root.parent]
            if (file := next(filter(None, map(class_file_in, places)), None)) is None:
                raise UserError(
                    f"{self.root} has YOLO labels. Add classes.txt, with one class name on each "
                    "line."
                )
            classes[folder] = {number: name for number, name in enumerate(lines_of(file)) if name}
        return classes

    def _class_of_folder(self, folder: Path, names: Iterable[str]) -> str:
        """The class that an image without a label file shows: in class folders, its folder's."""
        if self.data_yaml or folder == self.root or label_folder(folder) != folder:
            return ""
        outer = folded(folder.relative_to(self.root).parts[0])
        own = folded(folder.name) if outer in SPLIT_NAMES else outer
        return next((n for n in names if folded(n) == own and own not in SPLIT_NAMES), "")


def _has_labels_beside_images(root: Path) -> bool:
    """Whether a folder is such a YOLO set, and not class folders that hold a few label files."""
    if not (texts := text_files(root)):
        return False
    stems = {path.with_suffix("") for path in walk_images(root)}
    beside = (file for file in texts if file.with_suffix("") in stems)
    if (first := next(filter(is_label_file, beside), None)) is None:
        return False
    if class_file_in(root):
        return True
    folders = {folded(name) for name in first.parent.relative_to(root).parts}
    if folders <= {*SPLIT_NAMES, *IMAGE_FOLDERS}:
        return True
    file = class_file_in(first.parent)
    return file is not None and folders.isdisjoint(map(folded, lines_of(file)))


def _splits_under(folder: Path) -> dict[str, list[Path]]:
    """The images of a folder, by split. Darknet calls the splits obj_train_data and so on."""
    named: dict[str, list[Path]] = defaultdict(list)
    others: list[Path] = []
    for each in filter(Path.is_dir, entries(folder)):
        split = SPLIT_NAMES.get(re.sub("^obj_|_data$", "", folded(each.name)))
        (named[split] if split else others).append(each)
    if "train" not in named:
        return {"train": find_images(folder)}
    for each in filter(walk_images, others):
        log.info("Not used, as it is not named after a split: %s", each)
    return {split: [p for f in found for p in find_images(f)] for split, found in named.items()}
