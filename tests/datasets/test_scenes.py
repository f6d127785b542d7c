from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coilbench.datasets.coil.coil20 import Coil20
from coilbench.datasets.generated.coil_scenes import CoilScenes
from coilbench.datasets.generated.demo import Demo
from coilbench.datasets.generated.erlangen import Erlangen
from coilbench.datasets.generated.rwth import CoilRwth
from coilbench.datasets.generated.scenes import photo_backgrounds
from coilbench.datasets.own.folder import read_samples
from coilbench.evaluation.corrupt import Corruption
from coilbench.evaluation.split import Split
from coilbench.evaluation.subsample import Subsample
from coilbench.vision.compositing import Cutout, occluded
from coilbench.vision.segmentation.regions import mask_pose

BAR = Cutout.of(np.pad(np.full((20, 60), 200, np.uint8), 5), 14)


@given(st.floats(0.5, 1.5), st.floats(0, 360), st.integers(0, 99))
def test_a_pasted_object_lies_where_its_pose_says(scale, angle, seed):
    pose = BAR.random_pose((120, 150), scale, angle, np.random.default_rng(seed))
    box = mask_pose(BAR.placed((120, 150), pose)[..., 1] > 0.5, angle)
    assert box.distance(pose) < 0.8
    assert (box.width, box.height) == pytest.approx((58 * scale, 18 * scale), abs=1.6)


def test_angles_are_counter_clockwise_on_screen():
    alpha = BAR.placed((100, 100), BAR.pose(50, 50, 1, 45))[..., 1]
    assert alpha[35, 65] > 0.9 > 0.1 > alpha[65, 65]


@given(st.floats(0.1, 0.8), st.integers(0, 99))
def test_occlusion_hides_its_fraction_of_the_object(fraction, seed):
    alpha = BAR.placed((150, 150), BAR.pose(75, 75, 2, 20))[..., 1]
    hidden = occluded(alpha * 0, alpha, fraction, alpha * 0 + 1, np.random.default_rng(seed))
    assert hidden[alpha > 0.5].mean() == pytest.approx(fraction, abs=0.04)


def test_corruption_is_seeded_and_spares_the_training_images():
    parts = Split().parts(Demo().load(Path(), 0), 0)
    damage, (clean,) = Corruption(noise=5, occlusion=0.25), parts.folds
    first, again, other = (damage.apply(parts, seed).folds[0] for seed in (0, 0, 1))
    pixels = [each.test[0].image.read().pixels for each in (first, again, other)]
    assert first.train == clean.train
    assert (pixels[0] == pixels[1]).all() and (pixels[0] != pixels[2]).any()
    assert len({each.test[0].image.digest for each in (clean, first, other)}) == 3
    dimmed = Corruption(brightness=0.5).apply(parts, 0).folds[0].test[0].image.read().pixels
    assert np.abs(dimmed - clean.test[0].image.read().pixels / 2).max() <= 0.5


def test_a_subsample_is_seeded_and_marked():
    parts = Split().parts(Demo().load(Path(), 0), 0)
    part = Subsample(3, 5, 2).apply(parts, 0)
    ((train, test),) = part.folds
    assert list(Counter(s.label for s in train).values()) == [5] * 3
    assert Counter(s.label for s in test) == {s.label: 2 for s in train}
    assert part == Subsample(3, 5, 2).apply(parts, 0) != Subsample(3, 5, 2).apply(parts, 1)
    assert "subsample" in part.caveat


def test_a_users_photos_are_split_without_overlap(class_folders):
    train, test = photo_backgrounds(Path(), str(class_folders("photos")))
    assert len(train) == len(test) == 9
    assert not {photo.digest for photo in train} & {photo.digest for photo in test}


def test_an_export_reads_back_with_its_poses(cli):
    cli.ok("data", "export", "demo", "dataset.scenes=clutter", "output_dir=out")
    made = Demo(scenes="clutter").load(Path(), 0).test
    for ours, read in zip(made, read_samples("out/test.csv"), strict=True):
        assert (read.label, read.angle, read.boxed) == (ours.label, ours.angle, ours.boxed)
        assert [(o.label, o.pose) for o in read.objects] == [(ours.label, ours.objects[0].pose)]
        np.testing.assert_array_equal(read.image.read().pixels, ours.image.read().pixels)
    assert "already exists" in cli.refused("data", "export", "demo", "output_dir=out")
    listed = CoilRwth(train="out/train.csv", test="out/test.csv").load(Path(), 0)
    assert [s.annotations[0].pose for s in listed.test] == [s.annotations[0].pose for s in made]


def test_coil20_maps_the_unprocessed_labels(real_data):
    data = Coil20().load(real_data, 0)
    assert (len(data.train), len(data.test)) == (720, 180)
    assert [s.label for s in data.test[::36]] == ["obj13", "obj5", "obj3", "obj10", "obj7"]


def test_the_generated_sets_follow_their_protocols(real_data):
    rwth = CoilRwth(background="photos").load(real_data, 0)
    assert (len(rwth.train), len(rwth.test)) == (5760, 180)
    assert rwth.train[0].image.read().pixels.shape == (192, 192)
    assert rwth.test[0].image.read().pixels.shape == (336, 448)
    assert "regenerated" in rwth.caveat

    erlangen = Erlangen().load(real_data, 0)
    assert (len(erlangen.train), len(erlangen.test)) == (90, 85)
    assert not {s.angle for s in erlangen.train} & {s.angle for s in erlangen.test}

    scenes = CoilScenes(scenes=8).load(real_data, 0)
    assert [len(sample.annotations) for sample in scenes.test] == [0, 1, 2, 3] * 2
