"""Benchmarks of holistic_dino on composed scenes, of objects that its heads never saw."""

from collections.abc import Iterator
from pathlib import Path

import drawn_sets
import numpy as np
from composed_scenes import Placement, compose, plain_desk, reference
from fixed_dataset import evaluate_dino
from measure import Figure

from coilbench.datasets.base import Data, Sample
from coilbench.datasets.images import ImageFile, find_images
from coilbench.evaluation.evaluate import Evaluation
from coilbench.picture import Array
from coilbench.vision.resizing import limit_side

# A reference under real/, and its two scenes as (rows, columns, the scene's width).
_GRIDS = {
    "tabletop/train/orange/3.png": ((9, 12, 1280), (2, 2, 640)),
    "tabletop/train/apple/1.png": ((10, 20, 1600), (4, 6, 800)),
    "tabletop/train/can_fanta/2.png": ((1, 12, 1024), (6, 25, 1600)),
    "tabletop/train/juice_box_green/3.png": ((1, 4, 640), (3, 12, 1280)),
    "cereals/train/nesquik-duo/6.jpg": ((1, 6, 1280), (5, 12, 1920)),
    "cereals/train/cheerios/22.jpg": ((2, 4, 1024), (10, 20, 2048)),
    "linemod/train/duck/603.png": ((1, 8, 1024), (6, 8, 1280)),
    "linemod/train/can/258.png": ((3, 5, 1024), (5, 16, 1600)),
}
_GRID_SPAN = 0.88  # the most of a scene's width or height that a grid takes
_MAX_ENLARGEMENT = 2  # of a cut-out
_CONTACT = 0.02  # the share of a copy's area that its neighbour overlaps

_SIMILAR_SCENES, _SIMILAR_SIZE = 10, (1024, 768)
_CELLS, _OBJECTS_PER_SCENE = (6, 4), 14  # each object lies in its own cell of this grid
_OBJECT_SIDES = (70, 115)  # the range of the longer side in pixels, before the perspective
_REFERENCE_SIDE = 200


def touching_copies(data_dir: Path) -> Iterator[Figure]:
    """Count the copies that are found in grids and rows, by one model of all the eight objects.

    A model that knows the copied view only has to separate the copies. One that is taught from
    other views also has to recognise them. For nesquik-duo, that is another edition of the pack.
    """
    for taught, with_copied in (("that view too", True), ("other views", False)):
        yield from _copy_figures(evaluate_dino(_grids(data_dir, with_copied)), taught)


def _copy_figures(result: Evaluation, taught: str) -> Iterator[Figure]:
    figures, counts = result.figures, []
    for outcome in sorted(result.outcomes, key=lambda each: len(each.sample.annotations)):
        found = len(outcome.true_positives)
        counts.append((outcome.sample.name, found, len(outcome.answers) - found))
    what = f"{len(counts)} composed grids and rows of real cut-outs, {figures['n_objects']} copies"
    what += f", taught from {taught}"
    detail = ", ".join(f"{name}: {found}" for name, found, _ in counts)
    yield Figure(f"{what}: % found", figures["recall"], detail, least=95)
    share = 100 * figures["n_invented"] / max(figures["n_found"] + figures["n_invented"], 1)
    detail = ", ".join(f"{name}: {false}" for name, _, false in counts if false)
    yield Figure(f"{what}: % of answers false", share, detail, most=5)


def _grids(data_dir: Path, with_copied: bool) -> Data:
    """Scenes of one view of each object. That view is taught `with_copied`, or if it is alone."""
    rng, train, test = np.random.default_rng(0), [], []
    for number, (name, layouts) in enumerate(_GRIDS.items()):
        path = data_dir / "real" / name
        label, picture = path.parent.name, ImageFile(path).read()
        taught = [each for each in find_images(path.parent) if with_copied or each != path] or [
            path
        ]
        train += [Sample(str(each), label, ImageFile(each)) for each in taught]
        alpha = np.full_like(picture.grey, 255) if picture.alpha is None else picture.alpha
        image = np.dstack([picture.rgb, alpha])
        for index, (rows, columns, width) in enumerate(layouts):
            size = width, width * 3 // 4
            copies = _grid(label, image, (columns, rows), size, rng)
            background = _background(data_dir, number + index, rng)
            test.append(compose(f"{rows}×{columns} {label}", copies, background, size, 0.06, rng))
    return Data(train, test)


