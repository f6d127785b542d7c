"""Paths in a run's files, which must lead back to the data without describing this machine.

A path is stored as the way to it from the run's folder, or as its last name where that way would
spell out the whole of it or, as between two Windows drives, does not exist. Beside it stands a
token, under which this machine keeps the full path in the user's state folder. So the path is found
again even after the run has moved.
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from coilbench.io.files import atomic, is_absolute, relative_path


def is_place(value: Any) -> bool:
    """Whether a setting is the absolute path of something on this machine."""
    return is_absolute(value) and os.path.lexists(value)


def portable(path: str, folder: Path) -> tuple[str, str]:
    """The text and the token that stand for an absolute path in the files of `folder`."""
    target, start = Path(path).parent.resolve() / Path(path).name, folder.resolve()
    shared = next((each for each in (start, *start.parents) if target.is_relative_to(each)), None)
    private = shared is None or shared == shared.parent or shared in Path.home().parents
    text = target.name if private else relative_path(target, start)
    token = _token(text, path)
    with suppress(OSError), atomic(_notes() / token) as file:
        file.write(os.fsencode(path))
    return text, token


def located(text: str, token: str, folder: Path) -> str:
    """The absolute path for what `portable` returned, or for a text that the user has edited."""
    nearby = os.path.normpath(folder.resolve() / text)
    return nearby if os.path.lexists(nearby) else remembered(text, token) or nearby


def remembered(text: str, token: str) -> str | None:
    """The path, if a run on this machine stored it in this form."""
    with suppress(OSError):
        if re.fullmatch("[0-9a-f]+", token):
            path = os.fsdecode((_notes() / token).read_bytes())
            return path if _token(text, path) == token else None
    return None


def _token(text: str, path: str) -> str:
    return hashlib.sha256(os.fsencode(f"{text}\0{path}")).hexdigest()[:20]


def _notes() -> Path:
    return platformdirs.user_state_path("coilbench") / "places"
