"""Keeping two runs out of one folder, also on a file system that cannot lock files.

Some Lustre, NFS and FUSE mounts refuse `flock`. The soft locks of the filelock package do not
serve there: they either outlive a killed run, or leave a private directory in the run's folder.
"""

import logging
import os
import random
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from coilbench.checks.errors import UserError

HEARTBEAT_SECONDS = 2.0
STALE_SECONDS = 60.0
"""A run without a heartbeat for so long counts as killed. A busy file server can stall a while."""

_RETRY_SECONDS = 0.1

log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other run holds `folder`, and hold it for the `with` block.

    The folder is made if it is missing, and removed again if the block leaves it empty.
    """
    created, announced = not folder.exists(), False
    lock = _SystemLock(folder) if _supports_flock(folder) else _HeartbeatLock(folder)
    while not lock.try_acquire():
        if not announced:
            log.info("Waiting for another run that is using %s%s", folder, lock.waiting_note)
        announced = True
        time.sleep(random.uniform(0, _RETRY_SECONDS))  # so that two runs do not retry in step
    try:
        yield
    finally:
        lock.release()
        if created:
            with suppress(OSError):
                folder.rmdir()


def _make_folder(folder: Path) -> None:
    """Make the folder. A run that fails may remove it again at any moment, so callers retry."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:  # also raised if the folder vanishes during the call
        if Path(error.filename).is_symlink() or Path(error.filename).is_file():
            raise


def _supports_flock(folder: Path) -> bool:
    """Whether the operating system can lock a file in the folder."""
    if sys.platform == "win32":
        return True
    import fcntl

    while True:
        _make_folder(folder)
        with suppress(FileNotFoundError), tempfile.TemporaryFile(dir=folder) as probe:
            try:
                fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return False
            return True


class _SystemLock:
    """The operating system's lock on the file `.lock`, which ends with the holder's process."""

    waiting_note = ""

    def __init__(self, folder: Path) -> None:
        self._path = folder / ".lock"
        self._lock = FileLock(self._path)

    def try_acquire(self) -> bool:
        """Try once. A lock on a file that the previous holder has just deleted does not count."""
        _make_folder(self._path.parent)
        with suppress(Timeout, FileNotFoundError, FileExistsError), self._path.open("a") as before:
            self._lock.acquire(timeout=0)
            if os.path.samestat(os.fstat(before.fileno()), self._path.stat()):
                return True
        self._lock.release()
        return False

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._lock.release()


class _HeartbeatLock:
    """A lock that needs only plain files.

    A run makes a lock file with a name of its own, and holds the folder if it then finds no other.
    While it does, a thread keeps changing the file's content. A file that stops changing is from a
    killed run, and is deleted. Only the waiting run's clock is used, as those of nodes may differ.
    """

    def __init__(self, folder: Path) -> None:
        self.waiting_note = f". If it was killed, this one goes on in {STALE_SECONDS:g} seconds."
        self._folder, self._path = folder, folder / f".lock-{uuid.uuid4().hex}"
        self._first_seen: dict[tuple[Path, bytes], float] = {}
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)

    def try_acquire(self) -> bool:
        _make_folder(self._folder)
        with suppress(FileNotFoundError):
            self._delete_stale_files()
            if not self._lock_files():
                self._path.touch()
                if self._lock_files() == [self._path]:
                    self._heartbeat.start()
                    return True
                self._path.unlink()
        return False

    def release(self) -> None:
        self._released.set()
        self._heartbeat.join()
        try:
            self._path.unlink()
        except FileNotFoundError:
            raise UserError(
                f"This run was suspended for over {STALE_SECONDS:g} seconds, and another run took "
                f"{self._folder}, so it may hold files of both. Run each into a folder of its own."
            ) from None

    def _lock_files(self) -> list[Path]:
        return list(self._folder.glob(f".lock-{'[0-9a-f]' * 32}"))

    def _delete_stale_files(self) -> None:
        now = time.monotonic()
        present = [(path, path.read_bytes()) for path in self._lock_files()]
        self._first_seen = {state: self._first_seen.get(state, now) for state in present}
        for (path, _), since in self._first_seen.items():
            if now - since > STALE_SECONDS:
                path.unlink()

    def _beat(self) -> None:
        """Rewrite the lock file. Touching it would not do, as NFS clients cache a file's time."""
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError), self._path.open("r+") as file:  # "r+" revives no deleted file
                file.write(uuid.uuid4().hex)
