"""Portable paths: how a run's files refer to data without holding an absolute path.

A path is stored as a text and a token. The text is the path relative to the run's folder, which
holds when the run and its data are copied together. The token names a file in the user's state
folder that holds the absolute path, so the data is also found when only the run has moved.
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from coilbench.io.files import atomic_write, is_absolute, relative_path


def is_existing_path(value: Any) -> bool:
    """Whether a setting is the absolute path of something on this machine."""
    return is_absolute(value) and os.path.lexists(value)


def make_portable(path: str, folder: Path) -> tuple[str, str]:
    """The text and the token that stand for the absolute `path` in the run's `folder`.

    The text is only the last name of the path where a relative path would reveal the whole of it,
    by leading through the root or above the home folder, or does not exist, as between two drives.
    """
    target, start = Path(path).parent.resolve() / Path(path).name, folder.resolve()
    common = next((each for each in (start, *start.parents) if target.is_relative_to(each)), None)
    name_only = common is None or common == common.parent or common in Path.home().parents
    text = target.name if name_only else relative_path(target, start)
    token = _token(text, path)
    with suppress(OSError), atomic_write(_token_folder() / token) as file:
        file.write(os.fsencode(path))
    return text, token


def resolve_portable(text: str, token: str, folder: Path) -> str:
    """The absolute path for a text and a token from the run's `folder`.

    The text is tried first, relative to the folder, and then the path recorded for the token.
    """
    nearby = os.path.normpath(folder.resolve() / text)
    return nearby if os.path.lexists(nearby) else recorded_path(text, token) or nearby


def resolve_each(texts: Any, tokens: Any, folder: Path) -> Any:
    """`resolve_portable` for a setting that is one path or a list of them, as its tokens are."""
    if isinstance(texts, list):
        listed = tokens if isinstance(tokens, list) and len(tokens) == len(texts) else texts
        return [resolve_each(*pair, folder) for pair in zip(texts, listed, strict=True)]
    return resolve_portable(str(texts), str(tokens), folder)


def recorded_path(text: str, token: str) -> str | None:
    """The token's absolute path, or None on another machine or if the text has been edited."""
    with suppress(OSError):
        if re.fullmatch("[0-9a-f]+", token):
            path = os.fsdecode((_token_folder() / token).read_bytes())
            return path if _token(text, path) == token else None
    return None


def _token(text: str, path: str) -> str:
    return hashlib.sha256(os.fsencode(f"{text}\0{path}")).hexdigest()[:20]


def _token_folder() -> Path:
    return platformdirs.user_state_path("coilbench") / "places"
