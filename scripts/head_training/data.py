"""The steps that make the training data and pass it through the backbone."""

from functools import cache
from typing import NamedTuple

import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.backbones.dinov2 import load_backbone
from coilbench.datasets.coil.collections import COIL100, PHOTOS, obtain
from coilbench.datasets.images import ImageFile
from coilbench.models.dino import segmenter
from coilbench.models.dino.encoder import (
    ALL_LAYERS,
    EARLY_LAYERS,
    EARLY_WIDTH,
    Projection,
    TokenEncoder,
)
from coilbench.models.dino.gallery import ClassEntry, View
from coilbench.models.dino.weights import PROJECTIONS, read_projections
from coilbench.picture import Array
from head_training.objects import coil_cut_out, coil_family, generated_family
from head_training.scenes import Scene, SceneComposer
from head_training.textures import Design, printed
from head_training.whitening import fit_projection, nuisance_sample
from head_training.workspace import Workspace

WHITENED_WIDTH = 512
GALLERY_SHARDS = 8
SCENE_SHARDS, _SCENES_PER_SHARD = 40, 100

_GENERATED_FAMILIES = 280
_WHITENING_SCENES, _NUISANCE_SAMPLES, _SCAN_EXAMPLES = 200, 500, 48
_SCENE_SHAPES = ((19, 25), (19, 25), (25, 19), (17, 22), (17, 22), (17, 22), (8, 11), (11, 8))
"""The scenes take these rows and columns in turn, which resemble the pyramid's tiles."""

_COIL, _FAMILIES, _WHITENING, _GALLERY, _SCENES, _SCANS = range(
    6
)  # the numbers of the random streams


class DescribedScene(NamedTuple):
    """A scene with its early tokens and colour features, each float16 (rows, columns, …)."""

    scene: Scene
    tokens: Array
    colours: Array


def scene_composer(workspace: Workspace) -> SceneComposer:
    """Cut out the objects of COIL-100, and generate the others."""
    paths = obtain(PHOTOS, workspace.data_dir)
    photos = [ImageFile(path).read().rgb for path in paths if path.parent.name == "train"]
    paths, poses = obtain(COIL100, workspace.data_dir), len(COIL100.poses)
    families = []
    for number in range(min(workspace.scaled(COIL100.objects), COIL100.objects)):
        views = [
            coil_cut_out(ImageFile(path).read().rgb) for path in paths[number * poses :][:poses]
        ]
        families.append(coil_family(views, workspace.rng(_COIL, number)))
    seeds = ([workspace.seed, _FAMILIES, n] for n in range(workspace.scaled(_GENERATED_FAMILIES)))
    generated = [generated_family(Design(seed, photos)) for seed in seeds]
    return SceneComposer(families + generated, len(families), photos)


def backbone(workspace: Workspace, layers: tuple[int, ...]) -> Backbone:
    """The backbone, as the detector loads it."""
    return load_backbone(workspace.source, "SOURCE", layers, quantised=True)


def whitening(workspace: Workspace) -> tuple[Projection, Projection]:
    """Fit the early tokens' projection, and the one that the identity projection starts from."""
    composer, rng = workspace.shared(scene_composer), workspace.rng(_WHITENING)
    deep = backbone(workspace, ALL_LAYERS)
    size = 13 * deep.patch_size, 16 * deep.patch_size
    images = (composer.scene(*size, rng).pixels for _ in range(workspace.scaled(_WHITENING_SCENES)))
    scenes = np.array([deep.patch_tokens(image) for image in images])
    pairs = [
        nuisance_sample(composer, deep, rng) for _ in range(workspace.scaled(_NUISANCE_SAMPLES))
    ]
    before, after = map(np.vstack, zip(*pairs, strict=True))
    split = before.shape[1] * len(EARLY_LAYERS) // len(deep.layers)
    early = fit_projection(scenes[..., :split], before[:, :split], after[:, :split], EARLY_WIDTH)
    return early, fit_projection(scenes, before, after, WHITENED_WIDTH)


def scan_direction(workspace: Workspace) -> Array:
    """The direction of class tokens that leads from photos to flat prints; see `TokenSegmenter`."""
    composer, rng = workspace.shared(scene_composer), workspace.rng(_SCANS)
    numbers = range(workspace.scaled(_SCAN_EXAMPLES))
    scans = [
        printed(Design([workspace.seed, _SCANS, n], composer.photos), 200, 160) for n in numbers
    ]
    photos = [composer.scene(154, 154, rng).pixels for _ in numbers]
    photos += [
        composer.portrait(int(rng.integers(composer.object_count)), 90, rng, 0).pixels
        for _ in numbers
    ]
    deep = backbone(workspace, segmenter.LAYERS)
    means = [
        np.mean([segmenter.class_token(each, deep) for each in kind], axis=0)
        for kind in (scans, photos)
    ]
    return means[0] - means[1]


@cache
def token_encoder(workspace: Workspace) -> TokenEncoder:
    """The encoder, once the projections have been written to the workspace."""
    shallow, deep = (backbone(workspace, each) for each in (EARLY_LAYERS, ALL_LAYERS))
    return TokenEncoder(shallow, deep, *read_projections(workspace.folder / PROJECTIONS)[:2])


def gallery_shard(workspace: Workspace, shard: int) -> list[ClassEntry]:
    """Make references of a share of the objects, and describe them as a user's would be."""
    composer, encoder = workspace.shared(scene_composer), token_encoder(workspace)
    object_ids = np.array_split(np.arange(composer.object_count), GALLERY_SHARDS)[shard].tolist()
    references = (composer.references(each, workspace.rng(_GALLERY, each)) for each in object_ids)
    return [ClassEntry.describe(list(map(View.of, views)), encoder) for views in references]


@cache
def class_entries(workspace: Workspace) -> list[ClassEntry]:
    """The entry of each object."""
    return [entry for n in range(GALLERY_SHARDS) for entry in workspace.load(gallery_shard, n)]


def scene_shard(workspace: Workspace, shard: int) -> list[DescribedScene]:
    """Compose scenes, and compute their tokens."""
    composer, encoder = workspace.shared(scene_composer), token_encoder(workspace)
    described = []
    for number in range(_SCENES_PER_SHARD):
        height, width = (n * encoder.patch_size for n in _SCENE_SHAPES[number % len(_SCENE_SHAPES)])
        scene = composer.scene(height, width, workspace.rng(_SCENES, shard, number))
        tokens, colours = encoder.early_tokens(scene.pixels), encoder.colours(scene.pixels)
        described.append(DescribedScene(scene, tokens.astype("f2"), colours.astype("f2")))
    return described
