"""A user's own images, in class folders or a CSV listing."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from natsort import natsorted

from coilbench.datasets.base import Data, Sample
from coilbench.datasets.images import ImageFile, check_count, find_images, is_clutter, is_image
from coilbench.datasets.listing import read_listing
from coilbench.errors import UserError, some
from coilbench.settings import Between


@dataclass
class Folder:
    """Without `test`, `test_share` of each class is held out, and the model is refitted on all."""

    train: str | None = None
    test: str | None = None
    test_share: Annotated[float, Between(0, 0.9)] = 0.25

    def load(self, data_dir: Path, seed: int) -> Data:
        if self.train is None:
            raise UserError(
                "dataset=folder needs dataset.train=PATH: a folder with one subfolder for each "
                "class, or a CSV listing with the columns image and label."
            )
        if self.test is None:
            return _split(read_samples(self.train), self.test_share, seed)
        return checked(Data(read_samples(self.train), read_samples(self.test)))


def read_samples(location: str, several: bool = False) -> list[Sample]:
    """The samples of a folder of class folders, or of a listing."""
    path = Path(location)
    if path.is_file():
        return read_listing(path, several)
    if not path.is_dir():
        raise UserError(f"{path} does not exist. Give a folder of class folders or a CSV listing.")
    entries = natsorted((e for e in path.iterdir() if not is_clutter(e.name)), key=str)
    if loose := [entry.name for entry in entries if entry.is_file() and is_image(entry.name)]:
        raise UserError(
            f"{path} holds images outside any class folder: {some(loose)}.\n"
            "Move each into a subfolder that is named after its class."
        )
    samples = []
    for folder in filter(Path.is_dir, entries):
        files = find_images(folder)
        if not files:
            raise UserError(f"The class '{folder.name}' is empty: {folder} holds no images.")
        samples += [
            Sample(f.relative_to(path).as_posix(), folder.name, ImageFile(f)) for f in files
        ]
        check_count(len(samples), path)
    if not samples:
        raise UserError(f"{path} has no class folders. Make one subfolder for each class.")
    return samples


def checked(data: Data) -> Data:
    """`data`, unless its test set has a class that training lacks, or a training image."""
    known = {sample.label for sample in data.train}
    tested = {s.label for s in data.test} | {o.label for s in data.test for o in s.truth}
    if strangers := natsorted(tested - known - {""}):
        raise UserError(
            f"Test classes are missing from training: {some(map(repr, strangers))}.\n"
            f"The training classes are {some(map(repr, natsorted(known)), 12)}."
        )
    trained = {sample.image.digest: sample.name for sample in data.train}
    shared = [s for s in data.test if s.image.digest in trained]
    if shared:
        pairs = [f"{s.name} (in training as {trained[s.image.digest]})" for s in shared]
        raise UserError(
            f"The same file is in both the training and the test set: {some(pairs, 3)}.\n"
            "Remove it from one, or the error rate means nothing."
        )
    return data


def _split(samples: list[Sample], share: float, seed: int) -> Data:
    """Hold out `share` of each class, but never its last image. Copies stay on one side."""
    first: dict[str, Sample] = {}
    by_class = defaultdict(list)
    for sample in samples:
        original = first.setdefault(sample.image.digest, sample)
        if original is sample:
            by_class[sample.label].append(sample.image.digest)
        elif original.label != sample.label:
            raise UserError(
                f"The same file is in two classes: {original.name} and {sample.name}. Remove one."
            )
    rng = np.random.default_rng(seed)
    held = set()
    for label in natsorted(by_class):
        digests = sorted(by_class[label])
        count = min(max(round(share * len(digests)), int(share > 0)), len(digests) - 1)
        held |= {digests[index] for index in rng.permutation(len(digests))[:count]}
    return Data(
        [sample for sample in samples if sample.image.digest not in held],
        [sample for sample in samples if sample.image.digest in held],
        refit=bool(held),
    )
