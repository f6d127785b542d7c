"""Working out the format and the splits of the dataset at a path."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import is_drawing, is_image, list_folder, walk_images
from coilbench.datasets.own.formats.coco import CocoFile
from coilbench.datasets.own.layouts.class_folders import read_class_folders
from coilbench.datasets.own.layouts.per_image import PerImageSet, find_per_image_set
from coilbench.datasets.own.layouts.yolo import find_yolo_set
from coilbench.datasets.own.listing import read_listing
from coilbench.datasets.own.options import ReadOptions
from coilbench.datasets.own.paths import ANNOTATION_FOLDER, IMAGE_FOLDERS, SPLIT_NAMES, fold

Reader = Callable[[], list[Sample]]
"""Reads the samples of one split. It is called only for the splits that a run uses."""


def find_splits(root: Path, options: ReadOptions) -> dict[str, Reader]:
    """Return a reader for each of "train", "valid" and "test" that the file or folder `root` has.

    A dataset without splits is returned as "train". Layouts are tried in this order: YOLO, a single
    COCO file or listing, split folders, annotations/train and its like, LabelMe or Pascal VOC
    files, a COCO file in the folder, and class folders.
    """

    @cache
    def annotations_in(folder: Path) -> PerImageSet | CocoFile | None:
        return find_per_image_set(folder, options) or _find_coco_file(folder, options)

    def readers(path: Path) -> dict[str, Reader]:
        if yolo := find_yolo_set(path):
            return {split: partial(yolo.read, split, options.bits) for split in yolo.splits}
        if path.is_file() and _looks_like_json(path):
            return {"train": CocoFile(path, options.bits).read}
        if path.is_file():
            return {"train": partial(read_listing, path, options.bits)}
        if folders := _split_folders(path, options, annotations_in):
            return {split: readers(folder)["train"] for split, folder in folders.items()}
        splits: dict[str, Reader] = {
            SPLIT_NAMES[fold(folder.name)]: found.read
            for folder in _annotation_folder_contents(path)
            if folder.is_dir() and fold(folder.name) in SPLIT_NAMES
            if (found := annotations_in(folder))
        }
        if "train" in splits:
            return splits
        found = annotations_in(path)
        # A folder that is itself a split is not divided again by ImageSets/Main.
        if isinstance(found, PerImageSet) and path == root and (listed := found.read_image_sets()):
            return {split: samples.copy for split, samples in listed.items()}
        return {"train": found.read if found else partial(read_class_folders, path, options)}

    return readers(root)


def _looks_like_json(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")
    return path.suffix.lower() == ".json" or start.startswith(b"{")


def _split_folders(
    root: Path, options: ReadOptions, annotations_in: Callable[[Path], object]
) -> dict[str, Path]:
    """Return the subfolders train/, valid/ and test/ by split, or {} if the subfolders are classes.

    A split's folder holds class folders or annotations. One with neither, such as a download's
    unlabelled test images, is left out. A single such name beside folders of the same depth is a
    class, as in toys/train and toys/car. A layout that could be either raises a `UserError`.
    """
    folders = list(filter(Path.is_dir, options.included(list_folder(root))))
    named = [folder for folder in folders if fold(folder.name) in SPLIT_NAMES]
    labelled = [folder for folder in named if _has_subfolders(folder) or annotations_in(folder)]
    if not labelled and len(named) < 2:
        return {}
    others = [f for f in folders if f not in named and not all(map(is_drawing, walk_images(f)))]
    if others and len(labelled) < 2 and (not labelled or any(map(_has_subfolders, others))):
        return {}
    splits = {SPLIT_NAMES[fold(folder.name)]: folder for folder in named}
    if others or len(splits) < len(named) or splits.get("train") not in labelled:
        raise UserError(
            f"{root} holds {short_list(f'{f.name}/' for f in [*named, *others])}, which could be "
            "splits or classes.\nGive dataset.train and dataset.test a folder of class folders "
            "each, or rename a class that has a split's name."
        )
    return {split: folder for split, folder in splits.items() if folder in labelled}


def _has_subfolders(folder: Path) -> bool:
    return any(map(Path.is_dir, list_folder(folder)))


def _annotation_folder_contents(root: Path) -> list[Path]:
    """Return the files and folders in `root`/annotations, however that name is capitalised."""
    folders = [path for path in list_folder(root) if fold(path.name) == ANNOTATION_FOLDER]
    return [path for folder in filter(Path.is_dir, folders) for path in list_folder(folder)]


def _find_coco_file(folder: Path, options: ReadOptions) -> CocoFile | None:
    """Return the one COCO file in a folder or in its annotations/ folder, or None."""

    def json_files(paths: Iterable[Path]) -> list[CocoFile]:
        files = options.included(p for p in paths if p.suffix.lower() == ".json" and p.is_file())
        return [CocoFile(file, options.bits) for file in files]

    children = list_folder(folder)
    has_images = any(is_image(path.name) or fold(path.name) in IMAGE_FOLDERS for path in children)
    is_coco = CocoFile.has_categories if has_images else CocoFile.annotates_subfolders
    found = list(filter(is_coco, json_files(children)))
    found += filter(CocoFile.has_categories, json_files(_annotation_folder_contents(folder)))
    if len(found) > 1:
        names = short_list(file.path.name for file in found)
        raise UserError(f"{folder} holds several COCO files: {names}. Give one.")
    return found[0] if found else None
