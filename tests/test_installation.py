"""Installations that differ from a developer's."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from coilbench.runs import provenance

# Root may write anywhere, so the folders lie under a file, and Numba is told that it cannot.
READ_ONLY = """
import sys
from numba.core import caching
from coilbench.cli.main import main

def refuse(self):
    raise PermissionError

caching._CacheLocator.ensure_cache_path = refuse
sys.exit(main(sys.argv[1:]))
"""


def test_nothing_but_the_runs_folder_needs_to_be_writable(class_folders):
    Path("file").touch()
    names = "HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "COILBENCH_CACHE"
    environment = os.environ | dict.fromkeys(names, str(Path("file/home").absolute()))
    arguments = "dataset=folder", f"dataset.train={class_folders('photos')}", "features=color"
    command = [
        sys.executable,
        "-c",
        READ_ONLY,
        "run",
        *arguments,
        "model=nearest",
        "output_dir=out",
    ]
    answer = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert answer.returncode == 0, answer.stderr
    assert answer.stderr.count("not cached") == 1


def test_python_that_starts_in_a_clone_takes_that_clones_configs():
    for name in ("coilbench", "configs"):
        source = provenance.PACKAGE.parent / name
        shutil.copytree(source, name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy("configs/model/nearest.yaml", "configs/model/cloned.yaml")
    command = [sys.executable, "-m", "coilbench", "run", "model=cloned", "--show"]
    assert b"name: cloned" in subprocess.check_output(command)


def test_cv2_may_come_from_any_distribution(cli, monkeypatch):
    def version(name, real=metadata.version):
        return real("no such thing" if "opencv" in name else name)

    monkeypatch.setattr(metadata, "version", version)
    provenance.versions.cache_clear()
    assert cli.run("dataset=demo", "model=nearest").result["provenance"]["versions"]["opencv"]


def test_results_are_utf_8_whatever_the_consoles_encoding():
    command = [
        sys.executable,
        "-m",
        "coilbench",
        "run",
        "dataset=folder",
        "dataset.train=大",
        "--show",
    ]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "大".encode() in subprocess.check_output(command, env=environment)
