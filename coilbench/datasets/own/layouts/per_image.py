"""Folders with one LabelMe or Pascal VOC file for each image.

Annotation tools write no file for an image without objects, so such an image is normally read as
empty. But users also annotate some of the images in class folders, and an image without a file
then shows its folder's class. Much of this module tells these two cases apart.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, is_drawing, walk_files
from coilbench.datasets.own.formats import common, labelme, voc
from coilbench.datasets.own.image_lookup import ImageIndex
from coilbench.datasets.own.layouts.class_folders import class_and_subfolder
from coilbench.datasets.own.options import ReadOptions
from coilbench.datasets.own.paths import (
    ANNOTATION_FOLDER,
    IMAGE_FOLDERS,
    SPLIT_NAMES,
    dataset_root,
    fold,
)

log = logging.getLogger(__name__)


@dataclass
class PerImageSet:
    """The annotation `files` in and under `folder`.

    parser : the module of their format, with `SUFFIX`, `MARKER`, `read_file` and `read_labels`
    index : the images that they may refer to
    """

    parser: ModuleType
    files: list[Path]
    folder: Path
    index: ImageIndex
    options: ReadOptions

    def read(self) -> list[Sample]:
        """Return the samples of all the images, with and without a file, in natural order."""
        samples: dict[Path, Sample] = {}
        files: dict[Path, Path] = {}
        for file in self.files:
            image, objects = self.parser.read_file(file, self.index)
            samples[image.path] = sample = self.index.sample(image, objects)
            if (other := files.setdefault(image.path, file)) != file:
                raise UserError(f"{other} and {file} both describe {sample.name}. Remove one.")
        self.index.check_matches(self.folder)
        stems = {path.with_suffix("") for path in samples}
        others = [
            p for p in self.options.included(self.index.paths) if p.with_suffix("") not in stems
        ]
        labelled = self._label_by_folder(samples, others)
        empty = self._empty_samples(samples, [path for path in others if path not in labelled])
        return natsorted((samples | empty | labelled).values(), key=lambda sample: sample.name)

    def read_image_sets(self) -> dict[str, list[Sample]]:
        """Return the samples of each split under ImageSets/Main, or {} if there are no lists."""
        shared = Path(os.path.commonpath([file.parent for file in self.files]))
        lists = voc.find_image_sets(self.index.root) or voc.find_image_sets(dataset_root(shared))
        if not lists:
            return {}
        excluded = [self.index.name(p) for p in self.index.paths if not self.options.includes(p)]
        return voc.split_samples(lists, self.read(), excluded)

    def _empty_samples(self, annotated: Iterable[Path], others: list[Path]) -> dict[Path, Sample]:
        """Return samples without objects for the `others` that lie beside an annotated image."""
        folders, stems = {path.parent for path in annotated}, {path.stem for path in annotated}
        empty = [path for path in others if path.parent in folders]
        self.index.log_unannotated(len(empty))
        # Folders of masks or previews, which repeat the images' stems, are not worth a message.
        unused = {p.parent for p in others if p.parent not in folders and p.stem not in stems}
        if names := natsorted(
            self.index.name(f) for f in unused if fold(f.name) not in SPLIT_NAMES
        ):
            log.info("Not used, as no image there has an annotation file: %s", short_list(names))
        return {path: self.index.sample(ImageFile(path, self.index.bits)) for path in empty}

    def _label_by_folder(
        self, annotated: dict[Path, Sample], others: list[Path]
    ) -> dict[Path, Sample]:
        """If the images lie in class folders, label the `others`, which have no file, by folder.

        Returns their samples together with the `annotated` ones, all with the `subfolder` tag of
        class folders. Returns {} if there is nothing to label.
        """
        if not others:
            return {}
        index, depth = self.index, self.options.label_depth
        places = {path: _locate(index.name(path), depth) for path in [*annotated, *others]}
        labels: dict[str, set[str]] = defaultdict(set)
        for path, sample in annotated.items():
            labels[places[path].folder] |= sample.labels
        with_objects = {folder: found for folder, found in labels.items() if found}
        classes = _folders_named_after_labels(with_objects)
        if not (classes or (len(with_objects) > 1 and _has_one_label_each(with_objects))):
            return {}
        bases = {places[path].base for path in annotated}
        photos = {
            p: places[p].folder for p in others if places[p].base in bases and not is_drawing(p)
        }
        misnamed = with_objects.keys() - classes.keys()
        if unclear := [index.name(path) for path, folder in photos.items() if folder in misnamed]:
            raise UserError(
                f"{index.root} looks like class folders, but it is unclear what these images "
                f"without an annotation file show: {short_list(unclear)}.\nName their folder after "
                "its class, move them away, or give each a file, with no object in it if the image "
                "is empty."
            )
        if not misnamed:  # then a folder without any annotation file is a class too
            classes |= {f: f for f in photos.values() if f and f not in labels}
        labelled = {
            path: Sample(index.name(path), classes[folder], ImageFile(path, index.bits))
            for path, folder in photos.items()
            if folder in classes
        }
        if not labelled:
            return {}
        log.info("%d images have no annotation file, and show their folder's class", len(labelled))
        return {
            path: replace(sample, tags={"subfolder": places[path].subfolder})
            for path, sample in (annotated | labelled).items()
        }


def find_per_image_set(folder: Path, options: ReadOptions) -> PerImageSet | None:
    """Return the LabelMe or Pascal VOC files in and under a folder, or None if it has none."""
    index = ImageIndex(dataset_root(folder), options.bits)
    found = [
        PerImageSet(parser, files, folder, index, options)
        for parser in (labelme, voc)
        if (files := _find_files(parser, folder, index, options))
    ]
    if len(found) > 1:
        raise UserError(f"{folder} holds both LabelMe and Pascal VOC files. Give a folder of one.")
    return found[0] if found else None


def _find_files(
    parser: ModuleType, folder: Path, index: ImageIndex, options: ReadOptions
) -> list[Path]:
    """Return a folder's files of one format, or [] if it is class folders with a few such files.

    Only as many files are opened as it takes to decide that.
    """
    named = walk_files(folder, lambda name: name.lower().endswith(parser.SUFFIX))
    files = natsorted(options.included(named), key=str)
    has_marker = cache(partial(common.has_marker, marker=parser.MARKER))
    if not any(map(has_marker, files)):
        return []
    images = options.included(index.paths)
    image_count = sum(path.is_relative_to(folder) for path in images)
    if _are_few_in_class_folders(filter(has_marker, files), folder, image_count):
        _check_labels_match_folders(parser, filter(has_marker, files), folder, options.label_depth)
        return []
    # A file with an image's stem counts even without the marker, so that damage is reported.
    stems = {path.stem for path in images}
    return [file for file in files if file.stem in stems or has_marker(file)]


def _are_few_in_class_folders(files: Iterable[Path], root: Path, image_count: int) -> bool:
    """Whether the files cover under half of the images, and all lie in possible class folders."""
    for count, file in enumerate(files, 1):
        folders = {fold(name) for name in file.parent.relative_to(root).parts}
        if 2 * count >= image_count or not folders or folders & {ANNOTATION_FOLDER, *IMAGE_FOLDERS}:
            return False
    return True


def _check_labels_match_folders(
    parser: ModuleType, files: Iterable[Path], root: Path, label_depth: int
) -> None:
    """Refuse to take folders for classes if their few annotation files name other classes."""
    labels: dict[str, set[str]] = defaultdict(set)
    for file in files:
        with suppress(UserError):  # these files are not used, so they need not be well-formed
            if found := parser.read_labels(file):
                folders = file.parent.relative_to(root).parts
                labels[class_and_subfolder(folders, label_depth)[0]] |= found
    if labels and not (_folders_named_after_labels(labels) or _has_one_label_each(labels)):
        names = short_list(natsorted(set().union(*labels.values())))
        raise UserError(
            f"Fewer than half of the images in {root} have an annotation file, and those name "
            f"other classes than their folders: {names}.\n"
            "To learn the annotations, move the photos away that have none. To learn the folders "
            f"as classes, add \"dataset.exclude='*{parser.SUFFIX}'\"."
        )


def _folders_named_after_labels(labels: Mapping[str, set[str]]) -> dict[str, str]:
    """Given the labels in each folder, map each folder that is named after one to that label."""
    return {
        folder: label
        for folder, found in labels.items()
        for label in sorted(found)
        if fold(label) == fold(folder)
    }


def _has_one_label_each(labels: Mapping[str, set[str]]) -> bool:
    """Whether each folder has a single label, which no other folder has."""
    single = all(len(found) == 1 for found in labels.values())
    return single and len(set().union(*labels.values())) == len(labels)


class _Location(NamedTuple):
    """An image's path, read as class folders.

    base : the folder above the classes, such as JPEGImages or images/train, or "" for the root
    folder, subfolder : the results of `class_and_subfolder`
    """

    base: str
    folder: str
    subfolder: str


def _locate(name: str, label_depth: int) -> _Location:
    folders = name.split("/")[:-1]
    base = folders.pop(0) if folders and fold(folders[0]) in IMAGE_FOLDERS else ""
    if base and folders and fold(folders[0]) in SPLIT_NAMES:  # VOC also has a class "train"
        base += f"/{folders.pop(0)}"
    return _Location(base, *class_and_subfolder(folders, label_depth))
