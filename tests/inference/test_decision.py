"""Selecting answers among candidates, and combining decisions."""

from hypothesis import given
from hypothesis import strategies as st

from coilbench.inference.decision import Decision
from coilbench.picture import Detection


@given(st.lists(st.floats(0, 1)), st.floats(0, 1), st.integers(0, 3), st.integers(3, 5))
def test_the_answers_respect_the_threshold_and_both_limits(
    confidences, threshold, minimum, maximum
):
    candidates = [Detection("a", confidence=c) for c in sorted(confidences, reverse=True)]
    slow = [
        c
        for n, c in enumerate(candidates)
        if n < maximum and (c.confidence >= threshold or n < minimum)
    ]
    assert Decision(threshold, minimum, maximum).answers(candidates) == slow


def test_a_contradicting_default_gives_way():
    assert Decision(min_objects=2).with_defaults(Decision(0.3, 1, 1)) == Decision(0.3, 2, None)
    assert Decision(0, max_objects=1).with_defaults(Decision(0.3, 2)) == Decision(0, 1, 1)
