"""Photos of nothing known, as further training images."""

import logging
from dataclasses import replace
from pathlib import Path

from coilbench.checks.errors import UserError, short_list
from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, find_images, is_drawing
from coilbench.evaluation.duplicates import find_duplicates
from coilbench.evaluation.parts import Fold, Partition
from coilbench.models.scene.examples import MAX_BACKGROUNDS

log = logging.getLogger(__name__)


def with_backgrounds(
    parts: Partition, folder: Path, bits: int | None, n_jobs: int | None
) -> Partition:
    """No fold learns one that is a near-duplicate of an image that it tests."""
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

    def enlarged(fold: Fold) -> Fold:
        unlabelled = [Sample(each.name, "", each.image) for each in fold.test]
        firsts, originals, _ = find_duplicates(photos, unlabelled, n_jobs)
        tested = {firsts[index] for index in originals if index is not None}
        if given_away := [
            p.name for p, first in zip(photos, firsts, strict=True) if first in tested
        ]:
            log.info(
                "Not learnt for the test, which has the same views: %s", short_list(given_away)
            )
        return Fold(fold.train + [p for p in photos if p.name not in given_away], fold.test)

    folds = list(map(enlarged, parts.folds))
    return replace(parts, folds=folds, refit=parts.refit and parts.refit + photos)
