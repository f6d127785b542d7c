"""Simulated test sets and detectors, for the tests of the statistics."""

import numpy as np

from coilbench.evaluation.ranking import Ranking


class Scenes:
    """`groups` scenes with about `objects` objects, each shot `shots` times with little change."""

    def __init__(self, rng, groups, shots, classes, objects):
        self.rng, self.shots, self.count = rng, shots, groups
        self.groups = np.repeat(np.arange(groups), shots)
        self.scenes = np.repeat(np.arange(groups), 1 + rng.poisson(objects - 1, groups))
        drawn = rng.integers(classes, size=len(self.scenes))
        self.class_ids = np.unique(drawn, return_inverse=True)[1]
        self.ease = 0.8 * rng.normal(size=groups)[self.scenes] + 0.5 * rng.normal(size=len(drawn))

    def detected(self, skill, confidence=lambda score: score):
        """The `Ranking` of a detector, whose false positives crowd into some of the scenes."""
        rng = self.rng
        scores = skill + self.ease + 0.7 * rng.normal(size=len(self.ease))
        found = scores > -0.3
        false = np.repeat(
            np.arange(self.count), rng.poisson(1.5 * rng.lognormal(0, 0.7, self.count))
        )
        scores = self._shot(np.r_[scores[found], rng.normal(size=len(false))])
        return Ranking.from_columns(
            self._shot(np.r_[self.class_ids[found], rng.choice(self.class_ids, len(false))]),
            self._images(np.r_[self.scenes[found], false]),
            confidence(scores + 0.05 * rng.normal(size=len(scores))),
            self._shot(np.r_[np.ones(found.sum()), np.zeros(len(false))]),
            self._shot(self.class_ids),
            self._images(self.scenes),
        )

    def _shot(self, values):
        return np.repeat(values, self.shots)

    def _images(self, scenes):
        return (scenes[:, None] * self.shots + np.arange(self.shots)).ravel()