def _grid(
    label: str,
    image: Array,
    counts: tuple[int, int],
    size: tuple[int, int],
    rng: np.random.Generator,
) -> list[Placement]:
    """Place columns × rows touching copies, each slightly moved, scaled and rotated."""
    mask = image[..., 3] > 127
    pitch, gaps = np.array([_pitch(mask.T), _pitch(mask)]), np.subtract(counts, 1)
    scale = min(_MAX_ENLARGEMENT, *_GRID_SPAN * np.divide(size, gaps * pitch + mask.shape[::-1]))
    placements = []
    for row, column in np.ndindex(counts[::-1]):
        cell = (column, row) - gaps / 2 + rng.uniform(-0.01, 0.01, 2)
        centre = np.divide(size, 2) + cell * pitch * scale
        own_scale, angle = scale * rng.uniform(0.98, 1.03), rng.uniform(-3, 3)
        placements.append(Placement(label, image, centre, own_scale, angle))
    return placements


def _pitch(mask: Array) -> int:
    """The largest shift downwards at which a mask still overlaps itself by `_CONTACT`."""
    least = _CONTACT * mask.sum()
    return next(n for n in range(len(mask) - 1, 0, -1) if (mask[n:] & mask[:-n]).sum() >= least)


def similar_classes(data_dir: Path) -> Iterator[Figure]:
    """Measure AP50 on drawn classes that differ slightly in shape or print, from one view each."""
    for seed, draw in enumerate((drawn_sets.letter_tiles, drawn_sets.dominoes, drawn_sets.gears)):
        figures = evaluate_dino(_scattered(draw(), data_dir, seed)).figures
        name = f"{figures['n_classes']} generated {draw.__name__.replace('_', ' ')}"
        detail = (
            f"AP {figures['ap']:.0f}; {figures['n_found']} of {figures['n_objects']} found, "
            f"{figures['n_invented']} false"
        )
        yield Figure(
            f"{name} in {figures['n_test']} composed scenes: AP50", figures["ap50"], detail
        )


def _scattered(drawings: dict[str, Array], data_dir: Path, seed: int) -> Data:
    """Scenes of separate objects at any angle, which show all the classes about equally often."""
    rng, test = np.random.default_rng(seed), []
    labels = rng.permutation(np.resize(list(drawings), _SIMILAR_SCENES * _OBJECTS_PER_SCENE))
    for number, shown in enumerate(labels.reshape(_SIMILAR_SCENES, -1).tolist()):
        side, placements = rng.uniform(*_OBJECT_SIDES), []
        for label, cell in zip(shown, rng.permutation(list(np.ndindex(_CELLS))), strict=False):
            centre = (cell + rng.uniform(0.42, 0.58, 2)) / _CELLS * _SIMILAR_SIZE
            image = drawings[label]
            scale = side / max(image.shape[:2])
            placements.append(Placement(label, image, centre, scale, rng.uniform(0, 360)))
        background = _background(data_dir, number, rng)
        test.append(compose(str(number), placements, background, _SIMILAR_SIZE, 0.2, rng))
    train = [
        reference(label, limit_side(each, _REFERENCE_SIDE)) for label, each in drawings.items()
    ]
    return Data(train, test)


def _background(data_dir: Path, number: int, rng: np.random.Generator) -> Array:
    """A plain desk for an even `number`, and otherwise one of the test photos."""
    if number % 2 == 0:
        return plain_desk(rng)
    photos = find_images(data_dir / "backgrounds" / "test")
    return ImageFile(photos[rng.integers(len(photos))]).read().rgb
