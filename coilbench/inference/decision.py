"""Selecting the answers among a model's candidates."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from coilbench.checks.errors import UserError, unknown_name
from coilbench.checks.settings import Count, NonNegativeInt, UnitInterval, check_settings
from coilbench.picture import Detection


@dataclass(frozen=True)
class Decision:
    """The rule that turns ranked candidates into answers, in a run and in `predict` alike.

    The answers are the candidates whose confidence reaches their threshold, but at least
    `min_objects` and at most `max_objects`, the most confident first. A value of None is unset:
    `with_defaults` can fill it in, and otherwise it imposes no limit.

    min_confidence : the threshold of each class that has none in `class_confidence`
    classes : the only classes to report
    """

    min_confidence: UnitInterval | None = None
    min_objects: NonNegativeInt | None = None
    max_objects: Count | None = None
    class_confidence: Mapping[str, float] | None = None
    classes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_settings(self, "decision.")
        if _contradict(self.min_objects, self.max_objects):
            raise UserError("The minimum number of objects cannot exceed the maximum.")
        for label, value in (self.class_confidence or {}).items():
            if not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise UserError(f"The threshold of '{label}' must be from 0 to 1, not {value!r}.")

    def threshold(self, label: str) -> float:
        """The confidence that an answer of this class needs."""
        return (self.class_confidence or {}).get(label, self.min_confidence or 0)

    def answers(self, candidates: Sequence[Detection]) -> list[Detection]:
        """Select the answers among one image's candidates, which come most confident first."""
        if classes := self.classes:
            candidates = [
                replace(each, rivals=tuple(r for r in each.rivals if r.label in classes))
                for each in candidates
                if each.label in classes
            ]
        passes = [each.confidence >= self.threshold(each.label) for each in candidates]
        order = sorted(range(len(candidates)), key=lambda index: not passes[index])
        chosen = sorted(order[: max(sum(passes), self.min_objects or 0)])
        return [candidates[index] for index in chosen[: self.max_objects]]

    def without_thresholds(self) -> "Decision":
        """The decision that keeps every candidate, within `classes` and `max_objects`."""
        return replace(self, min_confidence=0, class_confidence=None)

    def with_class_names(self, known: Collection[str]) -> "Decision":
        """Refuse an unknown class. An entry of `classes` may list several, with commas."""
        listed = [
            part
            for text in self.classes or ()
            for part in ([text] if text in known else map(str.strip, text.split(",")))
        ]
        for label in (*listed, *(self.class_confidence or ())):
            if label not in known:
                raise unknown_name("class", label, known)
        return replace(self, classes=listed or None)

    def as_json(self) -> dict[str, Any]:
        """The values by name. The two that name classes are left out where they are unset."""
        of_classes = "class_confidence", "classes"
        return {key: value for key, value in vars(self).items() if value or key not in of_classes}

    def with_defaults(self, defaults: "Decision") -> "Decision":
        """Return this decision with its unset values taken from `defaults`.

        A default that contradicts this decision gives way: a maximum below its minimum is dropped,
        and a minimum above its maximum is lowered to that. A `min_confidence` replaces all the
        default thresholds, those of single classes too.
        """
        inherited = defaults.class_confidence if self.min_confidence is None else None
        by_class = {**(inherited or {}), **(self.class_confidence or {})} or None
        if _contradict(self.min_objects, defaults.max_objects):
            defaults = replace(defaults, max_objects=None)
        if _contradict(defaults.min_objects, self.max_objects):
            defaults = replace(defaults, min_objects=self.max_objects)
        given = {key: value for key, value in vars(self).items() if value is not None}
        return replace(replace(defaults, **given), class_confidence=by_class)


def _contradict(minimum: int | None, maximum: int | None) -> bool:
    return minimum is not None and maximum is not None and minimum > maximum


FORCED_CHOICE = Decision(min_objects=1, max_objects=1)
"""Exactly one answer for each image, however low its confidence."""
