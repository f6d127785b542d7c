"""From a model's candidates to answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coilbench.checks.errors import UserError
from coilbench.checks.settings import Count, NonNegativeInt, UnitInterval, check_settings
from coilbench.picture import Detection


@dataclass(frozen=True)
class Decision:
    """Turns ranked candidates into answers. It serves a run and `predict`, and knows no model.

    The answers are the candidates whose confidence reaches `min_confidence`, but at least the first
    `min_objects` and at most the first `max_objects`. None leaves a value to another decision (see
    `over`), and in the end sets no bound.
    """

    min_confidence: UnitInterval | None = None
    min_objects: NonNegativeInt | None = None
    max_objects: Count | None = None

    def __post_init__(self) -> None:
        check_settings(self, "decision.")
        if self._crossed(self.min_objects, self.max_objects):
            raise UserError("The least number of objects cannot exceed the greatest.")

    def answers(self, candidates: Sequence[Detection]) -> list[Detection]:
        sure = sum(each.confidence >= (self.min_confidence or 0) for each in candidates)
        return list(candidates[: max(sure, self.min_objects or 0)][: self.max_objects])

    def over(self, other: "Decision") -> "Decision":
        """This one, with the other's values where it has none and they do not contradict it."""
        if self._crossed(self.min_objects, other.max_objects):
            other = replace(other, max_objects=None)
        if self._crossed(other.min_objects, self.max_objects):
            other = replace(other, min_objects=self.max_objects)
        return replace(other, **{key: v for key, v in vars(self).items() if v is not None})

    @staticmethod
    def _crossed(least: int | None, most: int | None) -> bool:
        return least is not None and most is not None and least > most


FORCED_CHOICE = Decision(min_objects=1, max_objects=1)
