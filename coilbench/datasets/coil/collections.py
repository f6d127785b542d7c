"""The public image collections: their URLs and digests, and checks that a copy is complete."""

import logging
from dataclasses import dataclass
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.compute.parallel import thread_map
from coilbench.datasets.coil.download import download, unpack
from coilbench.datasets.images import walk_images

COLUMBIA_URLS = (
    "https://cave.cs.columbia.edu/old/databases/SLAM_coil-20_coil-100/",
    "https://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100/",
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CoilArchive:
    """A zip file of views named `obj{object}__{pose}`. `files` lists them object by object.

    folder : where it is unpacked, relative to `data_dir`
    path : the zip file's path below each of `COLUMBIA_URLS`
    digest : the zip file's hash, as `algorithm:hex`
    objects, poses : the count of objects, and the pose numbers in each one's file names
    """

    folder: str
    path: str
    digest: str
    objects: int
    poses: range

    def fetch(self, data_dir: Path) -> None:
        target = data_dir / self.folder
        if target.is_dir() and any(target.iterdir()):
            return
        archive = data_dir / Path(self.path).name
        log.info("Fetching %s into %s", archive.name, data_dir)
        download([base + self.path for base in COLUMBIA_URLS], self.digest, archive)
        unpack(archive, target)

    def files(self, data_dir: Path) -> list[Path]:
        target = data_dir / self.folder
        if not target.is_dir():
            raise UserError(f"{target} is missing. `coilbench data fetch` downloads it.")
        # Matching by stem at any depth also accepts the PPM edition and a twice-nested folder.
        present = {path.stem: path for path in reversed(walk_images(target))}
        stems = [f"obj{n}__{pose}" for n in range(1, self.objects + 1) for pose in self.poses]
        if missing := [f"{stem}.png" for stem in stems if stem not in present]:
            raise UserError(
                f"{target} is incomplete: it lacks {len(missing)} of {len(stems)} images: "
                f"{short_list(missing)}.\nRestore them, or delete the folder to have it fetched "
                "again."
            )
        return [present[stem] for stem in stems]


COIL100 = CoilArchive(
    "coil-100",
    "coil-100/coil-100.zip",
    "sha256:fcb4b8b01c0778f416d8d7a09f45082c4f7075cc74743dcddd5c44307bd4afe7",
    objects=100,
    poses=range(0, 360, 5),
)
COIL20_PROCESSED = CoilArchive(
    "coil-20-proc",
    "coil-20/coil-20-proc.zip",
    "md5:464dec76a6abfcd00e8de6cf1e7d0acc",
    objects=20,
    poses=range(72),
)
COIL20_UNPROCESSED = CoilArchive(
    "coil-20-unproc",
    "coil-20/coil-20-unproc.zip",
    "md5:a04fd3c91db987e5e634e7e0945a430a",
    objects=5,
    poses=range(72),
)

BSDS500_URL = (
    "https://raw.githubusercontent.com/BIDS/BSDS500/"
    "a04b7c6c3a9f0ace74bf205c72a43d32e1c72722/BSDS500/data/images/"
)
_PHOTO_REGISTRY = Path(__file__).with_name("photos.txt")
_DOWNLOAD_THREADS = 4


@dataclass(frozen=True)
class PhotoCollection:
    """The BSDS500 photos, downloaded one by one. `registry` lists their paths and SHA-256s."""

    folder: str = "backgrounds"
    registry: Path = _PHOTO_REGISTRY

    def _digests(self) -> dict[str, str]:
        return dict(line.split() for line in self.registry.read_text().splitlines())

    def fetch(self, data_dir: Path) -> None:
        root, digests = data_dir / self.folder, self._digests()

        def get(name: str) -> None:
            download([BSDS500_URL + name], f"sha256:{digests[name]}", root / name, progress=False)

        if missing := [name for name in digests if not (root / name).exists()]:
            log.info("Fetching %d photos into %s", len(missing), root)
            get(missing[0])  # alone, so that being offline shows at once
            thread_map(get, missing[1:], _DOWNLOAD_THREADS, "Photos")

    def files(self, data_dir: Path) -> list[Path]:
        paths = [data_dir / self.folder / name for name in self._digests()]
        if missing := [path.name for path in paths if not path.exists()]:
            raise UserError(
                f"{data_dir / self.folder} lacks {len(missing)} of {len(paths)} photos: "
                f"{short_list(missing)}.\n`coilbench data fetch` downloads them."
            )
        return paths


PHOTOS = PhotoCollection()

Collection = CoilArchive | PhotoCollection
"""A set of images in one `folder` under `data_dir`.

`fetch` downloads it unless it is there. `files` returns all its images in a fixed order, or raises
a `UserError` for missing ones.
"""


def obtain(collection: Collection, data_dir: Path) -> list[Path]:
    """Return the paths of a collection's images, after downloading it if it is missing."""
    collection.fetch(data_dir)
    return collection.files(data_dir)
