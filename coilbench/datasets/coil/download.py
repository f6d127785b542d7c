"""Downloading and unpacking files, so that an interruption leaves no partial result."""

import logging
import os
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from coilbench.checks.errors import UserError

_TIMEOUTS = (4, 20)  # seconds to wait for a connection, and for more data

log = logging.getLogger(__name__)


def download(urls: Sequence[str], digest: str, target: Path, progress: bool = True) -> None:
    """Download a file to `target`, or verify `target` if it exists. Raises a `UserError`.

    urls : tried in order. If COILBENCH_MIRROR is set, only that server is asked, by file name.
    digest : the hash that the file must have, as `algorithm:hex`
    progress : whether to show a progress bar
    """
    import pooch  # imported here, as most runs download nothing

    if target.exists():
        algorithm, expected = digest.split(":")
        if pooch.file_hash(str(target), algorithm) != expected:
            raise UserError(f"{target} does not have the digest {digest}. Replace or delete it.")
        return
    if mirror := os.environ.get("COILBENCH_MIRROR"):
        urls = [f"{mirror.rstrip('/')}/{target.name}"]
    pooch.get_logger().setLevel(logging.WARNING)
    progress = progress and log.isEnabledFor(logging.INFO)
    downloader = pooch.HTTPDownloader(progressbar=progress, timeout=_TIMEOUTS)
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
    """Extract the zip file's top folder that has `target`'s name to `target`, atomically."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unpack-") as scratch:
        with zipfile.ZipFile(archive) as contents:
            contents.extractall(scratch)
        try:
            Path(scratch, target.name).rename(target)
        except OSError:
            if not target.is_dir():  # if it exists, a concurrent run has unpacked it
                raise
