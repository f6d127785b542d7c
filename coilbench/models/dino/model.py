"""The `holistic_dino` detector: its settings, its stored state, and the order of its stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from coilbench.annotation import Annotation
from coilbench.backbones.base import Backbone
from coilbench.backbones.dinov2 import load_backbone
from coilbench.backbones.weights import SMALL, find_checkpoint
from coilbench.checks.errors import UserError
from coilbench.checks.settings import Between, Count, check_settings
from coilbench.models.dino import segmenter
from coilbench.models.dino.composer import SceneComposer
from coilbench.models.dino.cues import CUES, CueName
from coilbench.models.dino.explanation import ExplainedObject, explain_scene
from coilbench.models.dino.gallery import Gallery
from coilbench.models.dino.head import ProposalHead
from coilbench.models.dino.keypoint_verification import GalleryKeypoints
from coilbench.models.dino.rgba import NEUTRAL_GREY, pad_and_stack, trim
from coilbench.models.dino.search import search
from coilbench.models.dino.templates import TokenTemplateBank
from coilbench.models.dino.training import GalleryTrainer
from coilbench.models.dino.verification import ClassHypothesis, ProposalVerifier
from coilbench.models.dino.views import ViewExtractor
from coilbench.models.dino.whitening import WhiteningProjection
from coilbench.models.scene.estimator import SceneModel
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Box, Detection, Picture, Pose, rotation_matrix
from coilbench.vision.boxes import bounding_box, box_areas, box_centres, box_sizes
from coilbench.vision.segmentation.regions import HULL_DIRECTIONS

_LAYERS = (6, 9)  # of the backbone; middle layers tell an object's parts from each other
_BASE_SCENES, _CLASS_SCENES, _MAX_SCENES = 220, 7, 800  # composed by default: 220 + 7 × classes
_MIN_CONFIDENCE = 1e-3  # a candidate with less is dropped, unless it is the image's best
_DEFAULT_THRESHOLD = 0.25  # chosen on real photos, where half-occluded objects seldom reach more
_SOURCE_KEY = "model.source"


@dataclass(eq=False, repr=False, kw_only=True)
class HolisticDino(SceneModel):
    """Finds known objects in real photos, from as little as one view of each.

    Heads on DINOv2's tokens propose boxes, three cues verify each box, and the objects that best
    explain the image are kept. A detection's score is its log odds against the background.

    source : the backbone's name on huggingface.co, or a folder with its files
    references : how to treat a reference with neither a mask nor a box. With "whole" the object
        fills the frame, with "photo" it lies on a background, and "auto" decides for each image.
    scenes : how many synthetic scenes to train on; None lets that grow with the number of classes
    join : the cues to use
    tokens : about how many the finest level of an image's pyramid has
    patience : the search ends after this many proposals in a row turn out to be background

    digest_ : identifies the backbone's weights and config
    cue_weights_ : (CUES,)
    The other attributes that end in `_` hold the `Gallery` as arrays.
    """

    source: str = SMALL
    references: segmenter.ReferenceKind = "auto"
    scenes: Annotated[int, Between(16, 4000)] | None = None
    join: Sequence[CueName] = CUES
    tokens: Annotated[int, Between(81, 20_000)] = 1728
    patience: Count = 10

    counts_objects = True
    scene_side = 1024
    sees_colour = True
    rough_pose = True
    prediction_settings = ("rotation", "join", "tokens", "patience")
    stored_as = "coilbench/holistic-dino"
    state: ClassVar[State] = {
        **SceneModel.state,
        "digest": Stored(str),
        "codes": Stored(np.integer, ("examples",), "classes", attribute="class_ids_"),
        "outlines": Stored(np.floating, ("examples", HULL_DIRECTIONS, 2), attribute="hulls_"),
        "pictures": Stored(np.uint8, ("examples", "side", "side", 4), attribute="thumbnails_"),
        "weights": Stored(np.floating, (len(CUES),), attribute="cue_weights_"),
        "space": Stored(WhiteningProjection.state, attribute="whitening_"),
        "heads": Stored(ProposalHead.state),
        "templates": Stored(TokenTemplateBank.state),
        "prints": Stored(GalleryKeypoints.state, attribute="keypoints_"),
    }

    def usual_confidence(self) -> float:
        return _DEFAULT_THRESHOLD

    def chosen(self) -> dict[str, Any]:
        weights = dict(zip(CUES, self.cue_weights_.round(3).tolist(), strict=True))
        return {"views": len(self.class_ids_), "cue_weights": weights}

    def exhibits(self) -> list[Any]:
        pictures = (Picture(view[..., :3], view[..., 3]) for view in map(trim, self.thumbnails_))
        return list(zip(map(str, self.classes_[self.class_ids_]), pictures, strict=True))

    def _fit(self, pictures: list[Picture], annotations: list[Sequence[Annotation]]) -> None:
        check_settings(self, "model.")
        self._joined_cues()  # refuses a bad `join` before the slow steps
        self.digest_ = find_checkpoint(self.source, _SOURCE_KEY).digest
        backbone = self._backbone(_LAYERS)
        extractor = ViewExtractor(pictures, annotations, self._segmenter, self.n_jobs)
        views = extractor.views(self.references, self._rotation(training=True) == "known")
        class_ids = self._classes(np.asarray(views.labels))
        seed = self.random_state % 2**32
        photos = extractor.photos(self.classes_.tolist())
        composer = SceneComposer(views.images, class_ids, photos, [seed])
        scenes = self.scenes or min(_BASE_SCENES + _CLASS_SCENES * len(self.classes_), _MAX_SCENES)
        trainer = GalleryTrainer(backbone, composer, scenes, seed, self.n_jobs)
        self._store(trainer.train())
        self.zoom_ = float(np.median([picture.zoom for picture in pictures]))
        self.origins_ = np.array(views.origins)
        self._engine = self._prepare()  # from the stored arrays, as a reopened run will have it
        self.cue_weights_ = trainer.weigh_cues(self._engine)

    def _store(self, gallery: Gallery) -> None:
        """Keep a gallery in the attributes that `state` declares. `_prepare` is the inverse."""
        self.class_ids_, self.hulls_ = gallery.class_ids, gallery.hulls
        self.thumbnails_ = pad_and_stack(gallery.thumbnails)
        self.whitening_ = _to_arrays(gallery.whitening)
        self.templates_ = _to_arrays(gallery.templates)
        self.keypoints_ = _to_arrays(gallery.keypoints)
        self.heads_ = {
            name: np.array([getattr(head, name) for head in gallery.heads], np.float16)
            for name in ProposalHead.state
        }

    def _prepare(self) -> Gallery:
        layers = (self.heads_[name].astype(np.float32) for name in ProposalHead.state)
        return Gallery(
            self._backbone(_LAYERS),
            _from_arrays(WhiteningProjection, self.whitening_),
            [ProposalHead(*matrices) for matrices in zip(*layers, strict=True)],
            _from_arrays(TokenTemplateBank, self.templates_),
            _from_arrays(GalleryKeypoints, self.keypoints_),
            list(map(trim, self.thumbnails_)),
            self.class_ids_,
            self.hulls_,
        )

    def _backbone(self, layers: tuple[int, ...]) -> Backbone:
        return load_backbone(self.source, _SOURCE_KEY, layers, quantised=True, digest=self.digest_)

    def _segmenter(self) -> segmenter.TokenSegmenter:
        return segmenter.TokenSegmenter(self._backbone(segmenter.LAYERS))

    def _joined_cues(self) -> Array:
        """bool (CUES,): the cues that `join` names."""
        if "tokens" not in self.join:
            raise UserError("model.join needs tokens: they find the boxes that the others judge.")
        return np.isin(CUES, self.join)

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        gallery, pixels = self._engine, picture.rgb
        weights = self.cue_weights_ * self._joined_cues()
        if picture.visible is not None:
            pixels = np.where(picture.visible[..., None], pixels, np.uint8(NEUTRAL_GREY))
        # If only the views or only the image has colour, that must not count against an object.
        if all(map(_is_grey, gallery.thumbnails)):
            pixels = Picture(Picture(pixels).grey).rgb
        elif _is_grey(pixels):
            weights = weights * np.not_equal(CUES, "colour")
        verifier = ProposalVerifier(gallery, pixels, self._angle(picture), "keypoints" in self.join)
        hypotheses = search(verifier, weights, self.tokens, self.patience)
        log_odds = np.array([each.log_odds(weights) for each in hypotheses])
        objects = explain_scene(hypotheses, log_odds, pixels.shape)
        found = [self._candidate(each, top) for each in objects]
        found.sort(key=lambda each: (-each.confidence, -each.score))
        return found[:1] + [each for each in found[1:] if each.confidence >= _MIN_CONFIDENCE]

    def _candidate(self, found: ExplainedObject, top: int) -> Detection:
        """Report an object as its best class, with the next `top` - 1 classes as its rivals."""
        verified = [self._detection(*each) for each in zip(*found, strict=True)]
        best, labels = verified[0], {each.label for each in verified}
        unverified = (
            replace(best, label=label, score=verified[-1].score, view=None, confidence=0.0)
            for label in map(str, self.classes_[found.hypotheses[0].class_ranking])
            if label not in labels
        )
        return replace(best, rivals=tuple([*verified[1:], *unverified][: top - 1]))

    def _detection(self, found: ClassHypothesis, log_odds: float, confidence: float) -> Detection:
        label, box = str(self.classes_[found.class_id]), Box(*found.box.tolist())
        pose = _pose_in_box(self.hulls_[found.view], found.angle, found.box)
        return Detection(label, float(log_odds), pose, found.view, float(confidence), box)


def _pose_in_box(hull: Array, angle: float, box: Array) -> Pose:
    """The pose at which a view's `hull`, rotated by `angle`, has the centre and area of `box`."""
    size = box_sizes(bounding_box(hull))
    rotated = bounding_box((hull - hull.min(axis=0) - size / 2) @ rotation_matrix(angle).T)
    scale = np.sqrt(box_areas(box) / box_areas(rotated))
    x, y = (box_centres(box) - scale * box_centres(rotated)).tolist()
    width, height = (scale * size).tolist()
    return Pose(x, y, width, height, float(angle))


def _is_grey(pixels: Array) -> bool:
    return bool((pixels[..., :2] == pixels[..., 1:3]).all())


def _to_arrays(part: Any) -> dict[str, Array]:
    """The fields of a part of the gallery, under the names that its `state` stores them by."""
    return {name: getattr(part, stored.attribute or name) for name, stored in part.state.items()}


def _from_arrays(kind: Any, arrays: dict[str, Array]) -> Any:
    return kind(**{stored.attribute or name: arrays[name] for name, stored in kind.state.items()})
