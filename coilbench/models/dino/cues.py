"""The three cues, and how they are joined.

As in USG-MRF each cue has its own measure, and one sum joins them: here it is the log odds of an
object against the background. The constants inside a cue were chosen on real photos. Its weight
is learnt for the user's objects, on composed scenes.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from coilbench.picture import Array

Cue = Literal["tokens", "colour", "keypoints"]
CUES: tuple[Cue, ...] = get_args(Cue)

_TRUST = 30.0  # the precision of the prior on the logarithm of a weight


class Signs(NamedTuple):
    """What a close look shows of one class."""

    likeness: float  # the mean merit of the better half of a template's matches
    layout: float  # whether its parts differ from each other as the matched tokens do
    spill: float  # how like it the tokens around it are, as they are around a mere part
    belief: float  # the head's in the class, on the matched tokens
    promise: float  # its belief in the proposal, from the scene's own tokens
    agreement: float  # the overlap of the head's box and the template's
    upright: float  # 1 where the object stands as in its view
    size: float  # the logarithm of its share of the frame's side: small windows are many

    vividness: float  # to agree on a strong colour says more than to agree on grey
    redness: float  # these three: by how much the mean colour is off
    yellowness: float  # which lamps change more
    hue: float
    shading: float  # by how much the pattern of light and dark is off
    markings: float  # the correlation of the patterns of colour

    telling: float  # the logarithm of the inliers that no other class would explain as well
    overlay: float  # how well the view's fine detail recurs under their homography

    def evidence(self) -> Array:
        """(CUES,): each cue's log odds. The last two are 0 where they say nothing."""
        return np.add.reduceat(np.multiply(self, _GAINS), _STARTS) + _OFFSETS


_GAINS = Signs(8.5, 22.5, -1.5, 2.5, 3.1, 1.6, 0.2, 0.38, 0.35, -2.1, -0.4, -0.6, -3, 2.2, 2.1, 2)
_OFFSETS = np.array([-9.6, 1.0, 0.0])
_STARTS = [Signs._fields.index(name) for name in ("likeness", "vividness", "telling")]


def learnt_weights(looks: Sequence[tuple[Array, int | None]]) -> Array:
    """(CUES,): the weights that best name the class, with that of the tokens as 1.

    Composed objects are much liker their views than real ones are. So the level and the steepness
    that suit them are fitted too, and dropped.

    looks : for each, the evidence (readings, CUES) and which reading is right, if any
    """
    if not looks:
        return np.ones(len(CUES))
    most = max(len(evidence) for evidence, _ in looks)
    table, absent = np.zeros((len(looks), most + 1, len(CUES))), np.zeros((len(looks), most + 1))
    for row, (evidence, _) in enumerate(looks):
        table[row, : len(evidence)], absent[row, len(evidence) : most] = evidence, -np.inf
    right = np.arange(len(looks)), [most if index is None else index for _, index in looks]
    is_object = np.arange(most + 1) < most

    def loss(values: Array) -> float:
        level, steepness, *logs = values
        odds = np.exp(steepness) * (table @ np.exp([0, *logs]) + level * is_object) + absent
        prior = _TRUST * np.square(logs).sum() + steepness**2 + 0.01 * level**2
        return float((logsumexp(odds, axis=1) - odds[right]).sum() + prior / 2)

    return np.exp([0, *minimize(loss, np.zeros(len(CUES) + 1), method="BFGS").x[2:]])
