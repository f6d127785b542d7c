"""The cues against NumPy, SciPy and direct transcriptions of their definitions."""

import colorsys
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from coilbench.features.color import Chromaticity, ColorCube
from coilbench.features.pixels import Pixels
from coilbench.features.shape import Derivatives, Orientations, ScaleDerivatives
from coilbench.picture import Picture

images = arrays(np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 12), st.just(3)))
HISTOGRAMS = [Chromaticity(), ColorCube("hsv"), Derivatives(range=50), ScaleDerivatives()]


@given(images)
def test_chromaticity_counts_each_pixel(pixels):
    expected = np.zeros((8, 8))
    for red, green, blue in pixels.reshape(-1, 3).tolist():
        total = red + green + blue or 1
        expected[min(8 * red // total, 7), min(8 * green // total, 7)] += 3 / pixels.size
    np.testing.assert_allclose(Chromaticity().extract(Picture(pixels)), expected.ravel())


@given(images)
def test_the_colour_cube_is_numpys_histogram(pixels):
    pixels = np.vstack([pixels, pixels[::-1] // 2])
    halves = [half.reshape(-1, 3) for half in np.split(pixels, 2)]
    expected = np.array([np.histogramdd(h, (4, 8, 2), [(0, 256)] * 3)[0] for h in halves]).ravel()
    found = ColorCube("rgb", (4, 8, 2), bands=2).extract(Picture(pixels))
    np.testing.assert_allclose(found, expected / expected.sum())


@given(images, st.sampled_from([Chromaticity(), Derivatives(range=20, sigma=2)]))
def test_a_picture_gives_the_same_vector_in_any_batch(pixels, cue):
    alpha = np.where(pixels[..., 0] > 100, 255, 0).astype(np.uint8)
    others = [255 - pixels, pixels[..., 0].copy(), np.tile(pixels, (2, 1, 1))]
    pictures = [Picture(pixels), Picture(pixels, alpha), *map(Picture, others)]
    assert np.array_equal(cue.extract_batch(pictures), [cue.extract(each) for each in pictures])


def test_extract_batch_uses_an_overridden_extract():
    class Rooted(Chromaticity):
        def extract(self, picture):
            return np.sqrt(super().extract(picture))

    picture = Picture(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    assert (Rooted().extract_batch([picture]) ** 2).sum() == pytest.approx(1)


def test_hue_bins_span_the_circle():
    for bin_ in range(8):
        colour = np.array([[colorsys.hsv_to_rgb((bin_ + 0.5) / 8, 1, 255)]], np.uint8)
        assert ColorCube("hsv", (8, 1, 1)).extract(Picture(colour)).argmax() == bin_


def test_derivatives_agree_with_scipy():
    grey = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    dx, dy = (
        ndimage.gaussian_filter(grey.astype(float), 1, order, mode="mirror", radius=3)
        for order in ((0, 1), (1, 0))
    )
    cue = Derivatives()
    largest = cue.calibrated(cue.survey().extract_batch([Picture(grey)])).range
    assert largest == pytest.approx(max(np.abs(dx).max(), np.abs(dy).max()), rel=1e-5)
    clipped = [np.clip(d, -29.9, 29.9).ravel() for d in (dx, dy)]
    expected = np.histogram2d(*clipped, 8, [(-30, 30)] * 2)[0].ravel() / grey.size
    assert np.abs(Derivatives(range=30).extract(Picture(grey)) - expected).sum() < 0.002


@pytest.mark.parametrize("bin_", range(8))
def test_a_ramp_falls_in_the_bin_of_its_direction(bin_):
    y, x = np.indices((32, 32)) - 16
    ramp = 128 + 4 * (x * math.cos(bin_ * math.pi / 4) + y * math.sin(bin_ * math.pi / 4))
    assert Orientations(8, 1).extract(Picture(ramp.astype(np.uint8)))[bin_] > 0.8


@pytest.mark.parametrize("cue", [*HISTOGRAMS, Orientations(), Pixels()], ids=repr)
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 0, 0), (255, 255, 255)])
def test_flat_images_give_finite_vectors(cue, colour):
    vector = cue.extract(Picture(np.full((16, 16, 3), colour, np.uint8)))
    assert np.isfinite(vector).all()
    assert cue not in HISTOGRAMS or vector.sum() == pytest.approx(1)


def test_transparent_pixels_are_not_counted():
    pixels, alpha = np.zeros((8, 8, 3), np.uint8), np.zeros((8, 8), np.uint8)
    pixels[:2], alpha[:2] = (255, 0, 0), 255
    assert Chromaticity().extract(Picture(pixels, alpha))[7 * 8] == 1
