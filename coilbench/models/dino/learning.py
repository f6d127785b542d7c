"""Learning from the views: the space, the heads, the templates and the keypoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.compute.parallel import thread_map
from coilbench.models.dino import prints
from coilbench.models.dino.composer import SceneComposer
from coilbench.models.dino.cues import CUES, learnt_weights
from coilbench.models.dino.head import Head, Lessons, lessons_of
from coilbench.models.dino.knowledge import Knowledge
from coilbench.models.dino.search import looks
from coilbench.models.dino.space import Space
from coilbench.models.dino.templates import ANGLES, Template, Templates, described, framed, turned
from coilbench.models.dino.tokens import COLOURS, colours_of, head_inputs
from coilbench.models.dino.verify import Verifier
from coilbench.picture import Array
from coilbench.vision.boxes import box_iou, clip_boxes
from coilbench.vision.resizing import limit_side
from coilbench.vision.segmentation.masks import hull_points

_GRIDS = ((19, 25), (19, 25), (25, 19), (17, 22), (14, 18), (8, 11), (13, 10), (11, 11))
"""Of the composed scenes in turn: like the tiles of the search's levels, and like its crops."""

_HEADS, _STEPS_PER_SCENE, _LEAST_STEPS, _MOST_STEPS = 2, 2.5, 100, 1200
_PAIRS = 96
_WEIGHING_SCENES, _LOOKS = 12, 8
_TEMPLATE_SIDE, _SHOWN_SIDE = 200, 96


@dataclass
class Teacher:
    """Each step draws from its own stream of `seed`, so the threads change nothing.

    scenes : how many to compose; the other steps grow with it
    """

    backbone: Backbone
    composer: SceneComposer
    scenes: int
    seed: int
    n_jobs: int | None

    def knowledge(self) -> Knowledge:
        views = self.composer.views
        composed = thread_map(self._scene, range(self.scenes), self.n_jobs, "Composing scenes")
        pairs = min(self.scenes, _PAIRS)
        changes = thread_map(partial(self._change, pairs), range(pairs), self.n_jobs)
        space = Space.learnt([tokens for tokens, _, _ in composed], np.vstack(changes))
        heads = self._heads(composed, space.mean)
        return Knowledge(
            self.backbone,
            space,
            heads,
            self._templates(space),
            prints.Prints.of(thread_map(prints.of_view, views, self.n_jobs)),
            [limit_side(view, _SHOWN_SIDE) for view in views],
            self.composer.codes,
            np.array([hull_points(view[..., 3] > 127) for view in views]),
        )

    def cue_weights(self, known: Knowledge) -> Array:
        """From looks at the objects in fresh scenes, and at what else is proposed there."""
        numbers = range(min(self.scenes // 8, _WEIGHING_SCENES))
        judged = thread_map(partial(self._looks, known), numbers, self.n_jobs, "Weighing cues")
        return learnt_weights([look for of_scene in judged for look in of_scene])

    def _looks(self, known: Knowledge, number: int) -> list[tuple[Array, int | None]]:
        rows, columns = _GRIDS[0]
        scene = self.composer.compose(
            rows * self.backbone.patch_size,
            columns * self.backbone.patch_size,
            self._rng(4, number),
        )
        verifier = Verifier(known, scene.pixels, known.templates.barred(None), True)
        true, judged = clip_boxes(scene.boxes, scene.owners.shape), []
        for readings, _ in islice(looks(verifier, np.ones(len(CUES)), rows * columns), _LOOKS):
            boxes = clip_boxes(np.array([each.box for each in readings]), scene.owners.shape)
            same = np.array([each.code for each in readings])[:, None] == scene.codes
            fits = (box_iou(boxes, true) * same).max(axis=1, initial=0)
            if not 0.15 < fits.max() < 0.5:  # a poor box is neither right nor wrong
                evidence = np.array([each.signs.evidence() for each in readings])
                judged.append((evidence, int(fits.argmax()) if fits.max() >= 0.5 else None))
        return judged

    def _rng(self, step: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, step, number])

    def _scene(self, number: int) -> tuple[Array, Array, Lessons]:
        rows, columns = _GRIDS[number % len(_GRIDS)]
        scene = self.composer.compose(
            rows * self.backbone.patch_size,
            columns * self.backbone.patch_size,
            self._rng(1, number),
        )
        tokens = self.backbone.patch_tokens(scene.pixels).astype(np.float16)
        return (
            tokens,
            colours_of(scene.pixels, self.backbone.patch_size),
            lessons_of(scene, self.backbone.patch_size),
        )

    def _change(self, pairs: int, number: int) -> Array:
        """(n, width): how the tokens of a view change with its light and its background."""
        rng, views = self._rng(2, number), self.composer.views
        view = limit_side(views[number * len(views) // pairs], _TEMPLATE_SIDE)
        shown, cover, _ = framed(
            turned(view, rng.integers(ANGLES) * 360 / ANGLES), self.backbone.patch_size
        )
        before = self.backbone.patch_tokens(np.ascontiguousarray(shown[..., :3]))
        return (self.backbone.patch_tokens(self.composer.elsewhere(shown, rng)) - before)[cover > 0]

    def _heads(self, composed: Sequence[tuple[Array, Array, Lessons]], mean: Array) -> list[Head]:
        taught = Lessons(*map(np.concatenate, zip(*(each[2] for each in composed), strict=True)))
        inputs = np.empty((len(taught.codes), len(mean) + COLOURS), np.float16)
        ends = np.cumsum([len(each[2].codes) for each in composed])
        for (tokens, colours, _), own in zip(composed, np.split(inputs, ends[:-1]), strict=True):
            own[:] = head_inputs(tokens, colours, mean)
        classes = self.composer.codes.max() + 1
        steps = int(np.clip(_STEPS_PER_SCENE * self.scenes, _LEAST_STEPS, _MOST_STEPS))

        def fit(number: int) -> Head:
            return Head.learnt(inputs, taught, classes, steps, self._rng(3, number))

        return thread_map(fit, range(_HEADS), self.n_jobs, "Fitting")

    def _templates(self, space: Space) -> Templates:
        """Each view at each angle, and upright in a mirror, as most things have two like sides."""
        views = [limit_side(view, _TEMPLATE_SIDE) for view in self.composer.views]
        owners, steps = np.divmod(np.arange(len(views) * (ANGLES + 1)), ANGLES + 1)
        angles, mirrored = steps % ANGLES * 360 / ANGLES, steps == ANGLES

        def describe(index: int) -> Template:
            view = views[owners[index]][:, :: -1 if mirrored[index] else 1]
            rng = self._rng(5, index) if steps[index] == 0 else None
            return described(turned(view, angles[index]), self.backbone, space, rng)

        found = thread_map(describe, range(len(owners)), self.n_jobs, "Describing")
        return Templates.of(found, owners, angles, mirrored)
