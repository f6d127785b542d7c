"""Finding the image that an annotation names, without taking another photo for a missing one."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, find_images, is_drawing
from coilbench.datasets.own.annotated import folded
from coilbench.datasets.own.split_folders import SPLIT_NAMES
from coilbench.io.files import relative_path

IMAGE_FOLDERS = frozenset({"images", "jpegimages"})
"""What tools call the folder of an export's photos, in lower case."""

ANNOTATION_FOLDER = "annotations"

# Tools add and drop these folders freely, so they say nothing of which photo is meant.
_GENERIC_FOLDERS = {*IMAGE_FOLDERS, ANNOTATION_FOLDER, "..", "/"}
_LABEL_STUDIO_URL = re.compile(r"^.*\?d=")  # as in /data/local-files/?d=shots%5C1.jpg


class Images:
    """The images in and under a folder, found by what an annotation calls them.

    An export has often been moved, so a path may have gained or lost leading folders. The folders
    that remain must agree: day1/1.jpg is never taken for day2/1.jpg. Only the folder of an
    absolute path, which belongs to another machine, may have been renamed.

    After the last lookup, call `check_matches`.
    """

    def __init__(self, root: Path, bits: int | None) -> None:
        self.root, self.bits = root, bits
        # For each stated folder, the folders where its images were found, with one of them.
        self._matches: dict[PurePath, dict[Path, Path]] = defaultdict(dict)
        # For each folder that stands in for one of another name: a stated path, and its match.
        self._renamed: dict[str, tuple[PurePath, Path]] = {}

    @cached_property
    def paths(self) -> list[Path]:
        """All the images, in natural order."""
        return find_images(self.root)

    def find(self, written: str, source: Path, start: Path) -> ImageFile:
        """The image that the file `source` names as `written`, from the folder `start`.

        Raises a `ValueError` if it is missing, or could be several files.
        """
        literal, decoded = as_path(written), url_decoded(written)
        for wanted in (literal, decoded):
            if path := _existing(start, wanted):
                return self._matched(wanted.parent, path)
        wanted = literal if self._same_name(literal) else decoded
        candidates = self._same_name(wanted)
        if wanted.parent.parts and os.path.isdir(folder := start / wanted.parent):  # noqa: PTH112
            candidates = [each for each in candidates if each.parent.samefile(folder)]
        return self._choose(candidates, wanted, source, may_rename=is_foreign(written))

    def of_file(self, file: Path, written: str | None, may_rename: bool = True) -> ImageFile:
        """The image of a file that annotates one image, and names it as `written` or not at all.

        Renaming both files leaves a stale name inside, so an image with the file's own stem comes
        first. With `may_rename`, files in a folder such as xmls/ may describe those in photos/.
        Raises as `find` does.
        """
        stated = url_decoded(written or f"{file.stem}.*")
        own_folder = PurePosixPath(self.name(file)).parent
        same_stem = self._same_stem(file) or self._same_stem(url_decoded(file.name))
        foreign = is_foreign(written or "")
        if stated.stem == file.stem and not foreign and (path := _existing(file.parent, stated)):
            return self._matched(own_folder / stated.parent, path)
        if beside := [path for path in same_stem if path.parent == file.parent]:
            return self._choose(beside, own_folder / (file.stem + stated.suffix), file, False)
        exported = [p for p in same_stem if IMAGE_FOLDERS & set(folded(self.name(p)).split("/"))]
        if exported or not written:
            candidates, name = exported or same_stem, file.stem + stated.suffix
        elif path := _existing(file.parent, as_path(written)):
            return self._matched(own_folder / stated.parent, path)
        else:
            candidates = self._same_name(as_path(written)) or self._same_name(stated)
            name = stated.name
        if _own_folders(stated.parent) and not (foreign and _own_folders(own_folder)):
            return self._choose(candidates, stated.parent / name, file, may_rename and foreign)
        mirrored = exported and ANNOTATION_FOLDER in map(folded, own_folder.parts)
        return self._choose(candidates, own_folder / name, file, may_rename and not mirrored)

    def check_matches(self, source: Path) -> None:
        """Refuse matches that the other entries of `source` show to be guesses."""
        stated_names = {name for folder in self._matches for name in _own_folders(folder)}
        for name, (wanted, path) in self._renamed.items():
            if name in stated_names:
                raise UserError(
                    f"{source}: the image {wanted} is missing, and {self.name(path)} is in another "
                    "folder. Add the image, or remove its annotations."
                )
        for found in self._matches.values():
            if len(found) > 1 and self._repeat_names(found):
                raise UserError(
                    f"{source} names {short_list(map(self.name, found.values()))} as if they were "
                    "in one "
                    "folder, and those folders use the same file names.\nAdd the missing image, "
                    "or give each image's folder in its name."
                )

    def name(self, path: Path) -> str:
        """An image's name in results: its path from the root, or its last part if it lies afar."""
        path, root = (Path(os.path.abspath(each)) for each in (path, self.root))  # noqa: PTH100
        return relative_path(path, root) if path.is_relative_to(root.parent) else path.name

    def sample(self, image: ImageFile, objects: Iterable[Annotation]) -> Sample:
        """An image with all its objects."""
        name = self.name(image.path)
        return Sample(name, "", image, None, tuple(objects), tags=subfolder_tag(image))

    def has_name(self, written: str) -> bool:
        """Whether any image here has the file name with which a written path ends."""
        return bool(self._same_name(as_path(written)) or self._same_name(url_decoded(written)))

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self.paths:
            found[folded(path.stem)].append(path)
        return found

    @cached_property
    def _by_folder(self) -> dict[Path, set[str]]:
        stems = defaultdict(set)
        for path in self.paths:
            stems[path.parent].add(folded(path.stem))
        return stems

    @cached_property
    def _folder_names(self) -> set[str]:
        return {name for folder in self._by_folder for name in self._folders_to(folder)}

    def _same_stem(self, path: PurePath) -> list[Path]:
        return self._by_stem.get(folded(path.stem), [])

    def _same_name(self, path: PurePath) -> list[Path]:
        return [each for each in self._same_stem(path) if folded(each.name) == folded(path.name)]

    def _folders_to(self, folder: Path) -> list[str]:
        return _own_folders(folder.relative_to(self.root))

    def _mismatch(self, stated: PurePath, image: Path) -> tuple[str, str | None] | None:
        """The innermost stated folder that the image's path lacks, and the folder in its place."""
        actual = self._folders_to(image.parent)
        for name in reversed(_own_folders(stated)):
            if (other := actual.pop() if actual else None) != name:
                return name, other
        return None

    def _choose(
        self, candidates: Sequence[Path], wanted: PurePath, source: Path, may_rename: bool
    ) -> ImageFile:
        def is_plausible(path: Path) -> bool:
            if (mismatch := self._mismatch(wanted.parent, path)) is None:
                return True
            stated, actual = mismatch
            return stated not in self._folder_names and (may_rename or actual is None)

        photos = [path for path in candidates if len(candidates) == 1 or not is_drawing(path)]
        best = self._closest(list(filter(is_plausible, photos)), wanted, source)
        if not best:
            elsewhere = f", and {self.name(photos[0])} is in another folder" if photos else ""
            raise ValueError(f"its image {wanted} is not in or under {self.root}{elsewhere}")
        if len(best) > 1:
            raise ValueError(f"its image could be any of {short_list(map(self.name, best))}")
        _, stand_in = self._mismatch(wanted.parent, best[0]) or (None, None)
        if stand_in and stand_in not in _own_folders(wanted.parent):
            self._renamed.setdefault(stand_in, (wanted, best[0]))
        return self._matched(wanted.parent, best[0])

    def _closest(self, paths: list[Path], wanted: PurePath, source: Path) -> list[Path]:
        """The best by name, by the end of the path, and then by the words in the source's path."""
        if len(paths) < 2:
            return paths
        hints = _words(self.name(source))

        def rank(path: Path) -> tuple[bool, int, int]:
            ours, theirs = (map(folded, each.parent.parts[::-1]) for each in (path, wanted))
            shared = sum(takewhile(bool, map(str.__eq__, ours, theirs)))
            hinted = len(hints & _words(self.name(path.parent)))
            return folded(path.name) == folded(wanted.name), shared, hinted

        best = max(map(rank, paths))
        return [path for path in paths if rank(path) == best]

    def _matched(self, stated: PurePath, path: Path) -> ImageFile:
        self._matches[stated].setdefault(path.parent, path)
        return ImageFile(path, self.bits)

    def _repeat_names(self, folders: Iterable[Path]) -> bool:
        counts = Counter(stem for folder in folders for stem in self._by_folder.get(folder, ()))
        return any(count > 1 for count in counts.values())


