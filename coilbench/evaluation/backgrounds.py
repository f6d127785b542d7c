"""Adding the photos of `model.backgrounds`, which show no known object, to the training sets."""

import logging
from dataclasses import replace
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, find_images, is_drawing
from coilbench.evaluation.duplicates import find_duplicates
from coilbench.evaluation.partition import Fold, Partition
from coilbench.models.scene.examples import MAX_BACKGROUNDS

log = logging.getLogger(__name__)


def with_backgrounds(
    partition: Partition, folder: Path, bits: int | None, n_jobs: int | None
) -> Partition:
    """Return the partition with a folder's photos as training images without objects.

    A fold does not get a photo that is a near-duplicate of one of its test images.

    bits : the bit depth of 16-bit files that do not state theirs
    """
    paths = [p for p in find_images(folder) if not is_drawing(p)] if folder.is_dir() else []
    if not paths:
        raise UserError(
            f"model.backgrounds={folder} must be a folder with photos of nothing known."
        )
    photos = [
        Sample(path.relative_to(folder.parent).as_posix(), "", ImageFile(path, bits))
        for path in evenly_spaced(paths, MAX_BACKGROUNDS)
    ]
    if len(photos) < len(paths):
        log.info("%d of the %d backgrounds are used", len(photos), len(paths))

    def extended(fold: Fold) -> Fold:
        # Without their labels, all the test images are compared with the photos.
        test = [Sample(each.name, "", each.image) for each in fold.test]
        clusters, originals, _ = find_duplicates(photos, test, n_jobs)
        tested = {clusters[index] for index in originals if index is not None}
        if leaks := [photo.name for n, photo in enumerate(photos) if clusters[n] in tested]:
            log.info("Backgrounds not used, as they show a test view: %s", short_list(leaks))
        return Fold(fold.train + [photo for photo in photos if photo.name not in leaks], fold.test)

    folds = list(map(extended, partition.folds))
    return replace(partition, folds=folds, refit=partition.refit and partition.refit + photos)
