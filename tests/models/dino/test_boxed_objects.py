"""Which boxed objects become views, and what their masks hold."""

from types import SimpleNamespace

import numpy as np
import pytest

from coilbench.annotation import Annotation, Polygons
from coilbench.compute.parallel import Memo
from coilbench.models.dino.boxed_objects import BoxedObjects
from coilbench.models.dino.cosegmentation import BoxInContext, object_probability
from coilbench.models.dino.tokens import normalised, token_centres
from coilbench.picture import Box, Picture
from coilbench.vision.segmentation.regions import rounded_box

MUG, TWIN, HAND, DESK = normalised(np.eye(4) + np.diag([3, 0, 0], -1)) * np.sqrt(2)
BOX = Box(2, 2, 8, 8)


def in_context(image, label, token, hand=None):
    """10 × 10 tokens of a desk, with an object in `BOX`, and a hand over the columns `hand`."""
    tokens = np.tile(DESK, (10, 10, 1))
    tokens[3:7, 2:8] = token
    if hand:
        tokens[:, hand] = HAND
    target, colours = Annotation(label, BOX), np.zeros((100, 5))
    return BoxInContext(
        image, target, [target], (10, 10), np.concatenate(tokens), colours, token_centres(10, 10)
    )


def test_what_recurs_in_a_classes_boxes_is_the_object_even_beside_a_look_alike():
    mugs = [in_context(n, "mug", MUG, slice(0, 4) if n < 2 else None) for n in range(5)]
    twins = [in_context(5 + n, "twin", TWIN) for n in range(5)]
    expected = np.zeros((10, 10), bool)
    expected[3:7, 4:8] = True
    np.testing.assert_array_equal(object_probability(mugs[0], mugs + twins) > 0.5, expected)


def test_a_box_is_no_evidence_for_itself():
    odd, mugs = in_context(0, "mug", HAND), [in_context(n, "mug", MUG) for n in range(1, 5)]
    assert object_probability(odd, [odd, *mugs]).max() < 0.5


def boxed_objects(annotations):
    """The segmenter takes the bright pixels, which are 40 - 15n rows of the box in image n."""
    pictures = []
    for number in range(len(annotations)):
        pixels = np.zeros((80, 80, 3), np.uint8)
        pixels[20 : 60 - 15 * number, 20:60] = 255
        pictures.append(Picture(pixels))
    segmenter = SimpleNamespace(segment_box=lambda pixels, box, _: (pixels[..., 0] > 0) & box)
    return BoxedObjects(pictures, annotations, Memo(lambda: segmenter), None, 1)


@pytest.mark.parametrize(
    ("images", "has_reference", "kept", "is_rounded"),
    [([0, 1, 2], False, [0], False), ([1, 2], False, [1], True), ([1, 2], True, [], False)],
)
def test_a_partial_mask_is_dropped_or_completed_if_there_is_no_better_view(
    images, has_reference, kept, is_rounded
):
    mug = Annotation("mug", Box(20, 20, 60, 60))
    found = boxed_objects([[mug]] * 3).best_masks(
        {"mug": [(n, mug) for n in images]}, {"mug"} if has_reference else set()
    )
    assert [index for (index, _), _ in found] == kept
    for _, each in found:
        assert (each.mask >= rounded_box(each.box)).all()
        assert (each.mask.sum() < each.box.sum()) == is_rounded


def test_a_given_mask_is_used_as_it_is_unless_other_boxes_cover_its_object():
    triangle = Polygons((np.float32([(20, 20), (60, 20), (20, 40)]),))
    mug = Annotation("mug", Box(20, 20, 60, 60), mask=triangle)
    objects = boxed_objects([[mug, Annotation("hand", Box(10, 10, 50, 70))], [mug]])
    (((index, _), found),) = objects.best_masks({"mug": [(0, mug), (1, mug)]}, set())
    assert index == 1
    np.testing.assert_array_equal(found.mask, triangle.drawn((80, 80), 1)[found.window] & found.box)
