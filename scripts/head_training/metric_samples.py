"""The training samples of the identity projection: a reference and photos of the same object."""

from typing import NamedTuple

import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.models.dino.crops import CropWindow
from coilbench.models.dino.encoder import ALL_LAYERS
from coilbench.models.dino.rgba import rotate_on_grey
from coilbench.models.dino.tokens import patch_means
from coilbench.picture import Array, Box
from head_training.data import backbone, scene_composer
from head_training.objects import FAMILY_SIZE, generated_family
from head_training.scenes import SceneComposer
from head_training.textures import Design
from head_training.workspace import Workspace

METRIC_SHARDS = 12

_STREAM = 30
_COIL_FAMILIES, _GENERATED_FAMILIES = 34, 66  # in a shard
_PHOTOS, _TOKENS = 2, 32  # of each object, and drawn from each of its images
_MIN_COVERAGE = 0.4  # of a patch by the object, relative to the best covered


class MetricSamples(NamedTuple):
    """Tokens that lie on objects. Both arrays are (families, members, images, tokens, …).

    An object's first image is its reference.

    tokens : raw, from all the layers
    positions : in box coordinates
    """

    tokens: Array
    positions: Array


def metric_shard(workspace: Workspace, shard: int) -> MetricSamples:
    """Make new families, so that the heads do not learn from objects that the projection knows."""
    shared, rng = workspace.shared(scene_composer), workspace.rng(_STREAM, shard)
    numbers = (shard * _COIL_FAMILIES + np.arange(_COIL_FAMILIES)) % shared.coil_count
    families = [shared.families[number].varied(rng) for number in numbers.tolist()]
    seeds = ([workspace.seed, _STREAM, shard, number] for number in range(_GENERATED_FAMILIES))
    families += [generated_family(Design(seed, shared.photos)) for seed in seeds]
    families = [each._replace(viewpoints=each.viewpoints[:1]) for each in families]
    composer = SceneComposer(families, _COIL_FAMILIES, shared.photos)
    deep, samples = backbone(workspace, ALL_LAYERS), []
    for object_id in range(composer.object_count):
        view = rotate_on_grey(composer.references(object_id, rng, upright=True)[0], 0)
        samples.append(_object_tokens(view, Box(0, 0, *view.shape[1::-1]), deep, rng))
        for _ in range(_PHOTOS):
            scene = composer.portrait(object_id, 40 * 4 ** rng.random(), rng, others=2)
            alpha = (scene.instance_map == len(scene.object_ids) - 1) * np.uint8(255)
            samples.append(
                _object_tokens(np.dstack([scene.pixels, alpha]), Box(*scene.boxes[-1]), deep, rng)
            )
    shape = len(families), FAMILY_SIZE, 1 + _PHOTOS, _TOKENS, -1
    return MetricSamples(
        *(np.array(each, np.float16).reshape(shape) for each in zip(*samples, strict=True))
    )


def _object_tokens(
    rgba: Array, box: Box, deep: Backbone, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Crop a box, and draw tokens, with their positions, from where the alpha channel is opaque."""
    window = CropWindow.around(box.pose())
    crop = window.crop(rgba, deep.patch_size)
    coverage = patch_means(crop[..., 3] / np.float32(255), deep.patch_size).ravel()
    drawn = np.resize(
        rng.permutation(np.flatnonzero(coverage >= _MIN_COVERAGE * coverage.max())), _TOKENS
    )
    return np.concatenate(deep.patch_tokens(crop[..., :3]))[drawn], window.positions[drawn]
