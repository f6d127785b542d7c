"""The holistic model on DINOv2's tokens: known objects in real photos, from one view of each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from coilbench.annotation import Annotation
from coilbench.backbones.base import Backbone
from coilbench.backbones.dinov2 import load_backbone
from coilbench.backbones.weights import SMALL, find_checkpoint
from coilbench.checks.errors import UserError
from coilbench.checks.settings import Between, Count, check_settings
from coilbench.models.dino import outlines, prints, templates
from coilbench.models.dino.composer import SceneComposer
from coilbench.models.dino.cues import CUES, Cue
from coilbench.models.dino.distractors import padded, trimmed
from coilbench.models.dino.explain import Finding, explained
from coilbench.models.dino.head import Head
from coilbench.models.dino.knowledge import Knowledge
from coilbench.models.dino.learning import Teacher
from coilbench.models.dino.search import search
from coilbench.models.dino.space import Space
from coilbench.models.dino.verify import Reading, Verifier
from coilbench.models.dino.views import Cutter
from coilbench.models.scene.estimator import SceneModel
from coilbench.models.state import State, Stored
from coilbench.picture import Array, Box, Detection, Picture, Pose, rotation_matrix
from coilbench.vision.boxes import bounding_box, box_sizes
from coilbench.vision.segmentation.masks import HULL_DIRECTIONS

_SCENES, _SCENES_PER_CLASS, _MOST_SCENES = 220, 7, 800
_LEAST_CHANCE = 1e-3  # of a candidate, but the first
_THRESHOLD = 0.25  # chosen on real photos, where half-hidden objects are seldom surer
_UNSEEN = 120  # the grey that stands for a scene's transparent pixels
_LAYERS = (6, 9)
_SOURCE_KEY = "model.source"


@dataclass(eq=False, repr=False, kw_only=True)
class HolisticDino(SceneModel):
    """A head on the tokens proposes boxes, three cues verify each, and the objects that explain
    the picture best are kept. The score is the log odds against the background.

    source : the network's name on huggingface.co, or a folder with its files
    references : those without a mask or a box fill their frames ("whole"), show the object on a
        background ("photo"), or are told apart ("auto")
    scenes : how many to compose for training; None follows the number of classes
    join : the cues that count
    tokens : into which a picture is cut at the finest level
    patience : the search ends after so many boxes in a row that hold nothing

    digest_ : of the network's weights and config
    weights_ : of the cues
    """

    source: str = SMALL
    references: outlines.ReferenceKind = "auto"
    scenes: Annotated[int, Between(16, 4000)] | None = None
    join: Sequence[Cue] = CUES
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
        "codes": Stored(np.integer, ("examples",), "classes"),
        "outlines": Stored(np.floating, ("examples", HULL_DIRECTIONS, 2)),
        "pictures": Stored(np.uint8, ("examples", "side", "side", 4)),
        "weights": Stored(np.floating, (len(CUES),)),
        "space": Stored(
            {
                "mean": Stored(np.float32, ("width",)),
                "projection": Stored(np.float32, ("width", "reduced")),
            }
        ),
        "heads": Stored(
            {
                "first": Stored(np.float16, ("heads", "inputs", "hidden")),
                "second": Stored(np.float16, ("heads", "hidden and bias", "hidden")),
                "last": Stored(np.float16, ("heads", "hidden and bias", "outputs")),
            }
        ),
        "templates": Stored(templates.STATE),
        "prints": Stored(prints.STATE),
    }

    def usual_confidence(self) -> float:
        return _THRESHOLD

    def chosen(self) -> dict[str, Any]:
        weights = dict(zip(CUES, self.weights_.round(3).tolist(), strict=True))
        return {"views": len(self.codes_), "cue_weights": weights}

    def exhibits(self) -> list[Any]:
        shown = (Picture(view[..., :3], view[..., 3]) for view in map(trimmed, self.pictures_))
        return list(zip(map(str, self.classes_[self.codes_]), shown, strict=True))

    def _fit(self, pictures: list[Picture], truths: list[Sequence[Annotation]]) -> None:
        check_settings(self, "model.")
        self._weights_of(np.ones(len(CUES)))
        self.digest_ = find_checkpoint(self.source, _SOURCE_KEY).digest
        network = self._network(_LAYERS)
        cutter = Cutter(
            pictures,
            truths,
            lambda: outlines.TokenSegmenter(self._network(outlines.LAYERS)),
            self.n_jobs,
        )
        views = cutter.views(self.references, self._rotation(training=True) == "known")
        codes = self._classes(np.asarray(views.labels))
        seed = self.random_state % 2**32
        composer = SceneComposer(views.layers, codes, cutter.photos(self.classes_.tolist()), [seed])
        usual = min(_SCENES + _SCENES_PER_CLASS * len(self.classes_), _MOST_SCENES)
        teacher = Teacher(network, composer, self.scenes or usual, seed, self.n_jobs)
        self._keep(teacher.knowledge())
        self.zoom_ = float(np.median([picture.zoom for picture in pictures]))
        self.origins_ = np.array(views.origins)
        self._engine = self._prepare()
        self.weights_ = teacher.cue_weights(self._engine)

    def _keep(self, known: Knowledge) -> None:
        self.codes_, self.outlines_ = known.codes, known.outlines
        self.pictures_ = padded(known.pictures)
        self.space_, self.templates_, self.prints_ = map(
            _arrays, (known.space, known.templates, known.prints)
        )
        self.heads_ = {
            name: np.array([getattr(head, name) for head in known.heads], np.float16)
            for name in _arrays(known.heads[0])
        }

    def _prepare(self) -> Knowledge:
        network = self._network(_LAYERS)
        layers = (self.heads_[name].astype(np.float32) for name in ("first", "second", "last"))
        return Knowledge(
            network,
            Space(**self.space_),
            [Head(*matrices) for matrices in zip(*layers, strict=True)],
            templates.Templates(**self.templates_),
            prints.Prints(**self.prints_),
            list(map(trimmed, self.pictures_)),
            self.codes_,
            self.outlines_,
        )

    def _network(self, layers: tuple[int, ...]) -> Backbone:
        return load_backbone(self.source, _SOURCE_KEY, layers, True, self.digest_)

    def _weights_of(self, learnt: Array) -> Array:
        if "tokens" not in self.join:
            raise UserError("model.join needs tokens: they find the boxes that the others judge.")
        return learnt * np.isin(CUES, self.join)

    def _find(self, picture: Picture, top: int) -> list[Detection]:
        pixels, weights = picture.rgb, self._weights_of(self.weights_)
        if picture.visible is not None:
            pixels = np.where(picture.visible[..., None], pixels, np.uint8(_UNSEEN))
        if all(map(_is_grey, self._engine.pictures)):
            pixels = Picture(Picture(pixels).grey).rgb
        elif _is_grey(pixels):
            weights = weights * np.not_equal(CUES, "colour")
        barred = self._engine.templates.barred(self._angle(picture))
        verifier = Verifier(self._engine, pixels, barred, "keypoints" in self.join)
        readings = search(verifier, weights, self.tokens, self.patience)
        odds = np.array([each.signs.evidence() @ weights for each in readings])
        found = [self._candidate(each, top) for each in explained(readings, odds, pixels.shape)]
        found.sort(key=lambda each: (-each.confidence, -each.score))
        return found[:1] + [each for each in found[1:] if each.confidence >= _LEAST_CHANCE]

    def _candidate(self, finding: Finding, top: int) -> Detection:
        """One object as its best class, with the next `top` - 1 classes as its rivals."""
        read = [self._detection(*each) for each in zip(*finding, strict=True)]
        named = {each.label for each in read}
        unread = (
            replace(read[0], label=label, score=read[-1].score, view=None, confidence=0.0)
            for label in map(str, self.classes_[finding.readings[0].ranking])
            if label not in named
        )
        return replace(read[0], rivals=tuple([*read[1:], *unread][: top - 1]))

    def _detection(self, reading: Reading, odds: float, chance: float) -> Detection:
        """The pose is that of the view, turned, and scaled to fill the box."""
        outline, box = self.outlines_[reading.view], reading.box
        extent = box_sizes(bounding_box(outline))
        turned = bounding_box(
            (outline - outline.min(axis=0) - extent / 2) @ rotation_matrix(reading.angle).T
        )
        scale = np.sqrt(box_sizes(box).prod() / box_sizes(turned).prod())
        middle = (box[:2] + box[2:] - scale * (turned[:2] + turned[2:])) / 2
        (x, y), (width, height) = middle.tolist(), (scale * extent).tolist()
        pose = Pose(x, y, width, height, float(reading.angle))
        label = str(self.classes_[reading.code])
        return Detection(label, float(odds), pose, reading.view, float(chance), Box(*box.tolist()))


def _is_grey(pixels: Array) -> bool:
    return bool((pixels[..., :2] == pixels[..., 1:3]).all())


def _arrays(part: Any) -> dict[str, Array]:
    return {field.name: getattr(part, field.name) for field in fields(part)}
