"""Verifying a proposal: run the backbone on its crop, and measure each class that it may be."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coilbench.models.dino.alignment import AlignmentRange, TokenMatches, rotation_between
from coilbench.models.dino.crops import crop_box
from coilbench.models.dino.cues import HypothesisFeatures
from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.head import HeadVotes
from coilbench.models.dino.keypoint_verification import (
    HomographyFit,
    KeypointVerifier,
    detail_correlation,
    warp_points,
)
from coilbench.models.dino.proposals import BoxProposal, regress_box
from coilbench.models.dino.tokens import COLOUR_CHANNELS, TokenGrid, colour_features
from coilbench.picture import Array
from coilbench.vision.boxes import bounding_box, box_areas, box_iou, box_sizes, clip_boxes

# Shortlisting. A class's score is its best pooled similarity, plus terms for heads and keypoints.
_HEAD_WEIGHT = 0.03  # the weight of log(proposal score × mean probability on the crop)
_MIN_PROBABILITY = 1e-3  # is added to both factors, so that the heads cannot veto a class
_KEYPOINT_WEIGHT = 0.3  # the weight of the class's share of the keypoint matches near the box
_KEYPOINT_PSEUDOCOUNT = 10  # is added to their total, so that a few matches count for little
_MAX_CLASSES = 5  # on the shortlist
_SHORTLIST_MARGIN = 0.25  # a class that is further below the best one is left out

# The box. It is a weighted mean of three, and is then grown, as occlusion makes each too small.
_ALIGNMENT = AlignmentRange(max_templates=6, scales=1.12 ** np.arange(-2, 3), max_shift=0.2)
_BOX_WEIGHTS = np.array([0.5, 0.4, 0.1])  # of the heads' box, the template's and the proposal's
_GROWTH = 0.015  # each edge moves out by this fraction of the box's side,
_DISAGREEMENT_GROWTH = 0.15  # and by this fraction of the gap there between the first two boxes
_MIN_POSE_INLIERS = 14  # with this many, the keypoints' homography gives the box and the angle

# Features
_INLIER_UNIT = 3  # the feature is log(1 + inliers / this)
_COLOUR_VARIANCE_FLOOR = 0.05  # keeps the colour correlation of plain objects near 0


@dataclass(frozen=True)
class ClassHypothesis:
    """The hypothesis that a proposal shows one class, with the evidence for it.

    view, angle, box : the best matching view, its rotation in degrees, and the refined box (4,)
    probabilities : (rows, columns), the heads' probability of the class at each token of the crop
    window : (4,), the box that the crop covers
    class_ranking : all the class ids, in the order of their shortlisting scores on this crop
    """

    class_id: int
    view: int
    angle: float
    box: Array
    features: HypothesisFeatures
    probabilities: Array
    window: Array
    class_ranking: Array

    def log_odds(self, cue_weights: Array) -> float:
        """Return its log odds against the background, given the weights (CUES,)."""
        return float(self.features.evidence() @ cue_weights)


class _DescribedCrop(NamedTuple):
    """What is computed once for a proposal, and shared by its hypotheses."""

    proposal: BoxProposal
    grid: TokenGrid
    votes: HeadVotes
    colours: Array  # (tokens, COLOUR_CHANNELS)
    similarities: Array  # (templates,), from `pooled_similarities`


class ProposalVerifier:
    """Verifies the proposals in one image.

    pixels : uint8 (h, w, 3) RGB
    angle : the objects' angle in degrees, or None if it is unknown
    use_keypoints : whether to use the keypoint cue
    """

    def __init__(
        self, gallery: Gallery, pixels: Array, angle: float | None, use_keypoints: bool
    ) -> None:
        self.gallery, self.pixels = gallery, pixels
        self._angle_penalties = np.where(gallery.templates.at_angle(angle), 0, -np.inf)
        self.keypoints = None
        if use_keypoints and gallery.keypoints.index:
            known = gallery.keypoints
            self.keypoints = KeypointVerifier(pixels, known, gallery.class_ids, gallery.hulls)

    def pooled_similarities(self, grid: TokenGrid, box: Array) -> Array:
        """Compare the pooled descriptor of a box (4,) with that of each template.

        Returns (templates,): the cosine similarities, or -inf where the known angle rules one out.
        """
        descriptor = grid.pooled_descriptor(box)
        return self.gallery.templates.pooled_descriptors @ descriptor + self._angle_penalties

    def verify(self, proposal: BoxProposal) -> list[ClassHypothesis]:
        """Return a hypothesis for each class on the proposal's shortlist."""
        crop = self._describe(proposal)
        scores = self._shortlisting_scores(crop)
        ranking = np.argsort(-scores, kind="stable")
        count = min(_MAX_CLASSES, int((scores > scores.max() - _SHORTLIST_MARGIN).sum()))
        return [self._hypothesis(int(class_id), crop, ranking) for class_id in ranking[:count]]

    def _describe(self, proposal: BoxProposal) -> _DescribedCrop:
        backbone = self.gallery.backbone
        pixels, window = crop_box(self.pixels, proposal.box, backbone.patch_size)
        tokens = backbone.patch_tokens(pixels)
        colours = colour_features(pixels, backbone.patch_size)
        grid = TokenGrid(self.gallery.whitening(tokens), window)
        votes = self.gallery.votes(tokens, colours)
        means = colours[..., :COLOUR_CHANNELS].reshape(-1, COLOUR_CHANNELS)
        similarities = self.pooled_similarities(grid, proposal.box)
        return _DescribedCrop(proposal, grid, votes, means, similarities)

    def _shortlisting_scores(self, crop: _DescribedCrop) -> Array:
        """(classes,): a cheap estimate of how well each class fits."""
        on_scene, on_crop = crop.proposal.class_scores, crop.votes.probabilities.mean(axis=0)
        scores = np.full(len(on_scene), -np.inf)
        np.maximum.at(scores, self.gallery.template_class_ids, crop.similarities)
        from_heads = np.log((on_scene + _MIN_PROBABILITY) * (on_crop + _MIN_PROBABILITY))
        scores += _HEAD_WEIGHT * from_heads
        if self.keypoints:
            counts = self.keypoints.match_counts(crop.proposal.box, len(scores))
            scores += _KEYPOINT_WEIGHT * counts / (counts.sum() + _KEYPOINT_PSEUDOCOUNT)
        return scores

    def _hypothesis(self, class_id: int, crop: _DescribedCrop, ranking: Array) -> ClassHypothesis:
        gallery, grid, proposed = self.gallery, crop.grid, crop.proposal.box
        aligned, index = gallery.align_class(
            class_id, crop.similarities, grid, proposed, _ALIGNMENT
        )
        matches, view = TokenMatches(aligned), int(gallery.templates.views[index])
        regressed = regress_box(crop.votes, class_id, grid.shape, grid.to_tokens(proposed))
        regressed = grid.to_pixels(regressed)
        box = _combine_boxes(regressed, aligned.box, proposed)
        angle = gallery.templates.angles[index] + matches.residual_angle()

        hull = gallery.hulls[view]
        fit = self.keypoints.fit_view(view, box) if self.keypoints else HomographyFit()
        if fit.inliers >= _MIN_POSE_INLIERS:
            warped = warp_points(hull, fit.homography)
            box, angle = bounding_box(warped), rotation_between(hull, warped)

        probabilities = crop.votes.probabilities[:, class_id]
        area_fraction = box_areas(clip_boxes(box, self.pixels.shape)) / self.pixels[..., 0].size
        features = HypothesisFeatures(
            best_half_score=matches.best_half_score(),
            layout_covariance=matches.layout_covariance(),
            outside_similarity=matches.outside_similarity(),
            crop_probability=float(matches.visibility @ probabilities[matches.matched]),
            proposal_score=crop.proposal.class_scores[class_id],
            box_agreement=box_iou(regressed[None], aligned.box[None]).item(),
            upright=float(gallery.templates.angles[index] == 0),
            log_size=float(np.log(area_fraction + 1e-4)) / 2,
            **_compare_colours(matches, crop.colours),
            log_inliers=np.log1p(fit.distinctive / _INLIER_UNIT),
            detail_correlation=detail_correlation(gallery.thumbnails[view], hull, fit, self.pixels),
        )
        probabilities = probabilities.reshape(grid.shape)
        return ClassHypothesis(
            class_id, view, angle % 360, box, features, probabilities, grid.window, ranking
        )


