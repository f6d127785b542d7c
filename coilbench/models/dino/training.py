"""Training on composed scenes: the whitening, the heads, the templates and the cues' weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.compute.parallel import thread_map
from coilbench.models.dino.composer import LabelledScene, SceneComposer
from coilbench.models.dino.cues import CUES, fit_cue_weights
from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.head import HeadTargets, ProposalHead, head_inputs, head_targets
from coilbench.models.dino.keypoint_verification import GalleryKeypoints, view_keypoints
from coilbench.models.dino.rgba import object_mask, rotate_on_grey
from coilbench.models.dino.search import verified_proposals
from coilbench.models.dino.templates import (
    ANGLES,
    TokenTemplate,
    TokenTemplateBank,
    crop_view,
    make_template,
)
from coilbench.models.dino.tokens import COLOUR_FEATURES, colour_features
from coilbench.models.dino.verification import ProposalVerifier
from coilbench.models.dino.whitening import WhiteningProjection
from coilbench.picture import Array
from coilbench.vision.boxes import box_iou, clip_boxes
from coilbench.vision.resizing import limit_side
from coilbench.vision.segmentation.regions import hull_points

_SCENE_SHAPES = ((19, 25), (19, 25), (25, 19), (17, 22), (14, 18), (8, 11), (13, 10), (11, 11))
"""The scenes take these rows and columns in turn, which resemble the search's tiles and crops."""

_HEADS, _STEPS_PER_SCENE, _MIN_STEPS, _MAX_STEPS = 2, 2.5, 100, 1200
_MAX_NUISANCE_PAIRS = 96
_MAX_WEIGHING_SCENES, _PROPOSALS_PER_SCENE = 12, 8  # on which the cues' weights are fitted
_NEGATIVE_IOU, _POSITIVE_IOU = 0.15, 0.5  # there, a proposal between these two is left out
_TEMPLATE_SIDE, _THUMBNAIL_SIDE = 200, 96  # pixels


