"""The feature cache.

Each cue, with its settings, has a folder of shards that never change once they are written. So
any number of runs can share the cache without locks, and a killed run leaves it usable.
"""

import hashlib
import logging
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from coilbench.features.base import Cue
from coilbench.io.files import atomic_write
from coilbench.picture import Array
from coilbench.runs.provenance import digest, features_code_digest, source_digest, versions

_DAMAGED_SHARD_ERRORS = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)

log = logging.getLogger(__name__)


class CueCache:
    """The cached feature vectors of one cue, looked up by the digest of the image.

    side : the longer side of the pictures that the cue is given
    """

    def __init__(self, cache_dir: Path, cue: Cue, side: int) -> None:
        code = features_code_digest(), source_digest(type(cue)), versions()
        key = digest(type(cue).__name__, cue.identity(), side, code)
        self.folder = cache_dir / "features" / key[:32]
        self.index: dict[bytes, tuple[Path, int]] = {}
        self.cache_dir = cache_dir
        with suppress(OSError):
            for shard in sorted(self.folder.glob("*.npz")):
                with suppress(*_DAMAGED_SHARD_ERRORS), np.load(shard) as arrays:
                    self._add_to_index(shard, arrays["keys"].tolist())

    def get(self, digests: Sequence[str]) -> dict[int, Array]:
        """The vectors that the cache has, by position in `digests`."""
        wanted = defaultdict(list)
        for position, key in enumerate(map(_key, digests)):
            if key in self.index:
                shard, row = self.index[key]
                wanted[shard].append((position, row))
        found: dict[int, Array] = {}
        for shard, entries in wanted.items():
            try:
                with np.load(shard) as arrays:
                    filled = np.unpackbits(arrays["filled"], 1, int(arrays["bins"])).view(bool)
                    vectors = np.zeros(filled.shape, np.float32)
                    vectors[filled] = arrays["values"]
            except _DAMAGED_SHARD_ERRORS:
                with suppress(OSError):
                    shard.unlink()
                continue
            positions, rows = zip(*entries, strict=True)
            found.update(zip(positions, vectors[list(rows)], strict=True))
        return found

    def put(self, digests: Sequence[str], vectors: Array) -> None:
        """Add float32 vectors (n, bins) as a new shard, which stores only the non-zero bins."""
        shard, keys = self.folder / f"{uuid.uuid4().hex}.npz", [_key(d) for d in digests]
        filled = vectors != 0
        try:
            with atomic_write(shard) as file:
                packed, bins = np.packbits(filled, 1), vectors.shape[1]
                np.savez(file, keys=keys, bins=bins, filled=packed, values=vectors[filled])
        except OSError:
            _log_unwritable(self.cache_dir)
        else:
            self._add_to_index(shard, keys)

    def _add_to_index(self, shard: Path, keys: list[bytes]) -> None:
        self.index.update((key, (shard, row)) for row, key in enumerate(keys))


@cache  # so that it is logged once
def _log_unwritable(folder: Path) -> None:
    log.info("Features are not cached, as %s cannot be written. Set cache_dir.", folder)


def _key(image_digest: str) -> bytes:
    return hashlib.sha256(image_digest.encode()).hexdigest()[:32].encode()
