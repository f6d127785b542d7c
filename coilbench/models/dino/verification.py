"""Verifying a proposal: run the backbone on its crop, and measure each class that it may be."""

from dataclasses import dataclass, replace

import numpy as np

from coilbench.models.dino.axes import oriented_box
from coilbench.models.dino.comparison import Comparison, rotation_between
from coilbench.models.dino.crops import CropWindow
from coilbench.models.dino.encoder import TokenEncoder
from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.heads import VerificationHead
from coilbench.models.dino.keypoint_verification import MIN_VIEW_KEYPOINTS, KeypointVerifier
from coilbench.models.dino.matching import DescribedCrop, TemplateChoice
from coilbench.models.dino.proposals import BoxProposal
from coilbench.models.dino.scorer import HypothesisFeatures, Scorer
from coilbench.models.dino.shortlist import shortlist
from coilbench.picture import Array, Pose, rotation_matrix
from coilbench.vision.boxes import bounding_box, box_sizes

# Keypoints are only matched if the best class is this likely without them, and this large.
_MIN_KEYPOINT_LOG_ODDS, _MIN_KEYPOINT_SIDE = -5.0, 64
_MIN_POSE_INLIERS = 14  # with this many, the keypoints' homography gives the box and the angle
_INLIER_UNIT = 8  # the feature is log(1 + inliers / this)


@dataclass(frozen=True)
class ClassHypothesis:
    """The hypothesis that a proposal shows one class, with the evidence for it.

    view, angle : the index of the class's best matching view, and its rotation in degrees
    box : (4,), the refined box, in the image's pixels
    log_odds : against the background, which the scorer computes from `features`
    window, mask : the crop, and the log odds (rows, columns) that each token shows the object
    class_ranking : all the class ids, by their pooled similarity to the crop
    """

    class_id: int
    view: int
    angle: float
    box: Array
    features: HypothesisFeatures
    log_odds: float
    window: CropWindow
    mask: Array
    class_ranking: Array


def describe_crop(pixels: Array, box: Pose, encoder: TokenEncoder) -> DescribedCrop:
    """Crop a rotated box from an RGB image, and compute the crop's tokens."""
    window = CropWindow.around(box)
    crop = window.crop(pixels, encoder.patch_size)
    tokens, colours = (
        np.concatenate(each) for each in (encoder.all_tokens(crop), encoder.colours(crop))
    )
    centres = window.to_image(window.positions)
    in_image = np.all((centres > 0) & (centres < pixels.shape[1::-1]), axis=1)
    return DescribedCrop(window, tokens, colours, in_image)


@dataclass(frozen=True)
class ProposalVerifier:
    """Verifies the proposals in one image.

    pixels : uint8 (h, w, 3) RGB
    angle : the objects' angle in degrees, or None if it is unknown
    """

    encoder: TokenEncoder
    head: VerificationHead
    scorer: Scorer
    gallery: Gallery
    pixels: Array
    angle: float | None
    use_colour: bool
    use_keypoints: bool

    def verify(self, proposal: BoxProposal) -> list[ClassHypothesis]:
        """Return a hypothesis for each class on the proposal's shortlist, best first."""
        crop = describe_crop(self.pixels, oriented_box(proposal.box, proposal.axis), self.encoder)
        choices, ranking = shortlist(crop, self.gallery, proposal.class_id, self.angle)
        found = [self._hypothesis(crop, *each, ranking) for each in choices.items()]
        found = self._with_keypoints(found) if self.use_keypoints else found
        return sorted(found, key=lambda each: -each.log_odds)

    def _hypothesis(
        self, crop: DescribedCrop, class_id: int, choice: TemplateChoice, ranking: Array
    ) -> ClassHypothesis:
        entry, window = self.gallery.entries[class_id], crop.window
        comparison = Comparison(crop, entry.templates[choice.template_id], choice, self.use_colour)
        verdict = self.head(crop.tokens, comparison.token_features(), comparison.pair_features())
        view, variant = int(entry.view_ids[choice.template_id]), entry.variants[choice.template_id]
        # A rotated crop's box is not the image's, so the view's hull is fitted into it.
        hull = entry.views[view].hull * (-1 if variant.mirrored else 1, 1)
        hull = hull @ rotation_matrix(variant.angle).T
        hull = (hull - hull.min(axis=0)) / np.ptp(hull, axis=0)
        outline = window.to_image(verdict.box[:2] + hull * box_sizes(verdict.box).clip(0.05))
        angle = variant.view_angle + window.box.angle + comparison.residual_angle()
        early, identity = comparison.mean_similarities()
        lightness_error, red_green_error = comparison.colour_errors()
        features = HypothesisFeatures(
            same_object=verdict.same_object,
            best_half_score=comparison.best_half_score(),
            layout_covariance=comparison.layout_covariance(),
            early_similarity=early,
            identity_similarity=identity,
            lightness_error=lightness_error,
            red_green_error=red_green_error,
        )
        mask = verdict.mask.reshape(window.shape)
        box, log_odds = bounding_box(outline), self.scorer.log_odds(features)
        return ClassHypothesis(
            class_id, view, angle % 360, box, features, log_odds, window, mask, ranking
        )

    def _with_keypoints(self, hypotheses: list[ClassHypothesis]) -> list[ClassHypothesis]:
        """Add the keypoints' evidence, if the likeliest class has print."""
        entries, best = self.gallery.entries, max(hypotheses, key=lambda each: each.log_odds)
        keypoints = entries[best.class_id].views[best.view].keypoints
        has_print = len(keypoints.points) >= MIN_VIEW_KEYPOINTS
        is_large = box_sizes(best.box).max() >= _MIN_KEYPOINT_SIDE
        if not (has_print and is_large and best.log_odds > _MIN_KEYPOINT_LOG_ODDS):
            return hypotheses
        verifier, completed = KeypointVerifier(self.pixels, best.box), []
        for each in hypotheses:
            view = entries[each.class_id].views[each.view]
            fit = verifier.fit(view.keypoints, view.hull)
            features = each.features._replace(log_inliers=np.log1p(fit.inliers / _INLIER_UNIT))
            if fit.inliers >= _MIN_POSE_INLIERS:
                angle = rotation_between(view.hull, fit.outline) % 360
                each = replace(each, box=bounding_box(fit.outline), angle=angle)
            completed.append(
                replace(each, features=features, log_odds=self.scorer.log_odds(features))
            )
        return completed
