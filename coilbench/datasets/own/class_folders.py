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
from coilbench.errors import UserError, some
from coilbench.files import UNFINISHED


def read_class_folders(root: Path, bits: int | None) -> list[Sample]:
    """A sample's subfolder is the first one below its class, which classes may have in common."""
    inside = entries(root)
    images = [entry for entry in inside if entry.is_file() and is_image(entry.name)]
    if loose := [path.name for path in images if not is_drawing(path)]:
        raise UserError(
            f"{root} holds images outside any class folder: {some(loose)}.\n"
            "Move each into a subfolder that is named after its class."
        )
    samples = []
    for folder in filter(Path.is_dir, inside):
        paths = find_images(folder)
        if not paths and not _holds_runs(folder):
            raise UserError(f"The class '{folder.name}' is empty: {folder} holds no images.")
        for path in paths:
            name = path.relative_to(root)
            tags = {"subfolder": name.parts[1] if len(name.parts) > 2 else f"{folder.name}/"}
            samples.append(Sample(name.as_posix(), folder.name, ImageFile(path, bits), tags=tags))
        check_count(len(samples), root)
    if all(map(is_drawing, (root / sample.name for sample in samples))):
        raise UserError(f"{root} has no class folders. Make one subfolder for each class.")
    return samples


def _holds_runs(folder: Path) -> bool:
    return any(path.name in ("model.npz", UNFINISHED) for path in folder.rglob("*"))
