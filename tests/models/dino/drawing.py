"""Pictures for the tests of holistic_dino. None comes from the code that trains its heads."""

import string

import cv2
import numpy as np

from coilbench.datasets.generated.demo import scribbles
from coilbench.vision.boxes import bounding_box

SHAPE = 300, 400


def cut_out(view):
    """A toy's view, which is on black, as RGBA."""
    return np.dstack([view, np.uint8(255) * (view.max(axis=2) > 8)])


def opaque(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])


def put(scene, rgba, x, y, scale=1.0, angle=0):
    """Pastes RGBA with its middle at (x, y). Returns its mask."""
    middle = np.array(rgba.shape[1::-1]) / 2
    transform = cv2.getRotationMatrix2D(middle, angle, scale)
    transform[:, 2] += (x, y) - middle
    placed = cv2.warpAffine(rgba, transform, scene.shape[1::-1])
    mask = placed[..., 3] > 250
    scene[mask] = placed[mask, :3]
    return mask


def box_of(mask):
    return bounding_box(np.argwhere(mask)[:, ::-1] + 0.5)


def clutter(seed=0):
    grey = scribbles(SHAPE, np.random.default_rng(seed)).clip(0, 255).astype(np.uint8)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def desk():
    grain = cv2.resize(np.random.default_rng(0).normal(1, 0.1, (60, 6)), SHAPE[::-1])
    return (grain[..., None] * (165, 135, 100)).clip(0, 255).astype(np.uint8)


def sheet(seed):
    """uint8 (240, 180, 3): a print of three coloured bands, each with shapes and words."""
    rng, bands = np.random.default_rng(seed), []
    for _ in range(3):
        paper, *inks = rng.integers(0, 256, (5, 3)).tolist()
        band = np.full((80, 180, 3), paper, np.uint8)
        for ink in inks[:2]:
            cv2.ellipse(band, (rng.random(2) * (180, 80), rng.uniform(20, 70, 2), 0), ink, -1)
        for line in range(4):
            words = "".join(rng.choice(list(string.ascii_letters), rng.integers(6, 14)))
            start, size = (int(rng.integers(40)), 17 + 19 * line), rng.uniform(0.5, 0.8)
            ink = (0, 0, 0) if sum(paper) > 380 else (255, 255, 255)
            cv2.putText(band, words, start, cv2.FONT_HERSHEY_DUPLEX, size, ink, 1, cv2.LINE_AA)
        bands.append(band)
    return np.vstack(bands)


def angle_between(first, second, period=360):
    """The absolute difference of two angles in degrees, the short way round."""
    return np.abs((np.subtract(first, second) + period / 2) % period - period / 2)
