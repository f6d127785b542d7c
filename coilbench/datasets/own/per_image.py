"""Folders with one LabelMe or Pascal VOC file for each image, and the photos that have none."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, check_count, is_drawing, walk_files, walk_images
from coilbench.datasets.own import labelme, voc
from coilbench.datasets.own.annotated import folded, mentions, note_unannotated
from coilbench.datasets.own.class_folders import class_and_subfolder
from coilbench.datasets.own.image_lookup import ANNOTATION_FOLDER, IMAGE_FOLDERS, Images, root_of
from coilbench.datasets.own.image_sets import listed_splits, split_lists
from coilbench.datasets.own.reading import Reading
from coilbench.datasets.own.split_folders import SPLIT_NAMES

log = logging.getLogger(__name__)


@dataclass
class AnnotationFiles:
    """The `files` in and under a `folder`, and the module that reads their format."""

    reader: ModuleType
    files: list[Path]
    folder: Path
    reading: Reading

    @classmethod
    def at(cls, folder: Path, reading: Reading) -> "AnnotationFiles | None":
        """Those of a folder, if it has any."""
        found = [
            cls(reader, files, folder, reading)
            for reader in (labelme, voc)
            if (files := _files_of(reader, folder, reading))
        ]
        if len(found) > 1:
            raise UserError(
                f"{folder} holds both LabelMe and Pascal VOC files. Give a folder of one."
            )
        return found[0] if found else None

    def read(self) -> list[Sample]:
        """All the images, with and without a file, in natural order."""
        check_count(len(self.files), self.folder)
        images = Images(root_of(self.folder), self.reading.bits)
        annotated: dict[Path, Sample] = {}
        files: dict[Path, Path] = {}
        for file in self.files:
            sample = self.reader.read_file(file, images)
            if (other := files.setdefault(sample.image.path, file)) != file:
                raise UserError(f"{other} and {file} both describe {sample.name}. Remove one.")
            annotated[sample.image.path] = sample
        images.check_matches(self.folder)
        samples = _with_unannotated(annotated, images, self.reading)
        return natsorted(samples, key=lambda sample: sample.name)

    def listed_splits(self) -> dict[str, list[Sample]]:
        """The splits under ImageSets/Main, or none if the set has no such lists."""
        shared = Path(os.path.commonpath([file.parent for file in self.files]))
        for root in (root_of(self.folder), root_of(shared)):
            if lists := split_lists(root):
                images = Images(root_of(self.folder), None)
                excluded = [images.name(p) for p in images.paths if not self.reading.keeps(p)]
                return listed_splits(lists, self.read(), excluded)
        return {}


def _files_of(reader: ModuleType, folder: Path, reading: Reading) -> list[Path]:
    """A format's files, unless they are only a few notes in class folders."""
    named = walk_files(folder, lambda name: name.lower().endswith(reader.SUFFIX))
    found = natsorted(reading.kept(named), key=str)
    marked = {file for file in found if mentions(file, reader.MARK)}
    if not marked:
        return []
    images = reading.kept(walk_images(folder))
    exported = {ANNOTATION_FOLDER, *IMAGE_FOLDERS}
    nested = [file.parent.relative_to(folder).parts for file in marked]
    in_classes = all(parts and exported.isdisjoint(map(folded, parts)) for parts in nested)
    if in_classes and 2 * len(marked) < len(images):
        _check_are_notes(reader, marked, folder, reading)
        return []
    stems = {image.stem for image in images}  # a damaged file has no mark, and must not be missed
    return [file for file in found if file in marked or file.stem in stems]


def _check_are_notes(
    reader: ModuleType, files: Iterable[Path], root: Path, reading: Reading
) -> None:
    """Refuse to take folders for classes where their few annotation files name other classes."""
    labels: dict[str, set[str]] = defaultdict(set)
    for file in files:
        with suppress(UserError):  # a note need not be well-formed
            if found := reader.labels_in(file):
                folders = file.parent.relative_to(root).parts
                labels[class_and_subfolder(folders, reading.label_depth)[0]] |= found
    if labels and not (_classes_by_folder(labels) or _one_class_each(labels)):
        raise UserError(
            f"Fewer than half of the images in {root} have an annotation file, and those name "
            "other classes than their folders: "
            f"{short_list(natsorted(set().union(*labels.values())))}.\n"
            "To learn the annotations, move the photos away that have none. To learn the folders "
            f"as classes, add \"dataset.exclude='*{reader.SUFFIX}'\"."
        )


