"""Selecting the answers among a model's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coilbench.checks.errors import UserError
from coilbench.checks.settings import Count, NonNegativeInt, UnitInterval, check_settings
from coilbench.picture import Detection


@dataclass(frozen=True)
class Decision:
    """The rule that turns ranked candidates into answers, in a run and in `predict` alike.

    The answers are the candidates whose confidence reaches `min_confidence`, but at least the first
    `min_objects` and at most the first `max_objects`. A value of None is unset: `with_defaults` can
    fill it in, and otherwise it imposes no limit.
    """

    min_confidence: UnitInterval | None = None
    min_objects: NonNegativeInt | None = None
    max_objects: Count | None = None

    def __post_init__(self) -> None:
        check_settings(self, "decision.")
        if _contradict(self.min_objects, self.max_objects):
            raise UserError("The minimum number of objects cannot exceed the maximum.")

    def answers(self, candidates: Sequence[Detection]) -> list[Detection]:
        """Select the answers among one image's candidates, which come most confident first."""
        confident = sum(each.confidence >= (self.min_confidence or 0) for each in candidates)
        return list(candidates[: max(confident, self.min_objects or 0)][: self.max_objects])

    def with_defaults(self, defaults: "Decision") -> "Decision":
        """Return this decision with its unset values taken from `defaults`.

        A default that contradicts this decision gives way: a maximum below its minimum is dropped,
        and a minimum above its maximum is lowered to that.
        """
        if _contradict(self.min_objects, defaults.max_objects):
            defaults = replace(defaults, max_objects=None)
        if _contradict(defaults.min_objects, self.max_objects):
            defaults = replace(defaults, min_objects=self.max_objects)
        return replace(defaults, **{key: v for key, v in vars(self).items() if v is not None})


def _contradict(minimum: int | None, maximum: int | None) -> bool:
    return minimum is not None and maximum is not None and minimum > maximum


FORCED_CHOICE = Decision(min_objects=1, max_objects=1)
"""Exactly one answer for each image, however low its confidence."""
