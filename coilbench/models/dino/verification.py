"""Verifying a proposal: run the backbone on its crop, and measure each class that it may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coilbench.models.dino.axes import oriented_box
from coilbench.models.dino.comparison import Comparison, rotation_between
from coilbench.models.dino.crops import CropWindow, object_weights
from coilbench.models.dino.descriptors import colour_histogram, pooled_descriptor
from coilbench.models.dino.encoder import TokenEncoder
from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.heads import VerificationHead
from coilbench.models.dino.keypoint_verification import MIN_VIEW_KEYPOINTS, KeypointVerifier
from coilbench.models.dino.matching import DescribedCrop, TemplateChoice
from coilbench.models.dino.proposals import BoxProposal
from coilbench.models.dino.rigid_fit import fitted_outline
from coilbench.models.dino.scorer import HypothesisFeatures, Scorer
from coilbench.models.dino.shortlist import GallerySearch
from coilbench.picture import Array, Pose
from coilbench.vision.boxes import bounding_box, box_centres, box_iou, box_sizes, grow_boxes

# A second crop is taken if the best class is this likely, and the next one is this close to it.
_MIN_SECOND_CROP_LOG_ODDS, _CLOSE_LOG_ODDS = -2.0, 1.5

# An object this likely gets a rigid fit. That has failed if it has less IoU with the head's box.
_MIN_RIGID_FIT_LOG_ODDS, _MIN_RIGID_FIT_IOU = -2.0, 0.2

# The head cuts off the ends of an object with at least this aspect ratio, which are often thinner
# than a token. Each end gets back this fraction of the length.
_MIN_SLENDER_ASPECT, _TIP_LENGTH = 2.5, 0.04

# Keypoints are only matched if the best class is this likely without them, and this large.
_MIN_KEYPOINT_LOG_ODDS, _MIN_KEYPOINT_SIDE = -5.0, 64
_MIN_POSE_INLIERS = 14  # with this many, the keypoints' homography gives the box and the angle
_INLIER_UNIT = 8  # the feature is log(1 + inliers / this)


@dataclass(frozen=True)
class ClassHypothesis:
    """The hypothesis that a proposal shows one class, with the evidence for it.

    hidden : whether the class is a hidden one
    view, angle : the index of the class's best matching view, and its rotation in degrees
    box : (4,), the refined box, in the image's pixels
    aligned_box : where the template's box lies in the image, once it is aligned with the crop
    window, mask : the crop, and the log odds (rows, columns) that each token shows the object
    class_ranking : all the class ids, by their pooled similarity to the crop
    log_odds : against the background. The scorer computes it from the features of all the classes.
    """

    class_id: int
    hidden: bool
    view: int
    angle: float
    box: Array
    aligned_box: Pose
    features: HypothesisFeatures
    window: CropWindow
    mask: Array
    class_ranking: Array
    log_odds: float = 0.0


def scored(hypotheses: Sequence[ClassHypothesis], scorer: Scorer) -> list[ClassHypothesis]:
    """Give the hypotheses of one crop their log odds, and sort them, best first."""
    log_odds = scorer.log_odds([each.features for each in hypotheses])
    order = np.argsort(-log_odds, kind="stable")
    return [replace(hypotheses[index], log_odds=float(log_odds[index])) for index in order]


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
        search = self._search(oriented_box(proposal.box, proposal.axis))
        shortlist = search.shortlist(proposal.class_id)
        found = scored([self._hypothesis(search, *each) for each in shortlist.items()], self.scorer)
        best, *others = (each.log_odds for each in found)
        if others and best > _MIN_SECOND_CROP_LOG_ODDS and best - others[0] < _CLOSE_LOG_ODDS:
            found = self._with_second_crop(search, found, proposal.class_id)
        if found[0].log_odds > _MIN_RIGID_FIT_LOG_ODDS:
            found = self._with_rigid_fit(search.crop, found)
        return self._with_keypoints(found) if self.use_keypoints else found

    def _search(self, box: Pose) -> GallerySearch:
        crop = describe_crop(self.pixels, box, self.encoder)
        return GallerySearch(crop, self.gallery, self.angle)

    def _with_second_crop(
        self, first: GallerySearch, found: list[ClassHypothesis], proposed_class: int
    ) -> list[ClassHypothesis]:
        """Decide between close classes, with a crop that is aligned with the best one's template.

        The patches of that crop and of the templates show the same parts, so that small differences
        stand out. The features are averaged over both crops. The boxes stay those of the first.
        """
        second = self._search(found[0].aligned_box)
        on_first, averaged = {each.class_id: each for each in found}, []
        for class_id, choice in second.shortlist(proposed_class).items():
            new = self._hypothesis(second, class_id, choice)
            old = on_first.get(class_id)
            old = old or self._hypothesis(first, class_id, first.best_template(class_id))
            features = HypothesisFeatures(*np.mean([old.features, new.features], axis=0))
            averaged.append(replace(old, features=features))
        return scored(averaged, self.scorer)

    def _with_rigid_fit(
        self, crop: DescribedCrop, found: list[ClassHypothesis]
    ) -> list[ClassHypothesis]:
        """Average each box with that of the best class's rigid fit, which has the hidden parts.

        The other classes' boxes move too, so that NMS still takes them all for one object.
        """
        best, entry = found[0], self.gallery.entries[found[0].class_id]
        fitted = bounding_box(fitted_outline(crop, best.mask.ravel(), entry))
        if box_iou(fitted[None], best.box[None]).item() < _MIN_RIGID_FIT_IOU:
            return found
        return [replace(each, box=(each.box + fitted) / 2) for each in found]

    def _hypothesis(
        self, search: GallerySearch, class_id: int, choice: TemplateChoice
    ) -> ClassHypothesis:
        crop, window, entry = search.crop, search.crop.window, self.gallery.entries[class_id]
        comparison = Comparison(crop, entry.templates[choice.template_id], choice, self.use_colour)
        verdict = self.head(crop.tokens, comparison.token_features(), comparison.pair_features())
        view, variant = int(entry.view_ids[choice.template_id]), entry.variants[choice.template_id]
        # A rotated crop's box is not the image's, so the template's hull is fitted into it.
        box = _with_tips(verdict.box, window.box)
        hull = entry.hulls[choice.template_id] * box_sizes(box).clip(0.05)
        outline = window.to_image(box_centres(box) + hull)
        angle = variant.view_angle + window.box.angle + comparison.residual_angle()
        lightness_error, red_green_error = comparison.colour_errors()
        features = HypothesisFeatures(
            same_object=verdict.same_object,
            layout_covariance=comparison.layout_covariance(),
            aligned_information=comparison.aligned_information(),
            identity_similarity=comparison.identity_similarity(),
            lightness_error=lightness_error,
            red_green_error=red_green_error,
            linear_score=self._linear_score(class_id, crop, verdict.mask),
        )
        return ClassHypothesis(
            class_id=class_id,
            hidden=class_id >= self.gallery.known,
            view=view,
            angle=angle % 360,
            box=bounding_box(outline),
            aligned_box=comparison.aligned_box(),
            features=features,
            window=window,
            mask=verdict.mask.reshape(window.shape),
            class_ranking=search.ranking,
        )

    def _linear_score(self, class_id: int, crop: DescribedCrop, mask: Array) -> float:
        """The linear classifier's score for the object in a crop, without its background."""
        weights = object_weights(mask) * crop.in_image + np.float32(1e-6)
        pooled = pooled_descriptor(crop.tokens, weights)
        histogram = colour_histogram(crop.colours, weights)
        return self.gallery.classifier.score(class_id, pooled, histogram, self.use_colour)

    def _with_keypoints(self, hypotheses: list[ClassHypothesis]) -> list[ClassHypothesis]:
        """Add the keypoints' evidence, if the likeliest class has print."""
        entries, best = self.gallery.entries, hypotheses[0]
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
            completed.append(replace(each, features=features))
        return scored(completed, self.scorer)


def _with_tips(box: Array, cropped: Pose) -> Array:
    """Lengthen the head's box (4,), in box coordinates, if the `cropped` box is slender."""
    sides = np.array([cropped.width, cropped.height])
    is_long = sides >= _MIN_SLENDER_ASPECT * sides[::-1]
    return grow_boxes(box, _TIP_LENGTH * box_sizes(box) * is_long)
