"""The result of splitting a dataset."""

from dataclasses import dataclass, field
from typing import NamedTuple

from coilbench.datasets.base import Sample


class Fold(NamedTuple):
    """A training set and its test set."""

    train: list[Sample]
    test: list[Sample]


@dataclass(frozen=True)
class Partition:
    """A dataset as one fold, or as the folds of a cross-validation.

    caveat : a warning to print beside every figure, such as "a subsample"
    refit : if test images were held out, all the samples. The stored model is fitted on these.
    left_out : maps the name of each test image that is not scored to that of the training image
        which is its near-duplicate or in its group
    pool : all the dataset's samples, or none if the dataset vouches for its own split
    """

    folds: list[Fold]
    caveat: str = ""
    refit: list[Sample] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    pool: list[Sample] = field(default_factory=list)

    def caveat_with(self, remark: str) -> str:
        """The caveat with a further remark appended."""
        return "; ".join(filter(None, [self.caveat, remark]))