def _classes_by_folder(labels: Mapping[str, set[str]]) -> dict[str, str]:
    """Given the labels annotated in each folder: the folders named after one, and that label."""
    return {
        folder: label
        for folder, found in labels.items()
        for label in sorted(found)
        if folded(label) == folded(folder)
    }


def _one_class_each(labels: Mapping[str, set[str]]) -> bool:
    """Whether each folder has a single label, which no other folder has."""
    single = all(len(found) == 1 for found in labels.values())
    return single and len(set().union(*labels.values())) == len(labels)


def _with_unannotated(
    annotated: dict[Path, Sample], images: Images, reading: Reading
) -> list[Sample]:
    """Add the images that have no annotation file to the samples of those that have one.

    In class folders such an image shows its folder's class. Elsewhere it is empty, as annotation
    tools write no file for an image of nothing. Folders without any file are then left out.
    """
    described = {path.with_suffix("") for path in annotated}
    others = [path for path in reading.kept(images.paths) if path.with_suffix("") not in described]
    labelled = _labelled_by_folder(annotated, others, images, reading)
    others = [path for path in others if path not in labelled]
    folders, stems = {path.parent for path in annotated}, {path.stem for path in annotated}
    empty = [path for path in others if path.parent in folders]
    note_unannotated(len(empty), images.root)
    apart = {p.parent for p in others if p.parent not in folders and p.stem not in stems}
    if apart := {folder for folder in apart if folded(folder.name) not in SPLIT_NAMES}:
        names = short_list(natsorted(map(images.name, apart)))
        log.info("Not used, as no image there has an annotation file: %s", names)
    samples = annotated | {path: images.sample(ImageFile(path, images.bits), ()) for path in empty}
    return list((samples | labelled).values())


def _labelled_by_folder(
    annotated: dict[Path, Sample], others: list[Path], images: Images, reading: Reading
) -> dict[Path, Sample]:
    """If the images lie in class folders, the samples that this changes.

    Those are the `others`, which get their folder's class, and the annotated ones, which get the
    same kind of `subfolder` tag.
    """
    if not others:
        return {}
    places = {p: _place(images.name(p), reading.label_depth) for p in [*annotated, *others]}
    labels: dict[str, set[str]] = defaultdict(set)
    for path, sample in annotated.items():
        labels[places[path].folder] |= sample.labels
    with_objects = {folder: found for folder, found in labels.items() if found}
    classes = _classes_by_folder(with_objects)
    if not (classes or (len(with_objects) > 1 and _one_class_each(with_objects))):
        return {}
    bases = {places[path].base for path in annotated}
    photos = [path for path in others if places[path].base in bases and not is_drawing(path)]
    unnamed = with_objects.keys() - classes.keys()
    if unclear := [images.name(path) for path in photos if places[path].folder in unnamed]:
        raise UserError(
            f"{images.root} looks like class folders, but it is unclear what these images without "
            f"an annotation file show: {short_list(unclear)}.\nName their folder after its class, "
            "move "
            "them away, or give each a file, with no object in it if the image is empty."
        )
    if not unnamed:  # a class may have no annotation file at all
        classes |= {f: f for path in photos if (f := places[path].folder) and f not in labels}
    labelled = {
        path: Sample(images.name(path), classes[places[path].folder], ImageFile(path, images.bits))
        for path in photos
        if places[path].folder in classes
    }
    if not labelled:
        return {}
    log.info("%d images have no annotation file, and show their folder's class", len(labelled))
    return {
        path: replace(sample, tags={"subfolder": places[path].subfolder})
        for path, sample in (annotated | labelled).items()
    }


@dataclass(frozen=True)
class _Place:
    """Where an image lies, if its folders are classes.

    base : the folder above the classes, such as JPEGImages or images/train, or "" for the root
    folder : the one that names its class, or "" if it lies too high
    subfolder : its tag for `group_by=subfolder`
    """

    base: str
    folder: str = ""
    subfolder: str = ""


def _place(name: str, label_depth: int) -> _Place:
    folders = name.split("/")[:-1]
    base = folders.pop(0) if folders and folded(folders[0]) in IMAGE_FOLDERS else ""
    if base and folders and folded(folders[0]) in SPLIT_NAMES:  # VOC also has a class "train"
        base += f"/{folders.pop(0)}"
    if len(folders) < abs(label_depth):
        return _Place(base)
    return _Place(base, *class_and_subfolder(folders, label_depth))
