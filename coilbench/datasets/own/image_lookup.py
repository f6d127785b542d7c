"""Finding the image that an annotation refers to.

A dataset has often been moved since it was annotated, so a stated path may have gained or lost
leading folders. The image is then found by its file name. But cameras reuse names, so the folders
that remain must agree: day1/1.jpg is never taken for a missing day2/1.jpg. Only in an absolute
path, which belongs to another machine, may a folder have been renamed.
"""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, find_images, is_drawing
from coilbench.datasets.own.paths import (
    ANNOTATION_FOLDER,
    IMAGE_FOLDERS,
    SPLIT_NAMES,
    fold,
    is_absolute_or_url,
    parse_path,
    parse_url,
)
from coilbench.io.files import relative_path

# Tools add and drop these folders freely, so they say nothing about which image is meant.
_GENERIC_FOLDERS = {*IMAGE_FOLDERS, ANNOTATION_FOLDER, "..", "/"}

log = logging.getLogger(__name__)


class ImageIndex:
    """The images in and under `root`. Call `check_matches` after the last lookup.

    bits : the bit depth to give each `ImageFile`
    """

    def __init__(self, root: Path, bits: int | None = None) -> None:
        self.root, self.bits = root, bits
        # For each stated folder: the folders in which its images were found, with one image each.
        self._matches: dict[PurePath, dict[Path, Path]] = defaultdict(dict)
        # For each folder that was accepted in place of another: a stated path, and its match.
        self._renamed: dict[str, tuple[PurePath, Path]] = {}

    @cached_property
    def paths(self) -> list[Path]:
        """All the images, in natural order."""
        return find_images(self.root)

    def find(self, stated: str, source: Path, start: Path) -> ImageFile:
        """Find an image that a list of images, such as a COCO file, refers to.

        stated : the image's path, as the list spells it
        source : the list's own path, whose words break ties, as "train" does in train.json
        start : the folder that a relative path starts from

        Raises a `ValueError` if the image is missing, or could be several files.
        """
        literal, decoded = parse_path(stated), parse_url(stated)
        for wanted in (literal, decoded):
            if path := _existing_file(start, wanted):
                return self._record(wanted.parent, path)
        wanted = literal if self._with_name(literal) else decoded
        candidates = self._with_name(wanted)
        if wanted.parent.parts and os.path.isdir(folder := start / wanted.parent):  # noqa: PTH112
            candidates = [path for path in candidates if path.parent.samefile(folder)]
        return self._choose(candidates, wanted, source, allow_rename=is_absolute_or_url(stated))

    def find_annotated(self, file: Path, stated: str, allow_rename: bool = True) -> ImageFile:
        """Find the image of a file that annotates one image, such as a Pascal VOC file.

        stated : the image's path as `file` spells it, or "" if it gives none. Renaming both files
            leaves this stale, so an image with the stem of `file` is preferred.
        allow_rename : whether files in a folder such as xmls/ may describe images in photos/

        Raises as `find` does.
        """
        wanted = parse_url(stated or f"{file.stem}.*")
        is_absolute, file_folder = is_absolute_or_url(stated), PurePosixPath(self.name(file)).parent
        own_name = file.stem + wanted.suffix
        # The stated path exists, and has the file's stem.
        at_stated_path = None if is_absolute else _existing_file(file.parent, wanted)
        if at_stated_path and wanted.stem == file.stem:
            return self._record(file_folder / wanted.parent, at_stated_path)
        # An image with the file's stem lies beside it.
        same_stem = self._with_stem(file) or self._with_stem(parse_url(file.name))
        if beside := [path for path in same_stem if path.parent == file.parent]:
            return self._choose(beside, file_folder / own_name, file, allow_rename=False)
        # Otherwise try that stem under images/, then the stated path, then the stated name.
        in_images = [p for p in same_stem if IMAGE_FOLDERS & set(fold(self.name(p)).split("/"))]
        if in_images or not stated:
            candidates, name = in_images or same_stem, own_name
        elif path := _existing_file(file.parent, parse_path(stated)):
            return self._record(file_folder / wanted.parent, path)
        else:
            candidates, name = self.named(stated), wanted.name
        # The image's folders must agree with the stated ones, or else with those of the file.
        if _key_folders(wanted.parent) and not (is_absolute and _key_folders(file_folder)):
            folder, allow_rename = wanted.parent, allow_rename and is_absolute
        else:
            is_mirrored = in_images and ANNOTATION_FOLDER in map(fold, file_folder.parts)
            folder, allow_rename = file_folder, allow_rename and not is_mirrored
        return self._choose(candidates, folder / name, file, allow_rename)

    def check_matches(self, source: Path) -> None:
        """Raise a `UserError` if the lookups for `source`, taken together, show a match as unsafe.

        A folder cannot be the new name of another if `source` also refers to it by its own name.
        And images that are stated in one folder cannot lie in several that share file names.
        """
        stated_folders = {name for folder in self._matches for name in _key_folders(folder)}
        for name, (wanted, path) in self._renamed.items():
            if name in stated_folders:
                raise UserError(
                    f"{source}: the image {wanted} is missing, and {self.name(path)} is in another "
                    "folder. Add the image, or remove its annotations."
                )
        for found in (found for found in self._matches.values() if len(found) > 1):
            stems = [stem for folder in found for stem in self._stems_by_folder.get(folder, ())]
            if len(set(stems)) < len(stems):
                raise UserError(
                    f"{source} names {short_list(map(self.name, found.values()))} as if they were "
                    "in one folder, and those folders use the same file names.\nAdd the missing "
                    "image, or give each image's folder in its name."
                )

    def named(self, stated: str) -> list[Path]:
        """Return the images, in any folder, that have the file name of a stated path."""
        return self._with_name(parse_path(stated)) or self._with_name(parse_url(stated))

    def name(self, path: Path) -> str:
        """Return an image's name in results: its path from the root.

        An image that lies outside the root's parent folder gets its file name alone.
        """
        path, root = (Path(os.path.abspath(each)) for each in (path, self.root))  # noqa: PTH100
        return relative_path(path, root) if path.is_relative_to(root.parent) else path.name

    def sample(self, image: ImageFile, objects: Iterable[Annotation] = ()) -> Sample:
        """Return the sample of an image with these objects."""
        name = self.name(image.path)
        return Sample(name, "", image, None, tuple(objects), tags=subfolder_tag(image))

    def log_unannotated(self, count: int) -> None:
        """Tell the user how many images are taken as empty for lack of an annotation file."""
        if count:
            log.info(
                "%d images in %s have no annotation file, and count as empty", count, self.root
            )

    @cached_property
    def _paths_by_stem(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in self.paths:
            paths[fold(path.stem)].append(path)
        return paths

    @cached_property
    def _stems_by_folder(self) -> dict[Path, set[str]]:
        stems = defaultdict(set)
        for path in self.paths:
            stems[path.parent].add(fold(path.stem))
        return stems

    @cached_property
    def _folder_names(self) -> set[str]:
        folders = (folder.relative_to(self.root) for folder in self._stems_by_folder)
        return {name for folder in folders for name in _key_folders(folder)}

    def _with_stem(self, path: PurePath) -> list[Path]:
        return self._paths_by_stem.get(fold(path.stem), [])

    def _with_name(self, path: PurePath) -> list[Path]:
        return [each for each in self._with_stem(path) if fold(each.name) == fold(path.name)]

    def _mismatch(self, wanted: PurePath, path: Path) -> tuple[str, str]:
        """Compare the folders of two paths, from the innermost outwards.

        Returns the first folder of `wanted` that `path` lacks, and the one that `path` has in its
        place. Either is "" if there is none.
        """
        actual = _key_folders(path.parent.relative_to(self.root))
        for name in reversed(_key_folders(wanted.parent)):
            if (other := actual.pop() if actual else "") != name:
                return name, other
        return "", ""

    def _choose(
        self, candidates: Sequence[Path], wanted: PurePath, source: Path, allow_rename: bool
    ) -> ImageFile:
        """Return the one candidate that can be the image `wanted`, or raise a `ValueError`."""

        def is_plausible(path: Path) -> bool:
            missing, substitute = self._mismatch(wanted, path)
            return missing not in self._folder_names and (allow_rename or not substitute)

        photos = [path for path in candidates if len(candidates) == 1 or not is_drawing(path)]
        best = self._best_matches(list(filter(is_plausible, photos)), wanted, source)
        if not best:
            elsewhere = f", and {self.name(photos[0])} is in another folder" if photos else ""
            raise ValueError(f"its image {wanted} is not in or under {self.root}{elsewhere}")
        if len(best) > 1:
            raise ValueError(f"its image could be any of {short_list(map(self.name, best))}")
        _, substitute = self._mismatch(wanted, best[0])
        if substitute and substitute not in _key_folders(wanted.parent):
            self._renamed.setdefault(substitute, (wanted, best[0]))
        return self._record(wanted.parent, best[0])

    def _best_matches(self, paths: list[Path], wanted: PurePath, source: Path) -> list[Path]:
        """Keep the best paths: by file name, then trailing folders, then the words of `source`."""
        if len(paths) < 2:
            return paths
        source_words = _words(self.name(source))

        def rank(path: Path) -> tuple[bool, int, int]:
            actual, stated = (map(fold, each.parent.parts[::-1]) for each in (path, wanted))
            shared_folders = sum(takewhile(bool, map(str.__eq__, actual, stated)))
            shared_words = len(source_words & _words(self.name(path.parent)))
            return fold(path.name) == fold(wanted.name), shared_folders, shared_words

        best = max(map(rank, paths))
        return [path for path in paths if rank(path) == best]

    def _record(self, stated_folder: PurePath, path: Path) -> ImageFile:
        """Remember a match for `check_matches`, and return its image."""
        self._matches[stated_folder].setdefault(path.parent, path)
        return ImageFile(path, self.bits)


def subfolder_tag(image: ImageFile) -> dict[str, str]:
    """Return the tag by which `group_by=subfolder` keeps the images of a folder together."""
    return {"subfolder": os.path.abspath(image.path.parent)}  # noqa: PTH100


def _existing_file(start: Path, path: PurePath) -> Path | None:
    joined = os.path.normpath(start / path)
    return Path(joined) if os.path.isfile(joined) else None  # noqa: PTH113 (never raises)


def _key_folders(folder: PurePath) -> list[str]:
    """Return the names in a folder's path that tell one set of images from another, normalised."""
    names = map(fold, folder.parts)
    return [SPLIT_NAMES.get(name, name) for name in names if name not in _GENERIC_FOLDERS]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", fold(name)))
