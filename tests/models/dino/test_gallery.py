"""Describing classes, shortlisting them and storing them, on a tiny random backbone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.dino.drawing import angle_between, opaque, sheet

from coilbench.models.dino.encoder import EARLY_WIDTH
from coilbench.models.dino.gallery import ClassEntry, Gallery, View
from coilbench.models.dino.prototypes import PROTOTYPES, cluster_templates
from coilbench.models.dino.shortlist import GallerySearch
from coilbench.models.dino.storage import pack_entries, pack_views, unpack_entries, unpack_views
from coilbench.models.dino.templates import Template
from coilbench.models.dino.tokens import normalised
from coilbench.models.dino.verification import describe_crop
from coilbench.picture import Box, Pose

orders = st.lists(st.integers(0, 3), min_size=1, max_size=5)


@pytest.fixture(scope="module")
def entries(cut_outs, tiny_encoder):
    """A print, a class with two views, a plain one without keypoints, and a hair."""
    images = (
        [opaque(sheet(0))],
        [cut_outs["green_pot"], cut_outs["blue_tent"]],
        [opaque(np.full((8, 8, 3), 120, np.uint8))],
        [opaque(np.full((1, 300, 3), 30, np.uint8))],
    )
    return [ClassEntry.describe(list(map(View.of, each)), tiny_encoder) for each in images]


def arrays_of(entry):
    templates = [part for each in entry.templates for part in each]
    return [*templates, entry.view_ids, entry.variants, *entry.prototypes]


def assert_same(first, second):
    for one, other in zip(map(np.asarray, first), map(np.asarray, second), strict=True):
        assert one.dtype == other.dtype and np.array_equal(one, other)


@given(orders)
def test_views_come_back_from_their_arrays(entries, order):
    views = [view for n in order for view in entries[n].views]
    assert (
        len(entries[0].views[0].keypoints.points) > len(entries[2].views[0].keypoints.points) == 0
    )
    for before, after in zip(views, unpack_views(pack_views(views)), strict=True):
        assert_same([before.image, *before.keypoints], [after.image, *after.keypoints])


@given(orders)
def test_entries_come_back_from_their_arrays(entries, order):
    chosen = [entries[n] for n in order]
    unpacked = unpack_entries(pack_entries(chosen, "now"), [each.views for each in chosen])
    for before, after in zip(chosen, unpacked, strict=True):
        assert_same(arrays_of(before), arrays_of(after))


def test_every_class_has_finite_prototypes_of_unit_length(entries):
    gallery = Gallery(entries)
    assert gallery.prototypes.tokens.shape == (4, PROTOTYPES, EARLY_WIDTH)
    np.testing.assert_allclose(np.linalg.norm(gallery.prototypes.tokens, axis=2), 1, atol=1e-4)
    assert all(np.isfinite(each).all() for each in gallery.prototypes)


def test_the_leading_prototypes_cover_each_part_of_a_class_the_largest_first(entries):
    parts = normalised(np.random.default_rng(0).normal(size=(3, EARLY_WIDTH)))
    quantised = np.rint(300 * np.repeat(parts, (10, 40, 20), axis=0)).astype(np.int8)
    model = entries[0].templates[0]
    rest = (np.resize(each, (70, *each.shape[1:])) for each in model[2:4])
    template = Template(quantised, np.ones(70, np.float32), *rest, *model[4:])
    leading = cluster_templates([template]).tokens[:3]
    np.testing.assert_allclose(leading, parts[[1, 2, 0]], atol=0.01)


def test_what_a_cut_out_hides_under_its_transparency_is_not_described(cut_outs, tiny_encoder):
    view, painted = cut_outs["blue_tent"], cut_outs["blue_tent"].copy()
    painted[view[..., 3] == 0, :3] = 255, 0, 255
    both = [ClassEntry.describe([View.of(each)], tiny_encoder) for each in (view, painted)]
    assert_same(*map(arrays_of, both))


@pytest.mark.parametrize("index", [0, 3, 12])
def test_a_crop_of_a_variant_shortlists_its_own_template_first(entries, tiny_encoder, index):
    entry = entries[1]
    image = entry.variants[index].apply(entry.views[entry.view_ids[index]].image)
    box = Box(0, 0, *image.shape[1::-1]).pose()
    crop = describe_crop(np.ascontiguousarray(image[..., :3]), box, tiny_encoder)
    search = GallerySearch(crop, Gallery(entries), None)
    choices = search.shortlist(3)
    assert next(iter(choices)) == 1 and choices[1].template_id == index
    assert sorted(search.ranking) == [0, 1, 2, 3]


@given(st.floats(-360, 720), st.floats(-45, 45))
def test_a_known_angle_leaves_only_the_templates_near_it(entries, tiny_encoder, angle, tilt):
    crop = describe_crop(sheet(0), Pose(90, 120, 100, 100, tilt), tiny_encoder)
    choices = GallerySearch(crop, Gallery(entries), angle).shortlist(0)
    shown = [
        entries[n].variants[choice.template_id].view_angle + tilt for n, choice in choices.items()
    ]
    assert angle_between(shown, angle).max() <= 22.51
