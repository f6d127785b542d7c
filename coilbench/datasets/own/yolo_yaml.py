"""Ultralytics' data.yaml: the class names of a YOLO set, and where its splits are."""

from pathlib import Path
from typing import Any, NamedTuple

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.images import entries, find_images, is_image
from coilbench.datasets.own.annotated import entry, folded, lines_of
from coilbench.datasets.own.image_lookup import IMAGE_FOLDERS, Images, as_path, is_foreign
from coilbench.datasets.own.split_folders import SPLIT_NAMES
from coilbench.io.yaml_files import read_yaml

SUFFIXES = (".yaml", ".yml")

_NO_VALUE: tuple[object, ...] = ("", "null", "~", [])
_MOST_CLASSES = 100_000  # far above any real set, so that a mistyped `nc` cannot fill the memory


class _Origin(NamedTuple):
    """The folder that paths start from, and their leading folders that a move has left behind."""

    folder: Path
    lost: tuple[str, ...] = ()

    def locate(self, written: str) -> Path | None:
        """The existing path. Like Ultralytics, it drops the "../" that Roboflow puts in front."""
        parts = as_path(written).parts
        inside = tuple(part for part in parts if part != "..")
        tried = [parts, inside]
        if inside[: len(self.lost)] == self.lost:
            tried.append(inside[len(self.lost) :])
        return next(filter(Path.exists, (self.folder.joinpath(*each) for each in tried)), None)


def data_yaml_in(folder: Path) -> Path | None:
    """A folder's data.yaml, or else its only other data*.yaml that names classes."""
    files = [
        file
        for file in entries(folder)
        if folded(file.name).startswith("data") and folded(file.suffix) in SUFFIXES
        if {"names", "nc"} & read_yaml(file).keys()
    ]
    files = [file for file in files if folded(file.stem) == "data"] or files
    if len(files) > 1:
        raise UserError(
            f"{folder} holds {short_list(file.name for file in files)}. Give one of them."
        )
    return files[0] if files else None


def class_names(file: Path) -> dict[int, str]:
    """The classes by number. With only their count `nc`, they are class_0, class_1 and so on."""
    content = read_yaml(file, as_text=True)
    names = content.get("names", "")
    if names in _NO_VALUE and "nc" in content:
        with entry(f"{file}, nc"):
            count = min(int(float(content["nc"])), _MOST_CLASSES)
        return {number: f"class_{number}" for number in range(count)}
    if not (names and isinstance(names, list | dict)):
        raise UserError(f"{file} is not a YOLO data.yaml: it lacks the list of class `names`.")
    with entry(f"{file}, names"):
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(number): name for number, name in pairs}


def has_keypoints(file: Path) -> bool:
    """Whether the file describes a pose set."""
    return "kpt_shape" in read_yaml(file)


def stated_splits(file: Path) -> dict[str, list[Path]]:
    """The images of each split that the file names. A path that is missing is an error."""
    content = read_yaml(file, as_text=True)
    stated = {
        key: list(map(str, value if isinstance(value, list) else [value]))
        for key, value in content.items()
        if key in SPLIT_NAMES and value not in _NO_VALUE
    }
    if not stated:
        return {}
    origin = _origin(file, content, (stated.get("train") or next(iter(stated.values())))[0])
    splits = {}
    for key, paths in stated.items():
        images: list[Path] = []
        for written in paths:
            if (place := origin.locate(written)) is None:
                raise UserError(
                    f"{file} gives `{key}: {written}`, which is not there.\nCorrect the path, or "
                    "delete the line if the set has no such split."
                )
            images += _images_at(place, origin.folder)
        splits[SPLIT_NAMES[key]] = list(dict.fromkeys(images))
    return splits


def _origin(file: Path, content: dict[str, Any], first: str) -> _Origin:
    """The one that leads to the `first` training path. It then holds for all the splits.

    Exports start their paths with folders that are no longer there, such as /content/parts or
    data/. A split's own folder is never one of those: train/images does not mean images.
    """
    folders = [file.parent / as_path(str(content.get("path") or "")), file.parent]
    parts = tuple(part for part in as_path(first).parts if part != "..")
    prefixes = [
        parts[:count]
        for count in range(1, len(parts))
        if folded(parts[count - 1]) not in {*SPLIT_NAMES, *IMAGE_FOLDERS}
        if is_foreign(first) or folded("/".join(parts[count:])) not in IMAGE_FOLDERS
    ]
    origins = [_Origin(folder, lost) for lost in [(), *prefixes] for folder in folders]
    return next((origin for origin in origins if origin.locate(first)), origins[0])


def _images_at(place: Path, root: Path) -> list[Path]:
    """Those of a folder, of a text file that lists them, or the one image itself."""
    if place.is_dir():
        return find_images(place)
    if is_image(place.name):
        return [place]
    images, paths = Images(root, None), []
    for number, line in enumerate(lines_of(place), 1):
        with entry(f"{place}, line {number}"):
            paths += [images.find(line, place, place.parent).path] if line else []
    images.check_matches(place)
    return paths
