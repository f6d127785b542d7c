"""YOLO datasets: a label file for each image, under labels/ or beside the image."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import (
    ImageFile,
    check_count,
    find_images,
    is_image,
    list_folder,
    walk_files,
    walk_images,
)
from coilbench.datasets.own.formats import yolo
from coilbench.datasets.own.formats.yolo import DataYaml, is_label_file, read_class_list
from coilbench.datasets.own.image_lookup import ImageIndex
from coilbench.datasets.own.paths import IMAGE_FOLDERS, SPLIT_NAMES, find_child, fold, parse_url

_YAML_SUFFIXES = (".yaml", ".yml")
# What labelImg, Label Studio, Darknet and Roboflow call the list of class names.
_CLASS_LISTS = ("classes.txt", "labels/classes.txt", "obj.names", "_darknet.labels")

log = logging.getLogger(__name__)


class YoloSet:
    """The images and label files of a YOLO dataset.

    source : the folder or the data.yaml that the dataset was found by, for messages
    data_yaml : the file that names the classes, or None if class lists do
    splits : the images of each split. One that only repeats the training images is dropped.
    stated : whether a data.yaml gives the splits. A stated split without labels is an error. Any
        other, such as a download's test images, is dropped.
    """

    def __init__(
        self, source: Path, data_yaml: DataYaml | None, splits: dict[str, list[Path]], stated: bool
    ) -> None:
        self.root, self.data_yaml = source.parent if source.is_file() else source, data_yaml
        images = [path for paths in splits.values() for path in paths]
        self.label_files = _find_label_files(images, self.root, stated)
        self.splits: dict[str, list[Path]] = {}
        for split, paths in splits.items():
            if any(path in self.label_files for path in paths):
                if split == "train" or set(paths) != set(splits.get("train", ())):
                    self.splits[split] = paths
            elif stated or split == "train":
                hint = "" if split == "train" else " If the split has no labels, delete its line."
                raise UserError(
                    f"{source} leads to no labelled images for its {split} split.\nEach image "
                    f"under images/ needs a .txt file of the same name under labels/.{hint}"
                )
            else:
                log.info("Not used, as it has no labels: the %s split of %s", split, source)

    def read(self, split: str, bits: int | None) -> list[Sample]:
        """Return the samples of one of its `splits`. `bits` is the images' bit depth."""
        paths, index = self.splits[split], ImageIndex(self.root)
        check_count(len(paths), self.root)
        rows = {
            p: yolo.read_label_file(self.label_files[p]) for p in paths if p in self.label_files
        }
        keypoints = yolo.has_keypoints([r for each in rows.values() for r in each], self.data_yaml)
        names_by_folder = self._class_names({path.parent for path in paths})
        samples, empty = [], 0
        for path in paths:
            image, names = ImageFile(path, bits), names_by_folder[path.parent]
            objects = (row.annotation(names, image, keypoints) for row in rows.get(path, ()))
            sample = index.sample(image, objects)
            if path not in rows:
                sample = replace(sample, label=self._folder_class(path.parent, names.values()))
                empty += not sample.label
            samples.append(sample)
        index.log_unannotated(empty)
        return samples

    def _class_names(self, folders: set[Path]) -> dict[Path, dict[int, str]]:
        """Return the class names for each folder of images, as labelImg writes a list into each."""
        if self.data_yaml:
            return dict.fromkeys(folders, self.data_yaml.class_names())
        names = {}
        for folder in folders:
            above = [each for each in (folder, *folder.parents) if each.is_relative_to(self.root)]
            places = [_label_folder(folder), *above, self.root.parent]
            if (file := next(filter(None, map(_find_class_list, places)), None)) is None:
                raise UserError(
                    f"{self.root} has YOLO labels. Add classes.txt, with one class name on each "
                    "line."
                )
            names[folder] = read_class_list(file)
            if not names[folder]:
                raise UserError(f"{file} is empty. Write one class name on each line.")
        return names

    def _folder_class(self, folder: Path, names: Iterable[str]) -> str:
        """Return the label of an image without a label file: that of its class folder, or ""."""
        if self.data_yaml or folder == self.root or _label_folder(folder) != folder:
            return ""
        outer = fold(folder.relative_to(self.root).parts[0])
        name = fold(folder.name) if outer in SPLIT_NAMES else outer
        return next((each for each in names if fold(each) == name and name not in SPLIT_NAMES), "")


def find_yolo_set(path: Path) -> YoloSet | None:
    """Return the YOLO dataset of a data.yaml or a folder, or None if the path is no such thing."""
    if data_yaml := _find_data_yaml(path):
        data_yaml.class_names()  # refuses YAML of another kind
        root, stated = data_yaml.path.parent, data_yaml.splits()
        splits = stated or _images_by_split(find_child(root, "images") or root)
        return YoloSet(data_yaml.path, data_yaml, splits, bool(stated))
    if path.is_file():
        return None
    images, labels = find_child(path, "images"), find_child(path, "labels")
    if not (images and labels and images.is_dir() and labels.is_dir() and _text_files(labels)):
        if not _has_labels_beside_images(path):
            return None
        images = path
    # The folder may be one split of a dataset, whose data.yaml then names its classes.
    outer = None if _find_class_list(path) else find_child(path.parent, "data.yaml")
    return YoloSet(path, DataYaml(outer) if outer else None, _images_by_split(images), stated=False)


