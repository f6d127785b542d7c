"""Digests of what a result depends on, and the record of where it was made."""

import hashlib
import inspect
import json
import platform
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import cv2

from coilbench.compute.parallel import core_count, thread_map
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile
from coilbench.runs.sources import source_files
from coilbench.runs.trust import import_target, targets_in

PACKAGE = Path(__file__).parents[1]
LIBRARIES = ("coilbench", "numpy", "numba", "onnxruntime", "pillow", "pillow-heif", "scikit-learn")
_NOT_IN_A_RUN = ("cli", "reports", "configs")  # a run's resolved config is digested by value
_NOT_IN_FEATURES = (*_NOT_IN_A_RUN, "models", "runs", "runner")
_CODE_FOLDERS = ("coilbench", "configs", "scripts")


def digest(*parts: Any) -> str:
    """The SHA-256 of JSON data; other objects count by their `repr`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def samples_digest(samples: Sequence[Sample]) -> str:
    """Of the images' content, and their objects, in order."""

    def describe(sample: Sample) -> tuple[Any, ...]:
        return sample.image.digest, sample.label, sample.angle, sample.annotations

    return digest(thread_map(describe, samples, 1, "Reading"))  # threads only contend here


def files_digest(samples: Sequence[Sample]) -> str:
    """Of those samples that are image files, in any order. Unlike a split, no seed changes it."""
    files = (sample for sample in samples if isinstance(sample.image, ImageFile))
    return digest(sorted(digest(each.image.digest, each.label, each.annotations) for each in files))


@cache
def code_digest(*excluded: str) -> str:
    """The digest of every file in the package, code or data, outside the `excluded` folders.

    Folders are named to be left out, so that a new one counts without anyone remembering it.
    """
    names = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*") if path.is_file())
    names = [name for name in names if name.parts[0] not in excluded and not is_generated(name)]
    return digest([name.as_posix() for name in names], _files_digest(PACKAGE / n for n in names))


def is_generated(path: Path) -> bool:
    """Whether a relative path is one of Python's caches, or a hidden file such as an editor's."""
    return any(part == "__pycache__" or part.startswith(".") for part in path.parts)


def run_code_digest() -> str:
    """The digest of all the code that a run's result can depend on."""
    return code_digest(*_NOT_IN_A_RUN)


def features_code_digest() -> str:
    """The digest of all the code that a cached feature vector can depend on."""
    return code_digest(*_NOT_IN_FEATURES)


def class_digest(kind: type) -> str:
    """Of the source of a class, and of its helper modules."""
    in_python = inspect.isfunction(kind) or (
        inspect.isclass(kind) and kind.__module__ != "builtins"
    )
    return _files_digest(source_files(kind) if in_python else [])


def targets_digest(node: Any) -> str:
    """Of the source files of all the classes that a config node names."""
    return digest([class_digest(import_target(name)) for name in sorted(set(targets_in(node)))])


def _files_digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()


@cache
def versions() -> dict[str, str]:
    """Of Python and the libraries that compute."""
    found = {name: metadata.version(name) for name in LIBRARIES}
    # Several distributions provide cv2.
    return {"python": platform.python_version(), "opencv": cv2.__version__, **found}


def environment(n_jobs: int | None) -> dict[str, Any]:
    """The versions, the commit and the processor."""
    return {"versions": versions(), "commit": commit(), "cpu": cpu(), "n_jobs": core_count(n_jobs)}


def cpu() -> str:
    """The processor's name."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def commit() -> str | None:
    """That of the checkout, or the one that pip noted when it installed from a git URL.

    It ends in "-dirty" where the code differs from it. New results and docs do not count.
    """

    def git(*words: str) -> str:
        answer = subprocess.run(["git", *words], cwd=PACKAGE.parent, capture_output=True, text=True)
        return "" if answer.returncode else answer.stdout.strip()

    if (PACKAGE.parent / ".git").exists():
        try:
            head = git("rev-parse", "HEAD")
            changes = git("--no-optional-locks", "status", "--porcelain", "-uno", *_CODE_FOLDERS)
        except OSError:
            return None
        return head + "-dirty" * bool(changes) if head else None
    origin = json.loads(metadata.distribution("coilbench").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")
