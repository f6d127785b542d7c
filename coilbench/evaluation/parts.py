"""What a split makes of a dataset."""

from dataclasses import dataclass, field
from typing import NamedTuple

from coilbench.datasets.base import Sample


class Fold(NamedTuple):
    """Samples to learn from, and others to test that on."""

    train: list[Sample]
    test: list[Sample]


@dataclass(frozen=True)
class Partition:
    """One fold, or several of a cross-validation.

    caveat : printed beside every figure
    refit : what the model that is kept learns from, where the test sets were held out of that
    left_out : for each unused test image by name, the training image that it would give away
    pool : all the samples from which these were drawn, where the dataset left the split to us
    """

    folds: list[Fold]
    caveat: str = ""
    refit: list[Sample] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    pool: list[Sample] = field(default_factory=list)

    def caveat_with(self, remark: str) -> str:
        return "; ".join(filter(None, [self.caveat, remark]))
