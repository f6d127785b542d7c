"""What makes any pair of training and test sets meaningless."""

from collections.abc import Iterable

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Data, Sample


def classes_of(samples: Iterable[Sample]) -> set[str]:
    """The labels of the objects that count."""
    return {label for sample in samples for label in sample.labels}


def checked(data: Data) -> Data:
    """`data`, unless its test set has a class that training lacks, or a training file."""
    known = classes_of(data.train)
    if strangers := natsorted(classes_of(data.test) - known):
        raise UserError(
            f"Test classes are missing from training: {short_list(map(repr, strangers))}.\n"
            f"The training classes are {short_list(map(repr, natsorted(known)), 12)}."
        )
    trained = {sample.image.digest: sample.name for sample in data.train}
    shared = [s for s in data.test if s.image.digest in trained]
    if shared:
        pairs = [f"{s.name} (in training as {trained[s.image.digest]})" for s in shared]
        raise UserError(
            f"The same file is in both the training and the test set: {short_list(pairs, 3)}.\n"
            "Remove it from one, or the error rate means nothing."
        )
    return data
