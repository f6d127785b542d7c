"""Benchmarks of holistic_dino among objects that it was not taught, on the real tabletop photos."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from fixed_dataset import evaluate_dino
from measure import Figure
from quarters import tabletop_quarters

from coilbench.evaluation.evaluate import Evaluation
from coilbench.evaluation.matching import FALSE_POSITIVE, TRUE_POSITIVE

_CONFIDENT = 0.9


def look_alikes(data_dir: Path) -> Iterator[Figure]:
    """Teach each quarter of the classes alone. An answer on any other object is false."""
    for number, data in enumerate(tabletop_quarters(data_dir, 0), 1):
        yield from _figures(f"Real tabletop, quarter {number}", evaluate_dino(data), 70, 80, 90)


def look_alikes_with_scenes(data_dir: Path) -> Iterator[Figure]:
    """The same as `look_alikes`, with ten annotated scenes taught as well, and not tested."""
    for number, data in enumerate(tabletop_quarters(data_dir, 10), 1):
        what = f"Real tabletop, quarter {number} and 10 scenes"
        yield from _figures(what, evaluate_dino(data), 85, 85, None)


def _figures(
    what: str, result: Evaluation, precision: float, recall: float, confident: float | None
) -> Iterator[Figure]:
    """The rows of one quarter, given their targets. A share of no answers counts as 0."""
    figures = result.figures
    found, threshold = figures["n_found"], figures["decision"]["min_confidence"]
    detail = f"{found} of {found + figures['n_invented']} answers at {threshold:g} or more"
    yield Figure(f"{what}: precision", figures["precision"] or 0, detail, least=precision)
    detail = f"{found} of {figures['n_objects']} objects; AP50 {figures['ap50']:.0f}"
    yield Figure(f"{what}: recall", figures["recall"], detail, least=recall)
    statuses = np.array(
        [
            status[0]
            for outcome in result.outcomes
            for each, status in zip(outcome.candidates, outcome.candidate_status, strict=True)
            if each.confidence >= _CONFIDENT
        ]
    )
    right, wrong = (int(np.sum(statuses == each)) for each in (TRUE_POSITIVE, FALSE_POSITIVE))
    name = f"{what}: % right at confidence {_CONFIDENT} or more"
    share = 100 * right / max(right + wrong, 1)
    yield Figure(name, share, f"{right} of {right + wrong} answers", least=confident)
