import csv
import io
import ntpath
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coilbench.io import files
from coilbench.io.files import atomic_write, csv_text, plain_cell, relative_path, shorten_paths


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else():
    Path("file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(Path("file")) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


@given(st.text('=+-@a,"é 0\n', min_size=1))
def test_csv_text_is_never_a_formula_and_reads_back(text):
    ((cell, number),) = csv.reader(io.StringIO(csv_text([[text, -1.5]])))
    assert cell[0] not in "=+-@"
    assert (plain_cell(cell), number) == (text, "-1.5")


@pytest.fixture
def windows(monkeypatch):
    """Give `coilbench.io.files` the path rules of Windows."""
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath))
    monkeypatch.setattr(files, "Path", PureWindowsPath)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"c:\photos\a.png", "../photos/a.png"),
        (r"D:\photos\a.png", "D:/photos/a.png"),
        (r"\\nas\lab\a.png", "//nas/lab/a.png"),
    ],
)
def test_a_path_on_another_windows_drive_stays_absolute(windows, path, expected):
    assert relative_path(PureWindowsPath(path), PureWindowsPath(r"C:\runs")) == expected


def test_paths_on_several_windows_drives_are_shortened_and_stay_distinct(windows):
    one_drive = [r"C:\Users\me\x\a.png", r"c:\Users\me\y\a.png", 3]
    assert shorten_paths(one_drive) == ["x/a.png", "y/a.png", 3]
    several = [*one_drive, r"D:\me\a.png", r"\\nas\lab\me\a.png"]
    assert shorten_paths(several) == ["C/x/a.png", "C/y/a.png", 3, "D/a.png", "NAS/LAB/a.png"]


def test_paths_are_shortened_from_the_base_only_if_all_lie_under_it():
    assert shorten_paths(["/a/b/c.png", "text", [1]], Path("/a")) == ["b/c.png", "text", [1]]
    assert shorten_paths(["/a/b/c.png", "/a/d/c.png"], Path("/a/b")) == ["b/c.png", "d/c.png"]
