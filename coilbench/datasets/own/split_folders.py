"""The folders train/, valid/ and test/ of a download."""

from collections.abc import Callable
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.images import entries, is_drawing, walk_images

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_folders(
    root: Path, inside: list[Path], is_annotated: Callable[[Path], bool]
) -> dict[str, Path]:
    """Those `inside` that hold classes or annotations. A download's test images may have neither.

    One such name among folders of the same depth is a class: there are toy trains.
    """
    folders = [entry for entry in inside if entry.is_dir()]
    named = [folder for folder in folders if folder.name.casefold() in SPLIT_NAMES]
    nested = [folder for folder in named if _has_classes(folder) or is_annotated(folder)]
    if not nested and len(named) < 2:
        return {}
    others = [folder for folder in folders if folder not in named and _holds_photos(folder)]
    if others and len(nested) < 2 and (not nested or any(map(_has_classes, others))):
        return {}
    splits = {SPLIT_NAMES[folder.name.casefold()]: folder for folder in named}
    if others or len(splits) < len(named) or splits.get("train") not in nested:
        raise UserError(
            f"{root} holds {short_list(f'{f.name}/' for f in [*named, *others])}, which could be "
            "splits "
            "or classes.\nGive dataset.train and dataset.test a folder of class folders each, or "
            "rename a class that has a split's name."
        )
    return {name: folder for name, folder in splits.items() if folder in nested}


def _has_classes(folder: Path) -> bool:
    return any(entry.is_dir() for entry in entries(folder))


def _holds_photos(folder: Path) -> bool:
    return not all(map(is_drawing, walk_images(folder)))
