"""From the search's hypotheses to objects: fit the outlines, score, and explain the scene."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coilbench.models.robust.alignment.gauss_newton import IN_IMAGE, OUTLINE_AGREEMENT
from coilbench.models.robust.alignment.interior import QUICK_SAMPLES, SAMPLES, TEXTURE, Interiors
from coilbench.models.robust.alignment.outline_fit import (
    FOUND,
    OUTSIDE,
    OutlineFitter,
    found_fraction,
)
from coilbench.models.robust.geometry import sqrt_areas_of
from coilbench.models.robust.hypotheses import Hypotheses
from coilbench.models.robust.references.outline import OUTLINE_POINTS
from coilbench.models.robust.references.reference import Reference
from coilbench.models.robust.search.query import SceneQuery
from coilbench.models.robust.selection import scoring
from coilbench.models.robust.selection.explain import SceneExplainer
from coilbench.models.robust.settings import RobustSettings
from coilbench.picture import Array

_MIN_AGREEMENT_TO_FIT = 0.3  # a textured object needs this OUTLINE_AGREEMENT to be fitted
_MIN_FOUND_FOR_POSE = 0.55  # with this much of its outline found, an object takes the fitted pose
_MIN_FOUND_TO_OCCLUDE = 0.4  # and with this much, it accounts for its neighbours' missing edges


@dataclass(frozen=True)
class _FittedHypotheses:
    """Hypotheses after the outline fit.

    hypotheses : with the fitted pose where the fit is good, and no colour weight in their scores
    status : (n, OUTLINE_POINTS), from `OutlineFitter.fit`
    differences : (n, 3), from `Interiors.compare`, with TEXTURE divided by the edges' strength
    """

    hypotheses: Hypotheses
    status: Array
    differences: Array

    def __getitem__(self, rows: Array) -> "_FittedHypotheses":
        return _FittedHypotheses(self.hypotheses[rows], self.status[rows], self.differences[rows])


class Selector:
    """Gives hypotheses of these variants their final poses and scores, in the image's pixels."""

    def __init__(self, variants: Sequence[Reference], settings: RobustSettings) -> None:
        self.settings = settings
        self.sqrt_areas = np.array([variant.sqrt_area for variant in variants])
        self.interiors, self.fitter = Interiors(variants), OutlineFitter(variants)
        self.explainer = SceneExplainer(variants, self.interiors.points)

    def select(self, scene: SceneQuery, hypotheses: Hypotheses) -> Hypotheses:
        """The hypotheses that together explain the scene, best first.

        They are scored again once they are chosen, so that no edge counts as missing where a
        neighbour hides it.
        """
        fitted = self._fit(scene, hypotheses)
        scores = self._scores(scene, fitted)
        rows, visible = self.explainer.select(*fitted.hypotheses.placements, scores, fitted.status)
        fitted, above_chance = fitted[rows], scores[rows] > (scene.chance or 0)
        chosen, status = fitted.hypotheses, fitted.status
        occluders = (found_fraction(status) >= _MIN_FOUND_TO_OCCLUDE) | above_chance
        occluded = self.explainer.occluded_edges(*chosen.placements, status, occluders)
        fitted = replace(fitted, status=np.where(occluded, OUTSIDE, status))
        return replace(chosen, scores=self._scores(scene, fitted) * visible).ranked()

    def rescore(self, scene: SceneQuery, hypotheses: Hypotheses) -> Hypotheses:
        """All the hypotheses, each fitted and scored as if it were alone, best first."""
        fitted = self._fit(scene, hypotheses)
        return replace(fitted.hypotheses, scores=self._scores(scene, fitted)).ranked()

    def search_weights(self, scene: SceneQuery, variant_ids: Array, poses: Array) -> Array:
        """(n,): quick factors for size and colour, by which the search multiplies its scores."""
        differences = self.interiors.compare(scene.image, variant_ids, poses, QUICK_SAMPLES)
        sizes = scoring.size_weights(scene, poses, self.settings)
        return sizes * scoring.rough_colour_weights(differences)

    def _fit(self, scene: SceneQuery, hypotheses: Hypotheses) -> _FittedHypotheses:
        ids, poses = hypotheses.variant_ids, hypotheses.poses.copy()
        sizes = scoring.size_weights(scene, poses, self.settings)
        scores = hypotheses.scores * sizes / self.search_weights(scene, ids, poses)

        agrees = hypotheses.measures[:, OUTLINE_AGREEMENT] >= _MIN_AGREEMENT_TO_FIT
        has_outline = self.fitter.lengths[ids] > 0
        rows = np.flatnonzero(has_outline & (self.interiors.textureless[ids] | agrees))
        status = np.full((len(ids), OUTLINE_POINTS), OUTSIDE, np.int8)
        strengths = np.zeros(len(ids))
        fitted, status[rows], strengths[rows] = self.fitter.fit(scene.image, ids[rows], poses[rows])
        good = found_fraction(status[rows]) >= _MIN_FOUND_FOR_POSE
        poses[rows[good]] = fitted[good]

        differences = self.interiors.compare(scene.image, ids, poses, SAMPLES)
        differences[:, TEXTURE] /= np.maximum(strengths, 1)
        hypotheses = replace(hypotheses, poses=poses, scores=scores)
        return _FittedHypotheses(hypotheses, status, differences)

    def _scores(self, scene: SceneQuery, fitted: _FittedHypotheses) -> Array:
        """(the search's score + the bonus for the outline fit) × the colour and scale weights.

        While the chance score is measured, the outline fit neither adds to a score nor is required.
        """
        hypotheses, (ids, poses) = fitted.hypotheses, fitted.hypotheses.placements
        found, confirmed = found_fraction(fitted.status), (fitted.status == FOUND).mean(axis=1)
        quality = scoring.fit_quality(found, confirmed, fitted.differences)
        scales = sqrt_areas_of(poses) / (self.sqrt_areas[ids] * scene.picture.zoom)

        in_colour = self.interiors.coloured[ids] & scene.coloured
        weights = scoring.colour_weights(fitted.differences, quality, in_colour)
        weights *= scoring.scale_range_weights(scene, scales, found)
        scores = hypotheses.scores * scoring.training_scale_weights(scene, scales)
        scores *= hypotheses.measures[:, IN_IMAGE]
        if scene.chance is None:
            return scores * weights

        lengths, sizes = self.fitter.lengths[ids], scoring.size_weights(scene, poses, self.settings)
        needs_outline = self.interiors.textureless[ids] & (lengths > 0)
        scores *= np.where(needs_outline, scoring.textureless_weights(found), 1)
        bonus = scoring.fit_bonus(quality, confirmed * lengths, sizes, self.settings)
        return (scores + scene.chance * bonus) * weights
