"""A folder with one subfolder of images for each class."""

from collections.abc import Sequence
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import (
    ImageFile,
    check_count,
    entries,
    find_images,
    is_drawing,
    is_image,
    walk_files,
)
from coilbench.datasets.own.annotated import folded
from coilbench.datasets.own.image_lookup import IMAGE_FOLDERS
from coilbench.datasets.own.reading import Reading
from coilbench.datasets.own.split_folders import SPLIT_NAMES
from coilbench.io.files import UNFINISHED

_ANNOTATION_SUFFIXES = (".txt", ".csv", ".json", ".xml")


def read_class_folders(root: Path, reading: Reading) -> list[Sample]:
    inside = reading.kept(entries(root))
    paths = [entry for entry in inside if entry.is_file() and is_image(entry.name)]
    for folder in filter(Path.is_dir, inside):
        found = find_images(folder)
        if not found and reading.label_depth == 1 and not _holds_runs(folder):
            raise UserError(f"The class '{folder.name}' is empty: {folder} holds no images.")
        paths += reading.kept(found)
        check_count(len(paths), root)
    depth = reading.label_depth
    shallow = {path for path in paths if len(path.parts) - len(root.parts) <= abs(depth)}
    if loose := [
        p.relative_to(root).as_posix() for p in paths if p in shallow and not is_drawing(p)
    ]:
        raise UserError(
            f"{root} holds images outside any class folder: {short_list(loose)}.\n"
            + "Move each into a subfolder that is named after its class"
            + f", at dataset.label_depth={depth}" * (depth != 1)
            + ", or leave them out with dataset.exclude."
        )
    if all(map(is_drawing, paths)):
        raise UserError(
            f"{root} has no class folders. Make one subfolder for each class"
            + ", or loosen dataset.exclude" * bool(reading.matched)
            + "."
        )
    samples = [_sample(path, root, reading) for path in paths if path not in shallow]
    _refuse_detection_export(root, {sample.label for sample in samples})
    return samples


def class_and_subfolder(folders: Sequence[str], label_depth: int) -> tuple[str, str]:
    """The class of an image that lies in these nested folders, and its `subfolder` tag.

    The tag is the path to its class and the first folder below, so classes may share one.
    """
    folders = list(folders)
    level = (label_depth - (label_depth > 0)) % len(folders)
    label, others = folders[level], folders[:level] + folders[level + 1 : level + 2]
    return label, "/".join(others) or f"{label}/"


def _sample(path: Path, root: Path, reading: Reading) -> Sample:
    name = path.relative_to(root)
    label, subfolder = class_and_subfolder(name.parent.parts, reading.label_depth)
    image = ImageFile(path, reading.bits)
    return Sample(name.as_posix(), label, image, tags={"subfolder": subfolder})


def _refuse_detection_export(root: Path, classes: set[str]) -> None:
    """A folder images/, or a lone train/, is no class if there are annotations that went unread."""
    exported = {*IMAGE_FOLDERS, *(SPLIT_NAMES if len(classes) == 1 else ())}
    if not (suspects := sorted(name for name in classes if folded(name) in exported)):
        return
    if unread := walk_files(root, lambda file: file.lower().endswith(_ANNOTATION_SUFFIXES)):
        raise UserError(
            f"{root} would be read as class folders, with a class '{suspects[0]}', but it also "
            f"holds {short_list((file.name for file in unread), 3)}.\nGive the listing or the "
            "annotation "
            "file itself, or export as COCO, YOLO or Pascal VOC. If it is a class, rename it."
        )


def _holds_runs(folder: Path) -> bool:
    return any(path.name in ("model.npz", UNFINISHED) for path in folder.rglob("*"))