def _find_data_yaml(path: Path) -> DataYaml | None:
    """Return a YAML file itself, or a folder's data.yaml or only data*.yaml that names classes."""
    if path.is_file():
        return DataYaml(path) if fold(path.suffix) in _YAML_SUFFIXES else None
    files = [file for file in list_folder(path) if fold(file.suffix) in _YAML_SUFFIXES]
    found = [DataYaml(file) for file in files if fold(file.name).startswith("data")]
    found = [each for each in found if {"names", "nc"} & each.content.keys()]
    found = [each for each in found if fold(each.path.stem) == "data"] or found
    if len(found) > 1:
        raise UserError(f"{path} holds {short_list(f.path.name for f in found)}. Give one of them.")
    return found[0] if found else None


def _find_class_list(folder: Path) -> Path | None:
    return next(filter(None, (find_child(folder, name) for name in _CLASS_LISTS)), None)


def _text_files(folder: Path) -> list[Path]:
    return walk_files(folder, lambda name: name.lower().endswith(".txt"))


def _has_labels_beside_images(root: Path) -> bool:
    """Whether a folder is such a YOLO dataset, and not class folders with a few label files."""
    if not (texts := _text_files(root)):
        return False
    stems = {path.with_suffix("") for path in walk_images(root)}
    beside = (file for file in texts if file.with_suffix("") in stems)
    if (first := next(filter(is_label_file, beside), None)) is None:
        return False
    folders = {fold(name) for name in first.parent.relative_to(root).parts}
    if _find_class_list(root) or folders <= {*SPLIT_NAMES, *IMAGE_FOLDERS}:
        return True
    file = _find_class_list(first.parent)
    return file is not None and folders.isdisjoint(map(fold, read_class_list(file).values()))


def _images_by_split(folder: Path) -> dict[str, list[Path]]:
    """Return a folder's images by split. Darknet calls the splits obj_train_data and so on."""
    subfolders: dict[str, list[Path]] = defaultdict(list)
    for each in filter(Path.is_dir, list_folder(folder)):
        subfolders[SPLIT_NAMES.get(re.sub("^obj_|_data$", "", fold(each.name)), "")].append(each)
    if "train" not in subfolders:
        return {"train": find_images(folder)}
    for each in filter(walk_images, subfolders.pop("", [])):
        log.info("Not used, as it is not named after a split: %s", each)
    return {split: [p for f in each for p in find_images(f)] for split, each in subfolders.items()}


def _label_folder(folder: Path) -> Path:
    """Return the folder that holds the label files of the images in `folder`.

    The last `images` in its path becomes `labels`. If that does not exist, it is `folder` itself.
    """
    for index, part in reversed(list(enumerate(folder.parts))):
        if fold(part) in IMAGE_FOLDERS:
            below = "/".join(["labels", *folder.parts[index + 1 :]])
            return find_child(Path(*folder.parts[:index]), below) or folder
    return folder


def _find_label_files(images: list[Path], root: Path, stated: bool) -> dict[Path, Path]:
    """Return the label file of each image that has one, and refuse label files that go unread.

    stated : whether a data.yaml lists the images, so that `root`/labels may hold other files too
    """
    by_folder = {f: _label_files_by_stem(f) for f in dict.fromkeys(path.parent for path in images)}
    unlabelled = {fold(path.stem) for path in images if not by_folder[path.parent]}
    if unlabelled or not stated:
        _check_no_stray_labels(root, unlabelled, None if stated else find_child(root, "labels"))
    return {path: file for path in images if (file := by_folder[path.parent].get(path.stem))}


def _check_no_stray_labels(root: Path, unlabelled: set[str], labels: Path | None) -> None:
    """Refuse a label file under `root` that is in no image's label folder.

    Only files that have the stem of an `unlabelled` image, or lie under `labels`, are checked.
    """
    label_folders = set(map(_label_folder, {path.parent for path in walk_images(root)}))
    for file in (file for file in _text_files(root) if file.parent not in label_folders):
        is_suspect = fold(file.stem) in unlabelled or (labels and file.is_relative_to(labels))
        if is_suspect and is_label_file(file):
            raise UserError(
                f"{file} is a label file, but no image leads to it.\nThe folders under labels/ "
                "must be named as those under images/. Rename the folder, or move it away."
            )


def _label_files_by_stem(folder: Path) -> dict[str, Path]:
    """Return the label files of a folder's images, by the image's stem.

    A file's name may differ from its image's in case, or be percent-encoded by Label Studio.
    """
    stems = {path.stem for path in list_folder(folder) if is_image(path.name)}
    by_folded = {fold(stem): stem for stem in sorted(stems)}
    files: dict[str, Path] = {}
    for file in list_folder(_label_folder(folder)):
        if file.suffix.lower() != ".txt" or fold(file.name) in _CLASS_LISTS:
            continue
        stem = file.stem if file.stem in stems else by_folded.get(fold(file.stem))
        stem = stem or by_folded.get(fold(parse_url(file.name).stem))
        if stem is None:
            if is_label_file(file):
                raise UserError(f"{file} has no image of that name. Add it, or remove the file.")
        elif (other := files.setdefault(stem, file)) != file:
            raise UserError(f"{other} and {file} describe the same image. Remove one.")
    return files
