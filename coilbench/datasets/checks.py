"""Checks that a training set and a test set must pass for an error rate to mean anything."""

from collections.abc import Iterable

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Data, Sample


def classes_of(samples: Iterable[Sample]) -> set[str]:
    """Return the classes of all the samples' objects that are not ignored."""
    return {label for sample in samples for label in sample.labels}


def check_split(data: Data) -> Data:
    """Return `data`, or raise a `UserError` if a test class is unknown or a test image leaks."""
    known = classes_of(data.train)
    if unknown := natsorted(classes_of(data.test) - known):
        raise UserError(
            f"Test classes are missing from training: {short_list(map(repr, unknown))}.\n"
            f"The training classes are {short_list(map(repr, natsorted(known)), 12)}."
        )
    trained = {sample.image.digest: sample.name for sample in data.train}
    if leaked := [sample for sample in data.test if sample.image.digest in trained]:
        pairs = [f"{s.name} (in training as {trained[s.image.digest]})" for s in leaked]
        raise UserError(
            f"The same file is in both the training and the test set: {short_list(pairs, 3)}.\n"
            "Remove it from one, or the error rate means nothing."
        )
    return data
