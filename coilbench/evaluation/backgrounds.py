"""Adding photos that show no known object to the training sets.

Those of `model.backgrounds` have no annotation. Each of `model.negatives` shows one object that
must never be reported, such as a look-alike of a known one.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError, short_list
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, find_images, is_drawing
from coilbench.evaluation.duplicates import find_duplicates
from coilbench.evaluation.partition import Fold, Partition
from coilbench.models.scene.examples import MAX_BACKGROUNDS

MAX_NEGATIVES = 200
"""Each negative becomes a hidden class, and costs as much time and memory as a known one."""

_NEGATIVE = (Annotation("", ignored=True, negative=True),)

log = logging.getLogger(__name__)


def with_backgrounds(
    partition: Partition, folder: Path, bits: int | None, n_jobs: int | None
) -> Partition:
    """Return the partition with a folder's photos as training images without objects.

    A fold does not get a photo that is a near-duplicate of one of its test images.

    bits : the bit depth of 16-bit files that do not state theirs
    """
    found = list(_photos_in(folder, bits))
    if not found:
        raise UserError(
            f"model.backgrounds={folder} must be a folder with photos of nothing known."
        )
    photos = evenly_spaced(found, MAX_BACKGROUNDS)
    if len(photos) < len(found):
        log.info("%d of the %d backgrounds are used", len(photos), len(found))
    return _with_photos(partition, photos, "Backgrounds", n_jobs)


def list_negatives(
    path: Path, bits: int | None, given_as: str = "model.negatives="
) -> list[Sample]:
    """Return a photo, or those in and under a folder, as negatives, up to `MAX_NEGATIVES`.

    given_as : the key or option, for error messages
    """
    photos = list(islice(_photos_in(path, bits), MAX_NEGATIVES + 1))
    if path.is_file():
        photos = [Sample(path.name, "", ImageFile(path, bits))]
    if not photos:
        problem = "holds no image" if path.is_dir() else "is not a folder"
        raise UserError(
            f"{given_as}{path} {problem}.\n"
            "Give a folder of photos, each of one object that must never be reported."
        )
    if len(photos) > MAX_NEGATIVES:
        raise UserError(
            f"{given_as}{path} holds more than the limit of {MAX_NEGATIVES} photos.\n"
            "Keep those of the objects that look most like the known ones."
        )
    return [replace(photo, annotations=_NEGATIVE) for photo in photos]


def with_negatives(partition: Partition, negatives: list[Sample], n_jobs: int | None) -> Partition:
    """Return the partition with what `list_negatives` gave as further training images.

    A fold does not get a photo that is a near-duplicate of one of its test images. A copy of a
    training image of a known class is refused, as its hidden class would suppress that class.
    """
    train = partition.refit or [sample for fold in partition.folds for sample in fold.train]
    known = {sample.image.digest: sample for sample in train if sample.labels}
    for photo in negatives:
        if same := known.get(photo.image.digest):
            raise UserError(
                f"{photo.name} in model.negatives is the same image as {same.name}, which teaches "
                f"the class '{min(same.labels)}'.\nRemove one of the two, and keep the folder of "
                "negatives outside the training folder."
            )
    return _with_photos(partition, negatives, "Negatives", n_jobs)


def _photos_in(folder: Path, bits: int | None) -> Iterator[Sample]:
    """The images in and under a folder, except coilbench's own drawings, without annotations."""
    for path in find_images(folder) if folder.is_dir() else []:
        if not is_drawing(path):
            yield Sample(path.relative_to(folder.parent).as_posix(), "", ImageFile(path, bits))


def _with_photos(
    partition: Partition, photos: list[Sample], title: str, n_jobs: int | None
) -> Partition:
    """Add photos to each training set, except those that show one of its fold's test views."""

    def extended(fold: Fold) -> Fold:
        # Without their labels, all the test images are compared with the photos.
        test = [Sample(each.name, "", each.image) for each in fold.test]
        clusters, originals, _ = find_duplicates(photos, test, n_jobs)
        tested = {clusters[index] for index in originals if index is not None}
        if leaks := [photo.name for n, photo in enumerate(photos) if clusters[n] in tested]:
            log.info("%s not used, as they show a test view: %s", title, short_list(leaks))
        return Fold(fold.train + [photo for photo in photos if photo.name not in leaks], fold.test)

    folds = list(map(extended, partition.folds))
    return replace(partition, folds=folds, refit=partition.refit and partition.refit + photos)
