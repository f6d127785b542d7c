"""A folder with one subfolder of images for each class."""

from pathlib import Path

from coilbench.datasets.base import Sample
from coilbench.datasets.images import (
    ImageFile,
    check_count,
    entries,
    find_images,
    is_drawing,
    is_image,
)
from coilbench.datasets.own.reading import Reading
from coilbench.errors import UserError, some
from coilbench.files import UNFINISHED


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
            f"{root} holds images outside any class folder: {some(loose)}.\n"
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
    return [_sample(path, root, reading) for path in paths if path not in shallow]


def _sample(path: Path, root: Path, reading: Reading) -> Sample:
    """Its subfolder is the path to its class and the first folder below. Classes may share one."""
    name = path.relative_to(root)
    folders = name.parent.parts
    level = (reading.label_depth - (reading.label_depth > 0)) % len(folders)
    label, others = folders[level], folders[:level] + folders[level + 1 : level + 2]
    tags = {"subfolder": "/".join(others) or f"{label}/"}
    return Sample(name.as_posix(), label, ImageFile(path, reading.bits), tags=tags)


def _holds_runs(folder: Path) -> bool:
    return any(path.name in ("model.npz", UNFINISHED) for path in folder.rglob("*"))
