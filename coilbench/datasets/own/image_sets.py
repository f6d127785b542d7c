"""Pascal VOC's splits: the lists of image names under ImageSets/Main."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import entries, is_image
from coilbench.datasets.own.annotated import child_named, folded, lines_of
from coilbench.datasets.own.image_lookup import IMAGE_FOLDERS, as_path
from coilbench.datasets.own.split_folders import SPLIT_NAMES

_LIST_NAMES = {**SPLIT_NAMES, "trainval": "trainval"}

log = logging.getLogger(__name__)


def split_lists(root: Path) -> dict[str, Path]:
    """The lists by split: "train", "valid", "test" or "trainval".

    Converters write an empty list for a split that they lack, so such a list is left out. An empty
    train.txt is kept if it would otherwise leave another split to be trained on.
    """
    folder = child_named(root, "ImageSets/Main")
    if folder is None or not folder.is_dir():
        return {}
    lists = {
        _LIST_NAMES[folded(file.stem)]: file
        for file in entries(folder)
        if folded(file.stem) in _LIST_NAMES and folded(file.suffix) == ".txt"
    }
    filled = {split: file for split, file in lists.items() if any(lines_of(file))}
    if filled and "train" in lists and "trainval" not in filled:
        filled["train"] = lists["train"]
    return filled


def listed_splits(
    lists: dict[str, Path], samples: Sequence[Sample], excluded: Sequence[str]
) -> dict[str, list[Sample]]:
    """Divide the samples as the `split_lists` say. Those may also name the `excluded` images.

    Without train.txt, the training images are those of trainval.txt that val.txt does not name.
    """
    by_stem, by_path = defaultdict(set), defaultdict(set)
    for name in [*(sample.name for sample in samples), *excluded]:
        path = PurePosixPath(name)
        by_stem[folded(path.stem)].add(name)
        by_path[_image_id(path.with_suffix(""))].add(name)
    splits = {split: _listed(file, by_stem | by_path) for split, file in lists.items()}
    with_objects = {sample.name for sample in samples if sample.objects}
    for split, names in splits.items():
        if names.isdisjoint(with_objects):
            raise UserError(
                f"No image in {lists[split]} has an annotated object. Add the annotations, or "
                "move the list away."
            )
    if both := splits.pop("trainval", None):
        splits.setdefault("train", both - splits.get("valid", set()) or both)
    splits = {k: v for k, v in splits.items() if k == "train" or v != splits.get("train")}
    listed = set(excluded).union(*splits.values())
    if unlisted := [sample.name for sample in samples if sample.name not in listed]:
        log.info("Not used, as no list in ImageSets/Main names them: %s", short_list(unlisted))
    return {split: [s for s in samples if s.name in names] for split, names in splits.items()}


def _image_id(path: PurePosixPath) -> str:
    """An image's path below JPEGImages/."""
    parts = [folded(part) for part in path.parts]
    starts = [index + 1 for index, part in enumerate(parts[:-1]) if part in IMAGE_FOLDERS]
    return "/".join(parts[max(starts, default=0) :])


def _listed(file: Path, by_id: dict[str, set[str]]) -> set[str]:
    names: set[str] = set()
    for number, line in enumerate(lines_of(file), 1):
        if not line:
            continue
        path = as_path(line)
        found = by_id.get(_image_id(path))
        if not found and is_image(path.name):
            found = by_id.get(_image_id(path.with_suffix("")))
        if not found or len(found) > 1:
            cause = "could be several images" if found else "is not among the annotated images"
            raise UserError(
                f"{file}, line {number}: {line} {cause}. Correct the line, or remove it."
            )
        names |= found
    return names
