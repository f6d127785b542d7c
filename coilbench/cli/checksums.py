"""Telling an untouched output of `predict` from a file that holds someone's work.

Beside the output FILE, the hidden file .FILE.checksum holds its SHA-256. While the output is
being changed, that file holds the checksums from before and after the change, so that one of them
is right whenever the process is killed.
"""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


def is_untouched(path: Path) -> bool:
    """Whether the file is, byte for byte, what `predict` last wrote there."""
    record = _record_of(path)
    return record.is_file() and _checksum(path).encode() in record.read_bytes().split()


@contextmanager
def recording_checksums(path: Path) -> Iterator[IO[bytes]]:
    """A stream to a new or empty output, whose checksum is kept current with each write."""
    with path.open("wb") as file, io.BufferedWriter(_RecordingWriter(file, path)) as stream:
        yield stream


def replace_output(finished: Path, path: Path) -> None:
    """Rename the file `finished` to the output `path`, which is absent or untouched."""
    after = _checksum(finished)
    with _changing(_record_of(path), _checksum(path) if path.exists() else after, after):
        finished.replace(path)


class _RecordingWriter(io.RawIOBase):
    """Hashes what it is given, and not the file, which someone may edit in the meantime."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._record, self._hash = file, _record_of(path), hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        extended = self._hash.copy()
        extended.update(data)
        with _changing(self._record, self._hash.hexdigest(), extended.hexdigest()):
            self._file.write(data)
            self._file.flush()
            self._hash = extended
        return len(data)


@contextmanager
def _changing(record: Path, before: str, after: str) -> Iterator[None]:
    """Both checksums count as untouched during the block, and only `after` once it is done."""
    _store(record, before, after)
    yield
    _store(record, after, after)


def _store(record: Path, first: str, second: str) -> None:
    """Overwrites the record in place, as truncating it would leave it empty for a moment.

    Where the folder allows no new file, the output is still written, and is never replaced.
    """
    with suppress(OSError), record.open("r+b" if record.exists() else "wb") as file:
        file.write(f"{first}\n{second}\n".encode())


def _record_of(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name}.checksum")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
