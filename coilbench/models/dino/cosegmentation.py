"""Co-segmentation: telling a boxed object from its occluders, by the other boxes of its class.

A box also holds background, and often part of another object. What belongs to the class recurs in
its other boxes. The rest recurs outside them, or nowhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from coilbench.annotation import Annotation
from coilbench.models.dino.encoder import TokenEncoder
from coilbench.models.dino.tokens import COLOUR_CHANNELS, token_centres
from coilbench.picture import Array, Picture
from coilbench.vision.boxes import intersection_area
from coilbench.vision.resizing import resize
from coilbench.vision.segmentation.saliency import token_grid

MIN_BOXES = 4
"""A class with fewer boxes shows too few of its sides for co-segmentation."""

_NEIGHBOURS = 12  # a token is compared with this many of the most similar ones on each side
_COLOUR_COST = 0.03  # the similarity that two tokens lose for each unit of distance in colour
_COLOUR_WEIGHTS = np.array([0.5, 1, 1, 1, 1], np.float32)  # lightness counts less
_NEUTRAL_MARGIN, _MARGIN_SCALE = 0.02, 0.04  # turn a difference of similarities into a probability


@dataclass(frozen=True)
class BoxInContext:
    """The tokens of an annotated box and of its surroundings.

    image : the index of its training image
    target : the annotation with that box
    objects : all of the image's annotations that have boxes
    shape : the rows and columns of the tokens
    tokens, colours, centres : (n, …); the centres are in the original image's pixels
    """

    image: int
    target: Annotation
    objects: Sequence[Annotation]
    shape: tuple[int, int]
    tokens: Array
    colours: Array
    centres: Array

    @classmethod
    def describe(
        cls,
        image: int,
        target: Annotation,
        objects: Sequence[Annotation],
        picture: Picture,
        window: tuple[slice, slice],
        encoder: TokenEncoder,
    ) -> "BoxInContext":
        """Pass the `window` (rows, columns) of a picture through the backbone."""
        crop = picture.rgb[window]
        rows, columns = token_grid(crop.shape)
        pixels = resize(crop, columns * encoder.patch_size, rows * encoder.patch_size)
        tokens = np.concatenate(encoder.all_tokens(pixels))
        colours = np.concatenate(encoder.colours(pixels))[:, :COLOUR_CHANNELS] * _COLOUR_WEIGHTS
        centres = token_centres(rows, columns) / (columns, rows) * crop.shape[1::-1]
        centres = np.add(centres, (window[1].start, window[0].start)) / picture.zoom
        boxed = [each for each in objects if each.box]
        return cls(image, target, boxed, (rows, columns), tokens, colours, centres)

    def inside(self, annotations: Sequence[Annotation]) -> Array:
        """bool (n,): which tokens lie in any of the annotations' boxes."""
        boxes = np.reshape([each.box for each in annotations], (-1, 1, 4))
        within = (self.centres >= boxes[..., :2]) & (self.centres <= boxes[..., 2:])
        return np.asarray(within.all(axis=2).any(axis=0))

    def inside_classes(self, labels: set[str]) -> Array:
        """bool (n,): which tokens lie in any box of these classes."""
        return self.inside([each for each in self.objects if each.label in labels])


def object_probability(box: BoxInContext, examples: Sequence[BoxInContext]) -> Array:
    """Estimate which tokens of a box show its own object, from their nearest neighbours.

    The positive neighbours lie in other boxes of its class. The negative ones lie outside all
    boxes, or in those of a class that overlaps this box. Any other class is left out, since a
    look-alike there would count against the parts that the two share.

    examples : the boxes of its class, and some of other classes

    Returns float32 (rows, columns), which is 0 outside the box.
    """
    label, own = box.target.label, box.inside([box.target])
    areas = intersection_area(np.array([box.target.box]), np.array([o.box for o in box.objects]))
    overlapping = {each.label for each, area in zip(box.objects, areas[0], strict=True) if area}
    positives, negatives = [], []
    for each in examples:
        similarities = box.tokens[own] @ each.tokens.T / 2
        similarities -= _COLOUR_COST * cdist(box.colours[own], each.colours)
        of_class = each.inside_classes({label})
        is_itself = each.inside([box.target]) & (each.image == box.image)
        is_other = ~each.inside(each.objects) | each.inside_classes(overlapping)
        positives.append(similarities[:, of_class & ~is_itself])
        negatives.append(similarities[:, is_other & ~of_class])
    margins = _mean_of_highest(positives) - _mean_of_highest(negatives)
    probability = np.zeros(len(own), np.float32)
    probability[own] = expit((margins - _NEUTRAL_MARGIN) / _MARGIN_SCALE)
    return probability.reshape(box.shape)


def _mean_of_highest(blocks: list[Array]) -> Array:
    """The mean of each row's `_NEIGHBOURS` highest values. Missing ones count as 0."""
    table = np.hstack([*blocks, np.zeros((len(blocks[0]), _NEIGHBOURS))], dtype=np.float32)
    return np.partition(table, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:].mean(axis=1)
