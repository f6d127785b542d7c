"""The verification head's training samples: a crop, a class that it may show, and the truth."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from coilbench.models.dino.axes import oriented_box
from coilbench.models.dino.comparison import Comparison
from coilbench.models.dino.heads import ProposalHead
from coilbench.models.dino.matching import DescribedCrop, choose_template
from coilbench.models.dino.proposals import merge_votes
from coilbench.models.dino.shortlist import pooled_similarities, top_k
from coilbench.models.dino.tokens import patch_means
from coilbench.models.dino.verification import describe_crop
from coilbench.picture import Array, Pose
from coilbench.vision.boxes import bounding_box, box_iou, box_sizes
from head_training.data import DescribedScene, scene_shard, token_encoder
from head_training.objects import FAMILY_SIZE
from head_training.proposal_samples import (
    COLOURLESS_SHARE,
    MIN_VISIBILITY,
    random_galleries,
    scan_scene,
    whole_gallery,
)
from head_training.scenes import Scene
from head_training.workspace import Workspace

DRAFT_HEAD = "draft.onnx"
"""A briefly trained proposal head. Its errors resemble those of the final one on real photos."""

_CROP_STREAM, _PAIR_STREAM = 20, 21
_PROPOSED_CROPS, _JITTERED_CROPS = 5, 2  # of each scene, at most
# Jittered boxes start from the whole object, from a part of it, or else from all that is visible.
_WHOLE_BOX_SHARE, _PART_SHARE = 0.4, 0.3
_MIN_TARGET_IOU = 0.2  # with the crop's box, for an object to be the one that the crop is about
_HARD_NEGATIVES = 12  # the classes that resemble a crop most; two of them are paired with it
_TRIED_TEMPLATES = 5  # of a class, by pooled similarity
_LOOK_ALIKE_WEIGHT = 0.5
_CROP_ROWS, _TEMPLATE_ROWS = 116, 60  # tokens are drawn to these numbers, so that samples stack
_UNIT_BOX = np.array([[-0.5, -0.5, 0.5, 0.5]])


class TrainingCrop(NamedTuple):
    """A crop with its ground truth.

    class_id : the class that the proposal head proposed it for, or None
    object_ids, visibility : (objects,), of those that overlap its box, the most overlapping first
    boxes : (objects, 4), in the crop's box coordinates
    masks : (objects, tokens), the share of each token's patch that shows each
    """

    crop: DescribedCrop
    class_id: int | None
    object_ids: Array
    visibility: Array
    boxes: Array
    masks: Array


def crop_shard(workspace: Workspace, shard: int) -> list[TrainingCrop]:
    """Crop the draft head's proposals in a shard of scenes, and jittered true boxes."""
    head = ProposalHead(workspace.folder / DRAFT_HEAD)
    rng, crops = workspace.rng(_CROP_STREAM, shard), []
    for described in workspace.load(scene_shard, shard):
        boxes = [*_proposed(workspace, described, head, rng), *_jittered(described.scene, rng)]
        crops += [_labelled_crop(workspace, described.scene, *each) for each in boxes]
    return crops


def _proposed(
    workspace: Workspace, described: DescribedScene, head: ProposalHead, rng: np.random.Generator
) -> Iterator[tuple[Pose, int]]:
    """Random proposals, with a preference for those that score high."""
    gallery = whole_gallery(workspace)
    ids = next(random_galleries(described, gallery, rng))
    features, class_ids, _ = scan_scene(described, gallery, ids, use_colour=True)
    votes = head(described.tokens.astype(np.float32), features)
    proposals = merge_votes([(votes, class_ids)], described.scene.pixels.shape)
    priorities = np.log([each.score + 1e-6 for each in proposals]) + 2 * rng.gumbel(
        size=len(proposals)
    )
    for index in np.argsort(-priorities)[:_PROPOSED_CROPS]:
        yield oriented_box(*proposals[index][:2]), int(ids[proposals[index].class_id])


def _jittered(scene: Scene, rng: np.random.Generator) -> Iterator[tuple[Pose, None]]:
    """True boxes with errors, since the proposal head errs more on real photos than on these."""
    for number in rng.permutation(np.flatnonzero(scene.visibility >= MIN_VISIBILITY))[
        :_JITTERED_CROPS
    ]:
        box, (kind, cut) = scene.boxes[number], rng.random(2)
        if kind > _WHOLE_BOX_SHARE:
            points = np.argwhere(scene.instance_map == number)[:, ::-1]
            along = points @ (box_sizes(box) * rng.normal(size=2))
            kept = along >= np.quantile(along, (0.3 + 0.45 * cut) * (kind > 1 - _PART_SHARE))
            box = bounding_box(points[kept]) + np.array([0, 0, 1, 1])
        errors = rng.normal(0, rng.uniform(0.04, 0.2), 4).clip(-0.35, 0.35) * np.tile(
            box_sizes(box), 2
        )
        yield oriented_box(box + errors, scene.axes[number] + rng.normal(0, 0.06, 2)), None


