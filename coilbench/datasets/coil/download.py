"""Fetching files: to a temporary name, through a digest check, then renamed."""

import logging
import os
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from coilbench.checks.errors import UserError

CONNECT_SECONDS = 4
READ_SECONDS = 20

log = logging.getLogger(__name__)


def download(urls: Sequence[str], digest: str, target: Path, bar: bool = True) -> None:
    """Make `target` the file with this `algorithm:hex` digest, from the first URL that has it.

    Where COILBENCH_MIRROR is set, the file is asked for by name there, and nowhere else.
    """
    import pooch  # late: most runs download nothing

    if target.exists():
        algorithm, expected = digest.split(":")
        if pooch.file_hash(str(target), algorithm) != expected:
            raise UserError(f"{target} does not have the digest {digest}. Replace or delete it.")
        return
    if mirror := os.environ.get("COILBENCH_MIRROR"):
        urls = [f"{mirror.rstrip('/')}/{target.name}"]
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(
        progressbar=bar and log.isEnabledFor(logging.INFO), timeout=(CONNECT_SECONDS, READ_SECONDS)
    )
    failures = []
    for url in urls:
        try:
            pooch.retrieve(url, digest, target.name, target.parent, downloader=downloader)
        except OSError as error:
            failures.append(f"  {url}: {type(error).__name__}")
        except ValueError:
            failures.append(f"  {url}: the digest is not {digest}")
        else:
            return
    raise UserError(
        f"Could not download {target.name}:\n" + "\n".join(failures) + "\n"
        f"Get it another way and put it at {target}, or set data_dir to a folder that has the "
        "data. dataset=demo needs no download."
    )


def unpack(archive: Path, target: Path) -> None:
    """Make `target` the archive's top folder of the same name, in one step."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unpack-") as scratch:
        with zipfile.ZipFile(archive) as contents:
            contents.extractall(scratch)
        try:
            Path(scratch, target.name).rename(target)
        except OSError:
            if not target.is_dir():  # otherwise another run was quicker
                raise
