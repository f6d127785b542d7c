"""The scorer: a hypothesis's features, the three cues that they form, and the cues' weights.

As in USG-MRF, each cue has its own measure, and a weighted sum joins them. Here that sum is the log
odds of an object against the background. The weights of the features within a cue are constants,
chosen on real photos. The weights of the cues are fitted to the user's objects, on composed scenes.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from coilbench.picture import Array

CueName = Literal["tokens", "colour", "keypoints"]
CUES: tuple[CueName, ...] = get_args(CueName)


class HypothesisFeatures(NamedTuple):
    """The measurements for and against one class in one box, grouped by cue."""

    # The token cue. `TokenMatches` defines the first three.
    best_half_score: float
    layout_covariance: float
    outside_similarity: float
    crop_probability: float  # the heads' probability of the class on the crop's matched tokens
    proposal_score: float  # the proposal's score for the class, from the whole scene
    box_agreement: float  # the IoU of the heads' box with the aligned template's
    upright: float  # 1 if the best template is not rotated, and else 0
    log_size: float  # log of the box's side over the image's: small boxes have more chances to err

    # The colour cue, from the mean colours of the matched patches.
    log_chroma: float  # of the template: agreeing on a strong colour says more than on grey
    a_error: float  # the difference in the mean of CIELAB's a, from green to red
    b_error: float  # the same for b, from blue to yellow, which lighting changes more
    chromaticity_error: float  # the distance between the mean chromaticities
    shading_error: float  # the mean difference in lightness, once the two means are made equal
    colour_correlation: float  # the correlation of the two patterns of a and b

    # The keypoint cue.
    log_inliers: float  # of the inliers that no other class matches as well
    detail_correlation: float  # of the view and the scene, under the inliers' homography

    def evidence(self) -> Array:
        """Return (CUES,): each cue's log odds. Colour and keypoints are neutral at 0."""
        return np.add.reduceat(np.multiply(self, _FEATURE_WEIGHTS), _CUE_STARTS) + _CUE_BIASES


_FEATURE_WEIGHTS = HypothesisFeatures(
    best_half_score=8.5,
    layout_covariance=22.5,
    outside_similarity=-1.5,
    crop_probability=2.5,
    proposal_score=3.1,
    box_agreement=1.6,
    upright=0.2,
    log_size=0.38,
    log_chroma=0.35,
    a_error=-2.1,
    b_error=-0.4,
    chromaticity_error=-0.6,
    shading_error=-3,
    colour_correlation=2.2,
    log_inliers=2.1,
    detail_correlation=2,
)
_CUE_BIASES = np.array([-9.6, 1.0, 0.0])
_FIRST_FEATURES = "best_half_score", "log_chroma", "log_inliers"
_CUE_STARTS = [HypothesisFeatures._fields.index(name) for name in _FIRST_FEATURES]

# The precisions of the Gaussian priors in `fit_cue_weights`.
_LOG_WEIGHT_PRECISION = 30.0  # keeps each cue's weight near 1
_BIAS_PRECISION = 0.01  # leaves the bias almost free


def fit_cue_weights(samples: Sequence[tuple[Array, int | None]]) -> Array:
    """Fit the cues' weights by softmax regression over a proposal's hypotheses and the background.

    Composed objects resemble their views far more than real ones do. So a bias and a scale that
    suit composed scenes are fitted along with the weights, and then discarded.

    samples : for each proposal, the evidence (hypotheses, CUES) and the index of the correct
        hypothesis, or None if the proposal is background

    Returns (CUES,). The weight of the token cue is always 1.
    """
    if not samples:
        return np.ones(len(CUES))
    # One row for each sample, padded to equal length. The last column is the background.
    background = max(len(evidence) for evidence, _ in samples)
    table = np.zeros((len(samples), background + 1, len(CUES)))
    padding = np.zeros(table.shape[:2])
    for row, (evidence, _) in enumerate(samples):
        table[row, : len(evidence)] = evidence
        padding[row, len(evidence) : background] = -np.inf
    correct = np.arange(len(samples)), [background if i is None else i for _, i in samples]
    is_object = np.arange(background + 1) < background

    def loss(parameters: Array) -> float:
        bias, log_scale, *log_weights = parameters
        log_odds = table @ np.exp([0, *log_weights]) + bias * is_object
        logits = np.exp(log_scale) * log_odds + padding
        weight_prior = _LOG_WEIGHT_PRECISION * np.square(log_weights).sum()
        prior = weight_prior + log_scale**2 + _BIAS_PRECISION * bias**2
        return float((logsumexp(logits, axis=1) - logits[correct]).sum() + prior / 2)

    return np.exp([0, *minimize(loss, np.zeros(len(CUES) + 1), method="BFGS").x[2:]])