def _labelled_crop(
    workspace: Workspace, scene: Scene, box: Pose, class_id: int | None
) -> TrainingCrop:
    crop = describe_crop(scene.pixels, box, token_encoder(workspace))
    window = crop.window
    boxes = np.reshape([bounding_box(window.from_image(hull)) for hull in scene.hulls], (-1, 4))
    ious = box_iou(_UNIT_BOX, boxes)[0]
    near = np.argsort(-ious)[: (ious > _MIN_TARGET_IOU).sum()]
    masks = []
    for number in near:
        opaque = cv2.merge([(scene.instance_map == number) * np.uint8(255)] * 4)
        masks.append(patch_means(window.crop(opaque, 4)[..., 3] / np.float32(255), 4).ravel())
    stored = DescribedCrop(window, crop.tokens.astype(np.float16), crop.colours, crop.in_image)
    labels = scene.object_ids[near], scene.visibility[near], boxes[near], np.array(masks)
    return TrainingCrop(stored, class_id, *labels)


def pair_shard(workspace: Workspace, shard: int) -> dict[str, Array]:
    """Pair each crop of a shard with its object's family and with other classes that resemble it.

    Returns the arrays of a batch. They hold "tokens" once for each crop; see "crop_id".
    """
    gallery, rng = whole_gallery(workspace), workspace.rng(_PAIR_STREAM, shard)
    rows, tokens = [], []
    for crop_id, labelled in enumerate(workspace.load(crop_shard, shard)):
        stored = labelled.crop
        crop = DescribedCrop(
            stored.window, stored.tokens.astype("f4"), stored.colours, stored.in_image
        )
        similarities = pooled_similarities(crop, gallery)
        kept = np.resize(rng.permutation(len(crop.tokens)), _CROP_ROWS)
        tokens.append(stored.tokens[kept])
        for class_id in _classes_to_pair(
            labelled, np.maximum.reduceat(similarities, gallery.starts[:-1]), rng
        ):
            entry = gallery.entries[class_id]
            tried = top_k(similarities[gallery.templates_of(class_id)], _TRIED_TEMPLATES)
            choice = choose_template(crop, entry, tried)
            use_colour = rng.random() > COLOURLESS_SHARE
            comparison = Comparison(crop, entry.templates[choice.template_id], choice, use_colour)
            of_crop, of_template = np.split(comparison.token_features(), [len(crop.tokens)])
            of_template = of_template[np.resize(rng.permutation(len(of_template)), _TEMPLATE_ROWS)]
            inputs = {
                "crop": of_crop[kept],
                "template": of_template,
                "pair": comparison.pair_features(),
            }
            rows.append({"crop_id": crop_id, **inputs, **_targets(labelled, class_id, kept)})
    batch = {name: np.array([row[name] for row in rows], np.float16) for name in rows[0]}
    return batch | {"crop_id": batch["crop_id"].astype(int), "tokens": np.array(tokens)}


def _classes_to_pair(
    labelled: TrainingCrop, by_class: Array, rng: np.random.Generator
) -> list[int]:
    """by_class : (classes,), the pooled similarity of the crop to each"""
    chosen = set(
        rng.choice(np.argsort(-by_class)[:_HARD_NEGATIVES], 1 + (labelled.class_id is not None))
    )
    if labelled.class_id is not None:
        chosen.add(labelled.class_id)
    for object_id in labelled.object_ids[:1]:
        chosen.update(object_id // FAMILY_SIZE * FAMILY_SIZE + np.arange(FAMILY_SIZE))
    return sorted(map(int, chosen))


def _targets(labelled: TrainingCrop, class_id: int, kept: Array) -> dict[str, Array | float]:
    """The targets refer to the object of the class's family that overlaps the crop's box most."""
    alike = np.flatnonzero(labelled.object_ids // FAMILY_SIZE == class_id // FAMILY_SIZE)
    if not len(alike):
        nothing = {"box": _UNIT_BOX[0], "mask": np.zeros(len(kept))}
        return nothing | {"same_kind": 0, "same_object": 0, "weight": 1}
    number = alike[0]
    same_object = labelled.object_ids[number] == class_id
    weight = (labelled.visibility[number] >= MIN_VISIBILITY) * (
        1 if same_object else _LOOK_ALIKE_WEIGHT
    )
    where = {"box": labelled.boxes[number], "mask": labelled.masks[number][kept]}
    return where | {"same_kind": 1, "same_object": same_object, "weight": weight}


class VerificationSampler:
    """Draws batches from the results of `pair_shard`: all the pairs of this many `crops`."""

    def __init__(self, shards: Sequence[dict[str, Array]], crops: int = 22) -> None:
        self._shards, self._crops = shards, crops

    def __call__(self, rng: np.random.Generator) -> dict[str, Array]:
        shard = self._shards[int(rng.integers(len(self._shards)))]
        crop_ids = rng.choice(len(shard["tokens"]), self._crops, replace=False)
        crops, rows = np.nonzero(shard["crop_id"] == crop_ids[:, None])
        batch = {name: values[rows] for name, values in shard.items() if name != "tokens"}
        return batch | {"tokens": shard["tokens"][crop_ids], "crop_id": crops}
