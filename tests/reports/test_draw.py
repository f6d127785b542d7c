"""The colours of a drawing, and where its labels stand."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import coilbench
from coilbench.picture import Box, Detection
from coilbench.reports.draw import class_colour
from coilbench.reports.labels import place_labels
from coilbench.vision.boxes import box_containment, intersection_area
from coilbench.vision.rle import encode_rle

SIZE = 640, 480


def placed(boxes, text):
    """The rectangle of each object's label, by its index."""
    objects = [(box, (f"{text} 0.99", text), (n, 0, 0)) for n, box in enumerate(boxes)]
    return {
        label.getpixel((0, 0))[0]: [x, y, x + label.width, y + label.height]
        for label, (x, y) in place_labels(objects, SIZE, 18)
    }


def test_classes_have_distinct_colours():
    assert len(set(map(class_colour, range(500)))) == 500
    first = map(np.array, map(class_colour, range(16)))
    assert min(np.abs(a - b).max() for a, b in combinations(first, 2)) > 40


@given(st.integers(1, 12), st.integers(1, 8), st.sampled_from(["nut", "nesquik-duo-big-pack"]))
def test_in_a_grid_each_object_has_a_label_that_lies_on_no_other_object(columns, rows, text):
    boxes = [
        Box(20 + 50 * x, 30 + 55 * y, 70 + 50 * x, 85 + 55 * y)
        for x, y in np.ndindex(columns, rows)
    ]
    labels = placed(boxes, text)
    shares = box_containment(np.array([labels[n] for n in range(len(boxes))]), np.array(boxes))
    assert (shares - np.diag(shares.diagonal())).max() <= 0.02


@given(st.integers(0, 999))
def test_among_any_boxes_no_label_covers_another_and_each_touches_its_own(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 400, (15, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 200, (15, 2))])
    labels = placed([Box(*each) for each in boxes], "stapler")
    rectangles = np.array(list(labels.values()))
    assert len(labels) >= 13 and np.count_nonzero(intersection_area(rectangles, rectangles)) == len(
        labels
    )
    assert intersection_area(rectangles, boxes[list(labels)] + (-1, -1, 1, 1)).diagonal().all()


def test_python_draws_a_copy_in_the_kind_of_image_that_it_gets():
    image, mask = np.full((120, 160, 3), (10, 20, 90), np.uint8), np.zeros((120, 160), bool)
    mask[60:80, 50:70] = True
    found = [Detection("a", box=Box(40, 40, 100, 100), class_id=1, segmentation=encode_rle(mask))]
    drawn = coilbench.draw(image, found)
    assert (image == (10, 20, 90)).all() and tuple(drawn[90, 40]) == class_colour(1)
    assert (drawn[70, 60] != image[70, 60]).any() and (drawn[90, 90] == image[90, 90]).all()
    np.testing.assert_array_equal(
        coilbench.draw(image[..., ::-1], found, bgr=True), drawn[..., ::-1]
    )
    assert coilbench.draw(Image.fromarray(image), found).tobytes() == drawn.tobytes()
