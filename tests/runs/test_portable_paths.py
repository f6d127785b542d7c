"""Portable paths, under the path rules of Windows."""

import ntpath
import os
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest

from coilbench.io import files
from coilbench.runs import portable_paths


class WindowsPath(PureWindowsPath):
    def resolve(self):
        return self

    @classmethod
    def home(cls):
        return cls(r"C:\Users\me")


@pytest.mark.parametrize(
    ("path", "stored"),
    [
        (r"c:\users\me\work\photos", "../photos"),
        (r"D:\work\photos", "photos"),
        (r"\\nas\lab\photos", "photos"),
        (r"\\?\C:\Users\me\work\photos", "photos"),
    ],
)
def test_a_path_on_another_drive_is_stored_by_name_and_found_again(monkeypatch, path, stored):
    monkeypatch.setattr(portable_paths, "_token_folder", lambda: Path("tokens"))
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath, fsync=os.fsync))
    for module in (files, portable_paths):
        monkeypatch.setattr(module, "Path", WindowsPath)
    text, token = portable_paths.make_portable(path, WindowsPath(r"C:\Users\me\work\run"))
    assert text == stored
    assert portable_paths.recorded_path(text, token) == path
