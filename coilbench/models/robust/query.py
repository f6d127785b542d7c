"""What a search is asked, and how it judges what it has found so far."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coilbench.models.robust.align import GRADIENTS, OUTLINE
from coilbench.models.robust.candidates import Candidates
from coilbench.models.robust.features import SceneFeatures
from coilbench.models.robust.references import girths_of
from coilbench.picture import Array

_OVERSHOOT = 1.2  # how far beyond its range of girths alignment may take a reference
_FAIR_MATCH, _CLEAR_MATCH = (0.35, 0.55), (0.7, 0.7)  # of the gradients, and of the outline


@dataclass(frozen=True)
class Query:
    """A patch to search, and what is known of its objects.

    angle : theirs, or None to search it
    girths : (references, 2), the least and the greatest of each; a reference with 0 is left out
    usual_girth : the least at which an object is near the size that it was taught at
    weigh : gives the factors (n,) on the scores of references (n,) at poses (n, 6)
    cover : says whether references (n,) at poses (n, 6) lie on all the patch's edges
    promising : the score from which no quota drops a hypothesis
    sized : whether the camera is fixed, so that alignment is to hold the size
    """

    scene: SceneFeatures
    angle: float | None
    girths: Array
    usual_girth: float
    weigh: Callable[[Array, Array], Array]
    cover: Callable[[Array, Array], bool]
    promising: float
    sized: bool

    def turning(self, deforming: float) -> float:
        """The angle's stiffness: none where it is searched, else the shape's, up to 1."""
        return 0.0 if self.angle is None else min(deforming, 1.0)

    def within_range(self, indices: Array, poses: Array) -> Array:
        """The poses at the nearest girths that their references may have, if those are known."""
        if not self.sized:
            return poses
        girths = np.maximum(girths_of(poses), 1e-6)
        factors = np.clip(girths, *self.girths[indices].T) / girths
        return np.column_stack([poses[:, :2], poses[:, 2:] * factors[:, None]])

    def admits(self, indices: Array, poses: Array) -> Array:
        """bool: whether a pose's girth is near enough to a reference's range. They broadcast."""
        girths = girths_of(poses)
        low, high = self.girths[indices].T
        return (girths * _OVERSHOOT >= low) & (girths <= high * _OVERSHOOT)

    def is_explained_by(self, found: Candidates) -> bool:
        """Whether clear matches lie on all the edges, so that nothing is left to look for."""
        return self.cover(*found[_matches(found, _CLEAR_MATCH)].starts)

    def spares(self, found: Candidates) -> Array:
        """bool (n,): the promising ones. A thin part may match fairly and yet score less than the
        many pieces of others that are like it.
        """
        return (found.scores >= self.promising) | _matches(found, _FAIR_MATCH)


def _matches(found: Candidates, least: tuple[float, float]) -> Array:
    return (found.measures[:, [GRADIENTS, OUTLINE]] >= least).all(axis=1) & (found.scores > 0)
