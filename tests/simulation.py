"""Simulated test sets and detectors, for the tests of the statistics."""

import numpy as np

from coilbench.evaluation.ranking import Ranking


class Scenes:
    """A simulated test set: `groups` scenes, each photographed `shots` times with little change.

    A scene has `objects` objects on average, from `classes` classes. The objects of one scene tend
    to be easy or hard together.

    groups : (images,) the scene of each image
    """

    def __init__(self, rng, groups, shots, classes, objects):
        self.rng, self.shots, self.scene_count = rng, shots, groups
        self.groups = np.repeat(np.arange(groups), shots)
        self.object_scenes = np.repeat(np.arange(groups), 1 + rng.poisson(objects - 1, groups))
        drawn = rng.integers(classes, size=len(self.object_scenes))
        self.class_ids = np.unique(drawn, return_inverse=True)[1]
        scene_effect = 0.8 * rng.normal(size=groups)[self.object_scenes]
        self.easiness = scene_effect + 0.5 * rng.normal(size=len(drawn))

    def detected(self, skill, confidence=lambda score: score):
        """Simulate a detector, and return its `Ranking`. Some scenes have many false positives.

        skill : the mean score of a true object, where that of a false positive is 0
        confidence : maps scores to confidences
        """
        rng = self.rng
        scores = skill + self.easiness + 0.7 * rng.normal(size=len(self.easiness))
        detected = scores > -0.3
        false_positives = rng.poisson(1.5 * rng.lognormal(0, 0.7, self.scene_count))
        false_scenes = np.repeat(np.arange(self.scene_count), false_positives)
        scores = self._per_shot(np.r_[scores[detected], rng.normal(size=len(false_scenes))])
        false_class_ids = rng.choice(self.class_ids, len(false_scenes))
        return Ranking.from_columns(
            self._per_shot(np.r_[self.class_ids[detected], false_class_ids]),
            self._images(np.r_[self.object_scenes[detected], false_scenes]),
            confidence(scores + 0.05 * rng.normal(size=len(scores))),
            self._per_shot(np.r_[np.ones(detected.sum()), np.zeros(len(false_scenes))]),
            self._per_shot(self.class_ids),
            self._images(self.object_scenes),
        )

    def _per_shot(self, values):
        return np.repeat(values, self.shots)

    def _images(self, scenes):
        return (scenes[:, None] * self.shots + np.arange(self.shots)).ravel()
