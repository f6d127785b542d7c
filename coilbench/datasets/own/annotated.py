"""What the annotation formats share: finding their images, and checking their entries."""

import json
import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import numpy as np
from natsort import natsorted

from coilbench.annotation import Annotation, Mask, Polygons
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, find_images, is_drawing
from coilbench.datasets.own.split_folders import SPLIT_NAMES
from coilbench.errors import UserError, some
from coilbench.picture import Box, Pose

MAX_FILE_BYTES = 2**30

_IMAGE_FOLDERS = {"JPEGImages", "images"}  # as against those of masks, whose files share the names

log = logging.getLogger(__name__)


@contextmanager
def entry(where: object) -> Iterator[None]:
    """Turns what a malformed entry raises into a `UserError` that names it."""
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"{where} lacks {error}. Correct it.") from error
    except UnicodeError as error:
        raise UserError(f"{where} is not UTF-8 text. Save it as that.") from error
    except (ValueError, SyntaxError, OverflowError, RecursionError) as error:
        raise UserError(f"{where}: {str(error).rstrip('.')}. Correct it.") from error
    except (TypeError, AttributeError, IndexError) as error:
        raise UserError(f"{where} is not laid out as its format asks ({error}).") from error


def content_of(path: Path) -> bytes:
    """An annotation file, unless it is past the limit."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
    return path.read_bytes()


def json_of(path: Path) -> Any:
    with entry(path):
        return json.loads(content_of(path))


def boxed(
    label: object,
    corners: Sequence[float],
    image: ImageFile,
    mask: Mask | None = None,
    ignored: bool = False,
    pose: Pose | None = None,
) -> Annotation:
    """An object between two opposite corners, cut to its image. Raises a `ValueError`."""
    if not isinstance(label, str | int) or not str(label).strip():
        raise ValueError("it has no class name")
    if re.search(r"[\x00-\x1f]", str(label).strip()):
        raise ValueError(f"its class name {label!r} holds a control character")
    if not np.isfinite(corners).all():
        raise ValueError("its box is not made of numbers")
    whole, (width, height) = Box.around(np.reshape(corners, (2, 2))), image.header.extent
    box = whole.clipped((width, height)).rounded(2)
    if not (whole.width and whole.height):
        raise ValueError("its box has no area")
    if not (box.width and box.height):
        raise ValueError(f"its box lies outside {image.path.name}, which is {width} × {height}")
    name = unicodedata.normalize("NFC", str(label).strip())
    return Annotation(name, box, pose, mask, ignored)


def polygons(parts: Iterable[Any]) -> Polygons | None:
    """The mask of lists of vertices. Those with fewer than three enclose nothing."""
    arrays = [np.asarray(part, np.float32).reshape(-1, 2) for part in parts]
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("its polygon is not made of numbers")
    closed = tuple(array for array in arrays if len(array) > 2)
    return Polygons(closed) if closed else None


def check_extent(image: ImageFile, width: Any, height: Any) -> None:
    """Refuse coordinates that were drawn on another size of the image. Some tools state none."""
    stated, actual = (round(float(width or 0)), round(float(height or 0))), image.header.extent
    if all(stated) and stated != actual:
        raise ValueError(
            f"it was drawn on {stated[0]} × {stated[1]} pixels, but {image.path.name} is "
            f"{actual[0]} × {actual[1]} when upright"
        )


class Images:
    """The images in and under a folder, found by what an annotation calls them.

    That is often a path on another machine, of which only the end still holds.
    """

    def __init__(self, root: Path, bits: int | None) -> None:
        self.root, self.bits = root, bits

    @cached_property
    def paths(self) -> list[Path]:
        return find_images(self.root)

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self.paths:
            found[folded(path.stem)].append(path)
        return found

    def find(self, written: str, source: Path, start: Path) -> ImageFile:
        """The image that the file `source` names: from `start`, or else by its name alone."""
        wanted = _as_path(written)
        path = Path(os.path.normpath(start / wanted))
        if os.path.isfile(path):  # noqa: PTH113 (never raises)
            return ImageFile(path, self.bits)
        namesakes = [p for p in self._namesakes(wanted) if folded(p.name) == folded(wanted.name)]
        if wanted.parent.parts and os.path.isdir(path.parent):  # noqa: PTH112
            namesakes = [each for each in namesakes if each.parent.samefile(path.parent)]
        return self._likest(namesakes, wanted, source)

    def of_file(self, file: Path, written: str | None) -> ImageFile:
        """The image of an annotation file: its namesake, or else the one that it names.

        Renaming both files leaves a stale name inside, so the namesake comes first.
        """
        namesakes = self._namesakes(file)
        beside = [path for path in namesakes if path.parent == file.parent]
        usual = [p for p in namesakes if _IMAGE_FOLDERS & set(self.name(p).split("/"))]
        if written and not (beside or usual):
            return self.find(written, file, file.parent)
        wanted = _as_path(written or f"{file.stem}.*").with_stem(file.stem)
        return self._likest(beside or usual or namesakes, wanted, file)

    def _namesakes(self, path: PurePath) -> list[Path]:
        return self._by_stem.get(folded(path.stem), [])

    def _likest(self, namesakes: list[Path], wanted: PurePath, source: Path) -> ImageFile:
        """By its name, by the end of its path, and then by the words in the source's own path."""
        hints = _words(self.name(source))

        def likeness(path: Path) -> tuple[bool, int, int]:
            ours, theirs = (map(folded, each.parent.parts[::-1]) for each in (path, wanted))
            shared = sum(takewhile(bool, map(str.__eq__, ours, theirs)))
            hinted = len(hints & _words(self.name(path.parent)))
            return folded(path.name) == folded(wanted.name), shared, hinted

        photos = [path for path in namesakes if len(namesakes) == 1 or not is_drawing(path)]
        if not photos:
            raise ValueError(f"its image {wanted} is not in or under {self.root}")
        most = max(map(likeness, photos))
        best = [path for path in photos if likeness(path) == most]
        if len(best) > 1:
            raise ValueError(f"its image could be any of {some(map(self.name, best))}")
        return ImageFile(best[0], self.bits)

    def name(self, path: Path) -> str:
        """An image's name in results: its path from the root, or its last part if it lies afar."""
        path, root = (Path(os.path.abspath(each)) for each in (path, self.root))  # noqa: PTH100
        near = path.is_relative_to(root.parent)
        return Path(os.path.relpath(path, root)).as_posix() if near else path.name

    def sample(self, image: ImageFile, objects: Iterable[Annotation]) -> Sample:
        name = self.name(image.path)
        return Sample(name, "", image, None, tuple(objects), tags=subfolder_tag(image))

    def with_the_empty(self, by_file: dict[Path, Sample]) -> list[Sample]:
        """The samples of annotation files, and the images beside theirs that have no such file.

        Annotation tools write no file for an image of nothing.
        """
        files: dict[Path, Path] = {}
        for file, sample in by_file.items():
            assert isinstance(sample.image, ImageFile)
            if (other := files.setdefault(sample.image.path, file)) != file:
                raise UserError(f"{other} and {file} both describe {sample.name}. Remove one.")
        described = {path.with_suffix("") for path in files}
        folders = {path.parent for path in files}
        bare = [p for p in self.paths if p.parent in folders and p.with_suffix("") not in described]
        note_bare(len(bare), self.root)
        stems = {path.stem for path in files}
        apart = {p.parent for p in self.paths if p.parent not in folders and p.stem not in stems}
        if apart := {folder for folder in apart if folder.name.casefold() not in SPLIT_NAMES}:
            names = some(natsorted(map(self.name, apart)))
            log.info("Not used, as no image there has an annotation file: %s", names)
        empty = [self.sample(ImageFile(path, self.bits), ()) for path in bare]
        return natsorted([*by_file.values(), *empty], key=lambda sample: sample.name)


def subfolder_tag(image: ImageFile) -> dict[str, str]:
    return {"subfolder": os.path.abspath(image.path.parent)}  # noqa: PTH100


def root_of(folder: Path) -> Path:
    """Where the images of a folder's annotations are: there, or beside an `annotations` folder."""
    above = [each for each in (folder, folder.parent) if each.name.casefold() == "annotations"]
    return above[0].parent if above else folder


def note_bare(count: int, where: Path) -> None:
    if count:
        log.info("%d images in %s have no annotation file, and count as empty", count, where)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", folded(name)))


def _as_path(written: str) -> PurePosixPath:
    return PurePosixPath(written.replace("\\", "/"))


def folded(name: str) -> str:
    """The same for spellings that differ only in case, or in the coding of an accent."""
    return unicodedata.normalize("NFC", name).casefold()
