"""A folder with one subfolder of images for each class."""

from collections.abc import Sequence
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets import images
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, is_drawing
from coilbench.datasets.own.options import ReadOptions
from coilbench.datasets.own.paths import IMAGE_FOLDERS, SPLIT_NAMES, fold
from coilbench.io.files import UNFINISHED

_ANNOTATION_SUFFIXES = (".txt", ".csv", ".json", ".xml")


def read_class_folders(root: Path, options: ReadOptions) -> list[Sample]:
    """Return a sample for each image under `root`, labelled by the folder at `label_depth`."""
    children, depth = options.included(images.list_folder(root)), options.label_depth
    paths = [child for child in children if child.is_file() and images.is_image(child.name)]
    for folder in filter(Path.is_dir, children):
        found = images.find_images(folder)
        if not found and depth == 1 and not _holds_runs(folder):
            raise UserError(f"The class '{folder.name}' is empty: {folder} holds no images.")
        paths += options.included(found)
        images.check_count(len(paths), root)
    samples, loose = [], []
    for path in paths:
        name = path.relative_to(root)
        label, subfolder = class_and_subfolder(name.parent.parts, depth)
        if label:
            image = ImageFile(path, options.bits)
            samples.append(Sample(name.as_posix(), label, image, tags={"subfolder": subfolder}))
        elif not is_drawing(path):
            loose.append(name.as_posix())
    if loose:
        hint = "" if depth == 1 else f", at dataset.label_depth={depth}"
        raise UserError(
            f"{root} holds images outside any class folder: {short_list(loose)}.\n"
            f"Move each into a subfolder that is named after its class{hint}, or leave them out "
            "with dataset.exclude."
        )
    if all(map(is_drawing, paths)):
        hint = ", or loosen dataset.exclude" if options.matched else ""
        raise UserError(f"{root} has no class folders. Make one subfolder for each class{hint}.")
    _check_not_an_export(root, {sample.label for sample in samples})
    return samples


def class_and_subfolder(folders: Sequence[str], label_depth: int) -> tuple[str, str]:
    """Return the class of an image in these nested folders, and its `subfolder` tag.

    The tag is the folders above the class and the first one below it. So mug/monday and pen/monday
    share the tag "monday". Both results are "" if the image does not lie deep enough.
    """
    if len(folders) < abs(label_depth):
        return "", ""
    level = label_depth - 1 if label_depth > 0 else len(folders) + label_depth
    label, others = folders[level], [*folders[:level], *folders[level + 1 : level + 2]]
    return label, "/".join(others) or f"{label}/"


def _check_not_an_export(root: Path, classes: set[str]) -> None:
    """Refuse to take images/, or a lone train/, for a class if there are unread annotations."""
    export_folders = {*IMAGE_FOLDERS, *(SPLIT_NAMES if len(classes) == 1 else ())}
    if not (suspects := sorted(name for name in classes if fold(name) in export_folders)):
        return
    if unread := images.walk_files(root, lambda name: name.lower().endswith(_ANNOTATION_SUFFIXES)):
        raise UserError(
            f"{root} would be read as class folders, with a class '{suspects[0]}', but it also "
            f"holds {short_list((file.name for file in unread), 3)}.\nGive the listing or the "
            "annotation file itself, or export as COCO, YOLO or Pascal VOC. If it is a class, "
            "rename it."
        )


def _holds_runs(folder: Path) -> bool:
    return any(path.name in ("model.npz", UNFINISHED) for path in folder.rglob("*"))
