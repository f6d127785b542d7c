"""The folder names and path spellings that annotation tools use."""

import re
import unicodedata
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

# These names are compared with the result of `fold`.
IMAGE_FOLDERS = frozenset({"images", "jpegimages"})
ANNOTATION_FOLDER = "annotations"
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_LABEL_STUDIO_URL = re.compile(r"^.*\?d=")  # as in /data/local-files/?d=shots%5C1.jpg


def fold(name: str) -> str:
    """Normalise a name for comparison, so that case and the encoding of accents do not matter."""
    return unicodedata.normalize("NFC", name).casefold()


def find_child(folder: Path, name: str) -> Path | None:
    """Return the file or folder at the relative path `name`, in any case, or None."""
    for part in name.split("/"):
        if (folder / part).exists():
            folder /= part
            continue
        children = folder.iterdir() if folder.is_dir() else ()
        if not (matching := [child for child in children if fold(child.name) == fold(part)]):
            return None
        folder = min(matching)
    return folder


def dataset_root(folder: Path) -> Path:
    """Return the folder under which the images of the annotation files in `folder` lie.

    For `set/annotations` and `set/annotations/train` it is `set`. Otherwise it is `folder`.
    """
    above = (each for each in (folder, folder.parent) if fold(each.name) == ANNOTATION_FOLDER)
    return next((each.parent for each in above), folder)


def parse_path(text: str) -> PurePosixPath:
    """Parse a path with either kind of slash."""
    return PurePosixPath(text.replace("\\", "/"))


def parse_url(text: str) -> PurePosixPath:
    """Parse a path that may be percent-encoded, or inside one of Label Studio's URLs."""
    return parse_path(unquote(_LABEL_STUDIO_URL.sub("", text)))


def is_absolute_or_url(text: str) -> bool:
    """Whether a path is a URL, or absolute on any operating system."""
    return bool(re.match(r"[/\\]|[a-zA-Z][a-zA-Z0-9]*:", text))
