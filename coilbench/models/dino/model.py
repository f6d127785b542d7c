"""The `holistic_dino` model: its settings, its stored state, and the steps of teaching it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from coilbench.annotation import Annotation
from coilbench.backbones.base import Backbone
from coilbench.backbones.dinov2 import load_backbone
from coilbench.backbones.weights import SMALL, find_checkpoint
from coilbench.checks.errors import UserError
from coilbench.checks.settings import Between, Count, check_settings
from coilbench.compute.parallel import Memo, thread_map
from coilbench.models.dino import segmenter
from coilbench.models.dino.detector import Detector, SearchOptions
from coilbench.models.dino.encoder import ALL_LAYERS, EARLY_LAYERS, TokenEncoder
from coilbench.models.dino.gallery import METHOD_VERSION, ClassEntry, Gallery, View
from coilbench.models.dino.hard_negatives import false_positives
from coilbench.models.dino.rgba import in_grey
from coilbench.models.dino.selection import FoundObject, select_objects
from coilbench.models.dino.storage import (
    VIEWS_STATE,
    check_stored,
    pack_entries,
    pack_views,
    unpack_entries,
    unpack_views,
)
from coilbench.models.dino.verification import ClassHypothesis
from coilbench.models.dino.views import ViewExtractor
from coilbench.models.dino.weights import (
    SMALL_DIGEST,
    TrainedWeights,
    default_threshold,
    load_weights,
)
from coilbench.models.scene.estimator import SceneModel
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Box, Detection, Picture, Pose, rotation_matrix
from coilbench.vision.boxes import bounding_box, box_areas, box_centres, box_sizes
from coilbench.vision.resizing import limit_side

CueName = Literal["tokens", "colour", "keypoints"]

_MIN_CONFIDENCE = 1e-3  # a candidate with less is dropped, unless it is the image's best
_EXHIBIT_SIDE = 96  # pixels
_SOURCE_KEY = "model.source"

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False, kw_only=True)
class HolisticDino(SceneModel):
    """Finds known objects in real photos, from as little as one view of each.

    Teaching only describes the references: the heads that find and verify boxes are trained once,
    for all classes. A detection's score is its log odds against the background.

    source : the backbone's name on huggingface.co, or a folder with its files
    references : how to treat a reference with neither a mask nor a box. With "whole" the object
        fills the frame, with "photo" it lies on a background, and "auto" decides for each image.
    join : the cues to use
    tokens : about how many the finest level of an image's pyramid has
    patience : the search ends after this many proposals in a row turn out to be background

    digest_ : identifies the backbone's weights and config
    views_ : the views as `VIEWS_STATE`: those of the known classes, and then one of each hidden one
    class_ids_ : the class of each of the former
    gallery_ : the gallery as `pack_entries` gives it, or empty if it has to be rebuilt
    """

    source: str = SMALL
    references: segmenter.ReferenceKind = "auto"
    join: Sequence[CueName] = ("tokens", "colour", "keypoints")
    tokens: Annotated[int, Between(81, 20_000)] = 1728
    patience: Count = 10

    counts_objects = True
    scene_side = 1024
    sees_colour = True
    rough_pose = True
    takes_negatives = True
    coil_caveat = "holistic_dino has seen COIL objects, as its heads were trained on COIL-100"
    prediction_settings = ("rotation", "join", "tokens", "patience")
    stored_as = "coilbench/holistic-dino"
    state: ClassVar[State] = {
        **SceneModel.state,
        "digest": Stored(str),
        "codes": Stored(np.integer, ("examples",), "classes", attribute="class_ids_"),
        "views": Stored(VIEWS_STATE),
        "gallery": Stored(dict),
    }

    def check_restored(self) -> None:
        check_stored(self.views_, self.gallery_, self.class_ids_, len(self.classes_))

    def usual_confidence(self) -> float:
        return default_threshold(getattr(self, "digest_", SMALL_DIGEST))

    def chosen(self) -> dict[str, Any]:
        known = len(self.class_ids_)
        return {"views": known, "hidden_classes": len(self.views_["shapes"]) - known}

    def exhibits(self) -> list[Any]:
        images = [limit_side(view.image, _EXHIBIT_SIDE) for view in unpack_views(self.views_)]
        labels = [str(label) for label in self.classes_[self.class_ids_]]
        labels += ["(hidden)"] * (len(images) - len(labels))
        return [
            (label, Picture(rgba[..., :3], rgba[..., 3]))
            for label, rgba in zip(labels, images, strict=True)
        ]

    def _fit(self, pictures: list[Picture], annotations: list[Sequence[Annotation]]) -> None:
        check_settings(self, "model.")
        options = self._options(None)
        self.digest_ = find_checkpoint(self.source, _SOURCE_KEY).digest
        encoder, weights = self._networks()
        make_segmenter = Memo(
            lambda: segmenter.TokenSegmenter(
                self._backbone(segmenter.LAYERS), weights.scan_direction
            )
        )
        upright = self._rotation(training=True) == "known"
        extractor = ViewExtractor(
            pictures, annotations, make_segmenter, encoder, self.references, upright, self.n_jobs
        )
        self.zoom_ = float(np.median([picture.zoom for picture in pictures]))
        views = self._known_views(extractor)
        in_colour, known = not all(view.is_grey for view in views), len(self.classes_)

        def hidden_views(cut: list[View]) -> list[View]:
            """With grey references, photos are searched in grey, so their look-alikes are too."""
            return cut if in_colour else [replace(view, image=in_grey(view.image)) for view in cut]

        views += hidden_views(extractor.negatives())
        entries = self._describe(self._by_entry(views), encoder)
        find = partial(Detector(encoder, weights, Gallery(entries, known)).find, options=options)
        wrong = false_positives(pictures, annotations, find, self.n_jobs)
        if hidden := hidden_views(extractor.boxes(wrong)):
            log.info("%d false positives in the training images become hidden classes", len(hidden))
            entries += self._describe([[view] for view in hidden], encoder)
        self.views_ = pack_views(views + hidden)
        self.gallery_ = pack_entries(entries, _gallery_version(weights))

    def _known_views(self, extractor: ViewExtractor) -> list[View]:
        """Cut out the views of the known classes, and set the attributes that refer to them."""
        cut = extractor.known_objects()
        if not cut:
            raise UserError("The training set has no image with an object in it.")
        labels = [annotation.label for (_, annotation), _ in cut]
        self.class_ids_ = self._classes(np.asarray(labels))
        self.origins_ = np.array([index for (index, _), _ in cut])
        return [view for _, view in cut]

    def _prepare(self) -> Detector:
        encoder, weights = self._networks()
        views = self._by_entry(unpack_views(self.views_))
        if self.gallery_.get("described_by") == _gallery_version(weights):
            entries = unpack_entries(self.gallery_, views)
        else:
            log.info("Another release stored this model, so its gallery is rebuilt from its views")
            entries = self._describe(views, encoder)
        return Detector(encoder, weights, Gallery(entries, len(self.classes_)))

    def _by_entry(self, views: list[View]) -> list[list[View]]:
        """Group all the views by their class. Each hidden class has one."""
        known = [[views[index] for index in indices] for indices in self._by_class(self.class_ids_)]
        return known + [[view] for view in views[len(self.class_ids_) :]]

    def _describe(self, views: list[list[View]], encoder: TokenEncoder) -> list[ClassEntry]:
        return thread_map(
            partial(ClassEntry.describe, encoder=encoder), views, self.n_jobs, "Describing"
        )

    def _networks(self) -> tuple[TokenEncoder, TrainedWeights]:
        shallow, deep = self._backbone(EARLY_LAYERS), self._backbone(ALL_LAYERS)
        weights = load_weights(find_checkpoint(self.source, _SOURCE_KEY), self.source)
        return TokenEncoder(shallow, deep, weights.early, weights.identity), weights

    def _backbone(self, layers: tuple[int, ...]) -> Backbone:
        return load_backbone(self.source, _SOURCE_KEY, layers, quantised=True, digest=self.digest_)

    def _options(self, angle: float | None) -> SearchOptions:
        if "tokens" not in self.join:
            raise UserError("model.join needs tokens: they find the boxes that the others judge.")
        return SearchOptions(
            self.tokens, self.patience, angle, "colour" in self.join, "keypoints" in self.join
        )

    def hypotheses(self, picture: Picture) -> list[list[ClassHypothesis]]:
        """Search a picture, and return the hypotheses of each crop, for `candidates`."""
        return self._prepared().verify(picture, self._options(self._angle(picture)))

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        return self.candidates(self.hypotheses(picture), picture.pixels.shape, top)

    def candidates(
        self, crops: list[list[ClassHypothesis]], shape: tuple[int, ...], top: int = 1
    ) -> list[Detection]:
        """Choose the objects among the `hypotheses` of a picture with this shape."""
        objects = select_objects(crops, shape)
        found = [candidate for each in objects if (candidate := self._candidate(each, top))]
        found.sort(key=lambda each: (-each.confidence, -each.score))
        return found[:1] + [each for each in found[1:] if each.confidence >= _MIN_CONFIDENCE]

    def _candidate(self, found: FoundObject, top: int) -> Detection | None:
        """Report an object as its best known class, with the next `top` - 1 classes as its rivals.

        A hidden class is never reported, but keeps its share of the confidence.
        """
        count = len(self.classes_)
        verified = [
            self._detection(*each) for each in zip(*found, strict=True) if not each[0].hidden
        ]
        if not verified:
            return None
        best, labels = verified[0], {each.label for each in verified}
        ranking = found.hypotheses[0].class_ranking
        unverified = (
            replace(best, label=label, score=verified[-1].score, view=None, confidence=0.0)
            for label in map(str, self.classes_[ranking[ranking < count][: top + len(labels)]])
            if label not in labels
        )
        return replace(best, rivals=tuple([*verified[1:], *unverified][: top - 1]))

    def _detection(self, found: ClassHypothesis, log_odds: float, confidence: float) -> Detection:
        label, box = str(self.classes_[found.class_id]), Box(*found.box.tolist())
        hull = self._prepared().gallery.entries[found.class_id].views[found.view].hull
        view = int(np.flatnonzero(self.class_ids_ == found.class_id)[found.view])
        pose = _pose_in_box(hull, found.angle, found.box)
        return Detection(label, float(log_odds), pose, view, float(confidence), box)


def _gallery_version(weights: TrainedWeights) -> str:
    return f"{METHOD_VERSION} {weights.digest}"


def _pose_in_box(hull: Array, angle: float, box: Array) -> Pose:
    """The pose at which a view's `hull`, rotated by `angle`, has the centre and area of `box`."""
    size = box_sizes(bounding_box(hull))
    rotated = bounding_box((hull - hull.min(axis=0) - size / 2) @ rotation_matrix(angle).T)
    scale = np.sqrt(box_areas(box) / box_areas(rotated))
    x, y = (box_centres(box) - scale * box_centres(rotated)).tolist()
    width, height = (scale * size).tolist()
    return Pose(x, y, width, height, float(angle))
