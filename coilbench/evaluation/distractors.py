"""Distractors: objects in the test images whose classes the model was never taught."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from natsort import natsorted

from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.checks import classes_of
from coilbench.datasets.own.paths import fold
from coilbench.evaluation.error_analysis import MATCH_IOU, best_overlap
from coilbench.evaluation.outcome import Outcome

# With fewer letters, one slip makes another word, as in cup and cap.
_MIN_LETTERS, _MIN_LETTERS_IF_REPLACED = 3, 5


def with_distractors(
    test: Sequence[Sample], known: Collection[str], allowed: Collection[str], setting: str
) -> list[Sample]:
    """Move the objects of other than the `known` classes to their samples' `distractors`.

    Raises a `UserError` if no class is in common, or if a name looks like a typo of a known one.

    allowed : names that the user has said are no typos
    setting : how the user says so, with {} for the name
    """
    true = classes_of(test)
    check_typos(true.difference(known, allowed), known, setting)
    check_common_class(true, known)
    unknown = true.difference(known)
    return [_without(sample, unknown) for sample in test] if unknown else list(test)


def check_common_class(true: set[str], known: Collection[str]) -> None:
    """Refuse ground truth that has classes, none of which is among the `known` ones."""
    if true and true.isdisjoint(known):
        raise UserError(
            f"The ground truth has the classes {short_list(map(repr, natsorted(true)))}, and none "
            f"is among those of the model: {short_list(map(repr, natsorted(known)), 12)}.\n"
            "Give the same objects the same names."
        )


def check_typos(names: Iterable[str], known: Collection[str], setting: str) -> None:
    """Refuse a name that looks like a typo of a `known` one. See `with_distractors`."""
    known = natsorted(known)
    for name in natsorted(names):
        if meant := next((each for each in known if is_typo(name, each)), None):
            raise UserError(
                f"The class '{name}' looks like a typo of the known class '{meant}'.\n"
                f"Correct it or, if it is another object, give {setting.format(name)}."
            )


def is_typo(first: str, second: str) -> bool:
    """Whether two names differ only in case and separators, or by one slip in a word.

    A slip adds, drops or replaces a letter, or swaps two. Numbers and short words, as in `bolt_m6`
    and `part_a`, tell objects apart, so a change in those is none.
    """
    words, others = (re.findall(r"\d+|[^\W\d_]+|[^\w\s.-]", fold(each)) for each in (first, second))
    if "".join(words) == "".join(others):
        return [w for w in words if w.isdigit()] == [w for w in others if w.isdigit()]
    differing = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    return len(words) == len(others) and len(differing) == 1 and _is_slip(*differing[0])


def _is_slip(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    if len(short) < _MIN_LETTERS or not (short + long).isalpha():
        return False
    if len(short) < len(long):
        return any(long[:n] + long[n + 1 :] == short for n in range(len(long)))
    places = [n for n, pair in enumerate(zip(short, long, strict=True)) if pair[0] != pair[1]]
    is_swap = places == [places[0], places[0] + 1] and sorted(short) == sorted(long)
    return is_swap or (len(places) == 1 and len(short) >= _MIN_LETTERS_IF_REPLACED)


def _without(sample: Sample, labels: set[str]) -> Sample:
    kept = tuple(each for each in sample.annotations if each.label not in labels)
    moved = tuple(each for each in sample.objects if each.label in labels and not each.ignored)
    label = "" if sample.label in labels else sample.label
    return replace(sample, label=label, annotations=kept, distractors=moved)


def distractor_figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """For each class of distractors: `n_objects`, and `taken_for`, the false positives by class."""
    counts = Counter(each.label for outcome in outcomes for each in outcome.sample.distractors)
    taken_for: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        distractors = outcome.sample.distractors
        unboxed = next((each for each in distractors if not each.box), None)
        for true, answer in outcome.pairs if distractors else ():
            if answer is None or (true and true.label == answer.label):
                continue
            if hit := unboxed or best_overlap(answer, distractors, MATCH_IOU):
                taken_for[hit.label][answer.label] += 1
    return {
        label: {"n_objects": counts[label], "taken_for": dict(taken_for[label].most_common())}
        for label in natsorted(counts)
    }