def subfolder_tag(image: ImageFile) -> dict[str, str]:
    """The tag by which `group_by=subfolder` keeps the images of a folder together."""
    return {"subfolder": os.path.abspath(image.path.parent)}  # noqa: PTH100


def root_of(folder: Path) -> Path:
    """Where the images of a folder's annotations are: there, or beside an `annotations` folder."""
    above = [each for each in (folder, folder.parent) if folded(each.name) == ANNOTATION_FOLDER]
    return above[0].parent if above else folder


def as_path(written: str) -> PurePosixPath:
    """A path as any operating system writes it."""
    return PurePosixPath(written.replace("\\", "/"))


def url_decoded(written: str) -> PurePosixPath:
    """The path in a name that Label Studio took from an image's URL."""
    return as_path(unquote(_LABEL_STUDIO_URL.sub("", written)))


def is_foreign(written: str) -> bool:
    """Whether a path is absolute on some system, or a URL."""
    return bool(re.match(r"[/\\]|[a-zA-Z][a-zA-Z0-9]*:", written))


def _existing(start: Path, path: PurePath) -> Path | None:
    joined = os.path.normpath(start / path)
    return Path(joined) if os.path.isfile(joined) else None  # noqa: PTH113 (never raises)


def _own_folders(folder: PurePath) -> list[str]:
    """The names in a folder's path that tell one set of photos from another."""
    names = (folded(part) for part in folder.parts)
    return [SPLIT_NAMES.get(name, name) for name in names if name not in _GENERIC_FOLDERS]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", folded(name)))
