"""Digests of the data and code that a result depends on, and a record of the environment."""

import hashlib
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
from coilbench.runs.allowlist import import_target, targets_in
from coilbench.runs.sources import PACKAGE, source_files

LIBRARIES = ("coilbench", "numpy", "numba", "onnxruntime", "pillow", "pillow-heif", "scikit-learn")
_NOT_IN_A_RUN = ("cli", "reports", "configs")  # a run's resolved config is digested by value
_NOT_IN_FEATURES = (*_NOT_IN_A_RUN, "models", "runs", "runner")
_CODE_FOLDERS = ("coilbench", "configs", "scripts")


def digest(*parts: Any) -> str:
    """The SHA-256 of JSON data; other objects count by their `repr`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def samples_digest(samples: Sequence[Sample]) -> str:
    """The digest of the samples' images and ground truth, in their order."""

    def describe(sample: Sample) -> tuple[Any, ...]:
        return sample.image.digest, sample.label, sample.angle, _annotation_texts(sample)

    return digest(thread_map(describe, samples, 1, "Reading"))  # threads only contend here


def files_digest(samples: Sequence[Sample]) -> str:
    """The digest of those samples that are image files. It does not depend on their order."""
    files = (sample for sample in samples if isinstance(sample.image, ImageFile))
    return digest(sorted(digest(s.image.digest, s.label, _annotation_texts(s)) for s in files))


def _annotation_texts(sample: Sample) -> list[str]:
    """The annotations as a digest counts them.

    Reports pair runs by these digests, so the same data must keep its digest in every release. The
    field `negative`, which runs before format 4 lack, therefore counts only where it is set.
    """
    return [repr(each).replace(", negative=False)", ")") for each in sample.annotations]


@cache
def code_digest(*excluded: str) -> str:
    """The digest of every file in the package, code or data, outside the `excluded` folders.

    The excluded folders are listed, and not the included ones, so that a new folder always counts.
    """
    names = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*") if path.is_file())
    names = [name for name in names if name.parts[0] not in excluded and not is_generated(name)]
    return digest([name.as_posix() for name in names], _bytes_digest(PACKAGE / n for n in names))


def is_generated(path: Path) -> bool:
    """Whether a relative path is one of Python's caches, or a hidden file such as an editor's."""
    return any(part == "__pycache__" or part.startswith(".") for part in path.parts)


def run_code_digest() -> str:
    """The digest of all the code that a run's result can depend on."""
    return code_digest(*_NOT_IN_A_RUN)


def features_code_digest() -> str:
    """The digest of all the code that a cached feature vector can depend on."""
    return code_digest(*_NOT_IN_FEATURES)


def source_digest(target: Any) -> str:
    """The digest of the source of a class or a function outside coilbench, and its helpers."""
    return _bytes_digest(source_files(target))


def targets_digest(node: Any) -> str:
    """The digest of the source of every `_target_` in a config node."""
    return digest([source_digest(import_target(name)) for name in sorted(set(targets_in(node)))])


def _bytes_digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that can change a result."""
    found = {name: metadata.version(name) for name in LIBRARIES}
    # Several distributions provide cv2.
    return {"python": platform.python_version(), "opencv": cv2.__version__, **found}


def environment(n_jobs: int | None) -> dict[str, Any]:
    """The versions, the commit, the processor and the thread count, for result.json."""
    return {"versions": versions(), "commit": commit(), "cpu": cpu(), "n_jobs": core_count(n_jobs)}


def cpu() -> str:
    """The processor's name."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def commit() -> str | None:
    """The checkout's commit, or the one that pip installed from a git URL, or else None.

    It ends in "-dirty" if the code has uncommitted changes. Results and docs do not count.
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
