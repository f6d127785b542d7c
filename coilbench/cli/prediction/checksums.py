"""Telling an earlier output of `predict` from a file that someone has edited.

The hidden sidecar file .FILE.checksum holds the SHA-256 of the output FILE. While the output is
being changed, the sidecar holds the checksums from both before and after the change, so one of
them matches whenever the process is killed.
"""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from coilbench.io.files import file_sha256


def is_unedited(path: Path) -> bool:
    """Whether the file is, byte for byte, what `predict` last wrote there."""
    sidecar = _sidecar_path(path)
    return sidecar.is_file() and file_sha256(path).encode() in sidecar.read_bytes().split()


@contextmanager
def open_with_checksum(path: Path) -> Iterator[IO[bytes]]:
    """Open a new or empty output as a stream that updates the sidecar with each write."""
    with path.open("wb") as file, io.BufferedWriter(_HashingWriter(file, path)) as stream:
        yield stream


def replace_output(finished: Path, path: Path) -> None:
    """Rename the file `finished` to the output `path`, which is absent or unedited."""
    after = file_sha256(finished)
    with _changing(_sidecar_path(path), file_sha256(path) if path.exists() else after, after):
        finished.replace(path)


class _HashingWriter(io.RawIOBase):
    """Hashes the bytes as they are written. Hashing the file could take in someone's edit."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._sidecar, self._hash = file, _sidecar_path(path), hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        extended = self._hash.copy()
        extended.update(data)
        with _changing(self._sidecar, self._hash.hexdigest(), extended.hexdigest()):
            self._file.write(data)
            self._file.flush()
            self._hash = extended
        return len(data)


@contextmanager
def _changing(sidecar: Path, before: str, after: str) -> Iterator[None]:
    """Accept both checksums while the block runs, and only `after` once it has finished."""
    _write_sidecar(sidecar, before, after)
    yield
    _write_sidecar(sidecar, after, after)


def _write_sidecar(sidecar: Path, first: str, second: str) -> None:
    """Overwrite the sidecar in place, as truncating it would leave it empty for a moment.

    If the sidecar cannot be created, the output is still written, but no later job will replace it.
    """
    with suppress(OSError), sidecar.open("r+b" if sidecar.exists() else "wb") as file:
        file.write(f"{first}\n{second}\n".encode())


def _sidecar_path(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name}.checksum")