@dataclass
class GalleryTrainer:
    """Builds a gallery. Each job has its own random stream, so `n_jobs` changes no result.

    scenes : how many to compose; the other steps grow with it
    """

    backbone: Backbone
    composer: SceneComposer
    scenes: int
    seed: int
    n_jobs: int | None

    def train(self) -> Gallery:
        """Learn all but the cues' weights."""
        views = self.composer.views
        samples = thread_map(self._head_sample, range(self.scenes), self.n_jobs, "Composing scenes")
        pairs = min(self.scenes, _MAX_NUISANCE_PAIRS)
        nuisance = thread_map(partial(self._nuisance, pairs), range(pairs), self.n_jobs)
        whitening = WhiteningProjection.fit([each[0] for each in samples], np.vstack(nuisance))
        return Gallery(
            self.backbone,
            whitening,
            self._heads(samples, whitening.mean),
            self._templates(whitening),
            GalleryKeypoints.concatenate(thread_map(view_keypoints, views, self.n_jobs)),
            [limit_side(view, _THUMBNAIL_SIDE) for view in views],
            self.composer.class_ids,
            np.array([hull_points(object_mask(view)) for view in views]),
        )

    def weigh_cues(self, gallery: Gallery) -> Array:
        """Return (CUES,): the cues' weights, fitted to the verified proposals of new scenes."""
        numbers = range(min(self.scenes // 8, _MAX_WEIGHING_SCENES))
        label = partial(self._cue_samples, gallery)
        by_scene = thread_map(label, numbers, self.n_jobs, "Weighing cues")
        return fit_cue_weights([sample for samples in by_scene for sample in samples])

    def _cue_samples(self, gallery: Gallery, number: int) -> list[tuple[Array, int | None]]:
        rows, columns = _SCENE_SHAPES[0]
        scene = self._compose(rows, columns, self._rng(4, number))
        verifier = ProposalVerifier(gallery, scene.pixels, angle=None, use_keypoints=True)
        proposals = verified_proposals(verifier, np.ones(len(CUES)), rows * columns)
        ground_truth, samples = clip_boxes(scene.boxes, scene.pixels.shape), []
        for hypotheses, _ in islice(proposals, _PROPOSALS_PER_SCENE):
            boxes = clip_boxes(np.array([each.box for each in hypotheses]), scene.pixels.shape)
            same_class = np.array([[each.class_id] for each in hypotheses]) == scene.class_ids
            ious = (box_iou(boxes, ground_truth) * same_class).max(axis=1, initial=0)
            if not _NEGATIVE_IOU < ious.max() < _POSITIVE_IOU:
                correct = int(ious.argmax()) if ious.max() >= _POSITIVE_IOU else None
                samples.append((np.array([h.features.evidence() for h in hypotheses]), correct))
        return samples

    def _rng(self, step: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, step, number])

    def _compose(self, rows: int, columns: int, rng: np.random.Generator) -> LabelledScene:
        patch_size = self.backbone.patch_size
        return self.composer.compose(rows * patch_size, columns * patch_size, rng)

    def _head_sample(self, number: int) -> tuple[Array, Array, HeadTargets]:
        """The tokens, colour features and targets of one composed scene."""
        scene = self._compose(*_SCENE_SHAPES[number % len(_SCENE_SHAPES)], self._rng(1, number))
        tokens = self.backbone.patch_tokens(scene.pixels).astype(np.float16)
        patch_size = self.backbone.patch_size
        return tokens, colour_features(scene.pixels, patch_size), head_targets(scene, patch_size)

    def _nuisance(self, pairs: int, number: int) -> Array:
        """(n, width): how the tokens of one view change with its light and its background."""
        rng, views = self._rng(2, number), self.composer.views
        view = limit_side(views[number * len(views) // pairs], _TEMPLATE_SIDE)
        rotated = rotate_on_grey(view, rng.integers(ANGLES) * 360 / ANGLES)
        crop, coverage, _ = crop_view(rotated, self.backbone.patch_size)
        before = self.backbone.patch_tokens(np.ascontiguousarray(crop[..., :3]))
        return (self.backbone.patch_tokens(self.composer.augment(crop, rng)) - before)[coverage > 0]

    def _heads(
        self, samples: Sequence[tuple[Array, Array, HeadTargets]], mean: Array
    ) -> list[ProposalHead]:
        by_scene = [each[2] for each in samples]
        targets = HeadTargets(*map(np.concatenate, zip(*by_scene, strict=True)))
        inputs = np.empty((len(targets.class_ids), len(mean) + COLOUR_FEATURES), np.float16)
        ends = np.cumsum([len(each.class_ids) for each in by_scene])
        for (tokens, colours, _), rows in zip(samples, np.split(inputs, ends[:-1]), strict=True):
            rows[:] = head_inputs(tokens, colours, mean)
        classes = self.composer.class_ids.max() + 1
        steps = int(np.clip(_STEPS_PER_SCENE * self.scenes, _MIN_STEPS, _MAX_STEPS))

        def fit(number: int) -> ProposalHead:
            return ProposalHead.fit(inputs, targets, classes, steps, self._rng(3, number))

        return thread_map(fit, range(_HEADS), self.n_jobs, "Fitting")

    def _templates(self, whitening: WhiteningProjection) -> TokenTemplateBank:
        """Each view at each angle, and mirrored, as most objects look alike from both sides."""
        views = [limit_side(view, _TEMPLATE_SIDE) for view in self.composer.views]
        view_ids, variants = np.divmod(np.arange(len(views) * (ANGLES + 1)), ANGLES + 1)
        angles, mirrored = variants % ANGLES * 360 / ANGLES, variants == ANGLES

        def describe(index: int) -> TokenTemplate:
            view = views[view_ids[index]][:, :: -1 if mirrored[index] else 1]
            rng = self._rng(5, index) if variants[index] == 0 else None
            return make_template(rotate_on_grey(view, angles[index]), self.backbone, whitening, rng)

        templates = thread_map(describe, range(len(view_ids)), self.n_jobs, "Describing")
        return TokenTemplateBank.concatenate(templates, view_ids, angles, mirrored)