def _combine_boxes(regressed: Array, aligned: Array, proposed: Array) -> Array:
    mean = _BOX_WEIGHTS @ [regressed, aligned, proposed]
    disagreement = np.abs(regressed - aligned)
    growth = _GROWTH * np.tile(box_sizes(mean), 2) + _DISAGREEMENT_GROWTH * disagreement
    return mean + growth * (-1, -1, 1, 1)


def _compare_colours(matches: TokenMatches, crop_colours: Array) -> dict[str, float]:
    """The colour cue's `HypothesisFeatures`. The channels are L, a, b and two chromaticities."""
    expected, observed = matches.alignment.template.colours, crop_colours[matches.matched]
    weights, errors = matches.visibility, observed - expected
    shift = weights @ errors
    first, second = (each[:, 1:3] - weights @ each[:, 1:3] for each in (expected, observed))
    variances = [(weights @ each**2).sum() + _COLOUR_VARIANCE_FLOOR for each in (first, second)]
    return {
        "log_chroma": np.log1p(np.hypot(*(weights @ expected)[1:3])),
        "a_error": abs(shift[1]),
        "b_error": abs(shift[2]),
        "chromaticity_error": np.hypot(*shift[3:]),
        "shading_error": weights @ np.abs(errors[:, 0] - shift[0]),
        "colour_correlation": (weights @ (first * second)).sum() / np.sqrt(np.prod(variances)),
    }
