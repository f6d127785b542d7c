"""Where a YOLO set keeps its text files: each image's labels, and the list of class names."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from coilbench.checks.errors import UserError
from coilbench.datasets.images import entries, is_image, walk_files, walk_images
from coilbench.datasets.own.annotated import child_named, folded
from coilbench.datasets.own.image_lookup import IMAGE_FOLDERS, url_decoded
from coilbench.datasets.own.yolo_labels import is_label_file

# As labelImg, Label Studio, Darknet and Roboflow call the list of class names.
_CLASS_FILES = ("classes.txt", "labels/classes.txt", "obj.names", "_darknet.labels")


def class_file_in(folder: Path) -> Path | None:
    """A folder's list of class names, if it has one."""
    return next(filter(None, (child_named(folder, name) for name in _CLASS_FILES)), None)


def text_files(folder: Path) -> list[Path]:
    """The .txt files in and under a folder."""
    return walk_files(folder, lambda name: name.lower().endswith(".txt"))


def label_folder(folder: Path) -> Path:
    """Where the labels of a folder's images are.

    The last `images` in its path becomes `labels`. Without such a folder, they lie beside them.
    """
    for index, part in reversed(list(enumerate(folder.parts))):
        if folded(part) in IMAGE_FOLDERS:
            below = "/".join(["labels", *folder.parts[index + 1 :]])
            return child_named(Path(*folder.parts[:index]), below) or folder
    return folder


def label_files(images: Iterable[Path], root: Path, stated: bool) -> dict[Path, Path]:
    """The label file of each image that has one. Labels that would go unread are an error.

    Where a data.yaml has `stated` the images, other labels under the `root` need not be read.
    """
    by_folder = defaultdict(list)
    for path in images:
        by_folder[path.parent].append(path)
    labels: dict[Path, Path] = {}
    unlabelled: set[str] = set()
    for folder, paths in by_folder.items():
        if files := _label_files_by_stem(folder):
            labels |= {path: files[path.stem] for path in paths if path.stem in files}
        else:
            unlabelled |= {folded(path.stem) for path in paths}
    if unlabelled or not stated:
        _refuse_misplaced(root, unlabelled, None if stated else child_named(root, "labels"))
    return labels


def _refuse_misplaced(root: Path, unlabelled: set[str], labels: Path | None) -> None:
    """Refuse a label file that no folder of images leads to.

    It counts if it has the stem of an `unlabelled` image, or lies under the folder `labels`.
    """
    reached = set(map(label_folder, {path.parent for path in walk_images(root)}))
    for file in text_files(root):
        if file.parent in reached:
            continue
        counts = folded(file.stem) in unlabelled or (labels and file.is_relative_to(labels))
        if counts and is_label_file(file):
            raise UserError(
                f"{file} is a label file, but no image leads to it.\nThe folders under labels/ "
                "must be named as those under images/. Rename the folder, or move it away."
            )


def _label_files_by_stem(folder: Path) -> dict[str, Path]:
    """The label files of a folder's images, by the image's stem.

    A file's name may differ from its image's in case, or be percent-encoded by Label Studio.
    """
    stems = {path.stem for path in folder.iterdir() if is_image(path.name)}
    by_folded = {folded(stem): stem for stem in sorted(stems)}
    files: dict[str, Path] = {}
    for file in entries(label_folder(folder)):
        if file.suffix.lower() != ".txt" or folded(file.name) in _CLASS_FILES:
            continue
        stem = file.stem if file.stem in stems else by_folded.get(folded(file.stem))
        stem = stem or by_folded.get(folded(url_decoded(file.name).stem))
        if stem is None:
            if is_label_file(file):
                raise UserError(f"{file} has no image of that name. Add it, or remove the file.")
        elif (other := files.setdefault(stem, file)) != file:
            raise UserError(f"{other} and {file} describe the same image. Remove one.")
    return files
