"""One run at a time in a folder, on file systems with `flock` and without."""

import errno
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from coilbench.checks.errors import UserError
from coilbench.compute.parallel import thread_map
from coilbench.runs import lock
from coilbench.runs.folder import FILES, claim

fcntl = pytest.importorskip("fcntl")

RUN = "run", "dataset=demo", "experiment=smoke", "model=nearest", "output_dir=out"
KILLED_HOLDER = """
import os, pathlib, signal, sys
from coilbench.runs import lock

lock._supports_flock = lambda folder: sys.argv[1] == "True"
with lock.locked(pathlib.Path("out")):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def refuse_flock(monkeypatch, code=errno.ENOSYS):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.fixture(params=[True, False], ids=["flock", "no flock"])
def has_flock(request, monkeypatch):
    if not request.param:
        refuse_flock(monkeypatch)
    return request.param


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_run_finishes_without_flock_and_leaves_no_lock_file(cli, monkeypatch, code):
    refuse_flock(monkeypatch, code)
    cli.ok(*RUN)
    assert {path.name for path in Path("out").iterdir()} == {*FILES, "result.json"}


def test_jobs_that_keep_failing_hold_the_folder_one_at_a_time(has_flock):
    inside, crowds = [], []

    def job(_):
        for _ in range(60):
            with suppress(UserError), claim(Path("out"), "same"):
                inside.append(1)
                time.sleep(0.0005)
                crowds.append(len(inside))
                inside.pop()
                raise UserError("failed")

    thread_map(job, range(6), 6)
    assert crowds == [1] * 360


def test_a_killed_run_does_not_block_the_next(cli, has_flock, monkeypatch):
    subprocess.run([sys.executable, "-c", KILLED_HOLDER, str(has_flock)])
    assert len(list(Path("out").glob(".lock*"))) == 1
    monkeypatch.setattr(lock, "STALE_SECONDS", 0.2)
    assert ("If it was killed" in cli.ok(*RUN).err) != has_flock
    assert not list(Path("out").glob(".lock*"))


def test_a_run_keeps_the_folder_for_as_long_as_its_heartbeat_goes_on(monkeypatch):
    """The waiting run's clock jumps far ahead after each heartbeat."""
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.001)
    holder, waiter = (lock._HeartbeatLock(Path("out")) for _ in range(2))
    assert holder.try_acquire()
    (path,) = Path("out").iterdir()
    for step in range(5):
        monkeypatch.setattr(lock, "time", FrozenClock(step * 2 * lock.STALE_SECONDS))
        assert not waiter.try_acquire()
        seen = path.read_bytes()
        while path.read_bytes() == seen:
            time.sleep(0.001)
    holder.release()
    assert waiter.try_acquire()
    waiter.release()


def test_a_suspended_run_that_has_lost_its_folder_says_so(monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 1e6)
    holder, waiter = (lock._HeartbeatLock(Path("out")) for _ in range(2))
    assert holder.try_acquire()
    for now, acquired in (0, False), (lock.STALE_SECONDS, False), (lock.STALE_SECONDS + 1, True):
        monkeypatch.setattr(lock, "time", FrozenClock(now))
        assert waiter.try_acquire() == acquired
    with pytest.raises(UserError, match="another run took"):
        holder.release()
    waiter.release()


class FrozenClock:
    def __init__(self, now):
        self.monotonic = lambda: now
