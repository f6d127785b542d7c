"""Photometric augmentation: the light on one object, and the camera that sees a whole scene."""

import cv2
import numpy as np

from coilbench.picture import Array


def relight(rgba: Array, rng: np.random.Generator) -> Array:
    """Return float32 (h, w, 4): a uint8 cut-out in a random light, with premultiplied alpha.

    The colours run to 255, and alpha to 1.
    """
    size = rgba.shape[1::-1]
    values = rgba.astype(np.float32) / 255
    gains = np.exp(rng.normal(0, 0.13, (3, 3, 1)) + rng.normal(0, 0.15) + rng.normal(0, 0.03, 3))
    colour = cv2.pow(values[..., :3], float(np.exp(rng.normal(0, 0.12))))
    colour *= cv2.resize(gains.astype(np.float32), size)
    if rng.random() < 0.3:
        glare = (rng.random((5, 5)) ** 8 * rng.uniform(0.1, 0.6)).astype(np.float32)
        colour += cv2.resize(glare, size)[..., None]
    alpha = values[..., 3:]
    return np.dstack([np.minimum(colour, 1) * (255 * alpha), alpha])


def simulate_camera(pixels: Array, rng: np.random.Generator, strength: float = 1) -> Array:
    """Apply a random exposure, white balance, blur, noise and JPEG to float32 RGB. Returns uint8.

    strength : scales the changes of colour
    """
    values = cv2.pow(np.maximum(pixels, 0) / 255, float(np.exp(strength * rng.normal(0, 0.14))))
    warmth = rng.normal(0.02, 0.08) * np.array([1, 0, -1.3]) + rng.normal(0, 0.025, 3)
    values *= (255 * np.exp(strength * (rng.normal(-0.08, 0.22) + warmth))).astype(np.float32)
    grey = cv2.cvtColor(values, cv2.COLOR_RGB2GRAY)[..., None]
    values = grey + (values - grey) * np.float32(1 + strength * rng.uniform(-0.3, 0.2))
    values = cv2.GaussianBlur(values, (0, 0), 0.3 + 1.1 * rng.random() ** 2)
    values += rng.standard_normal(grey.shape, np.float32) * np.float32(rng.uniform(0, 4))
    quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))
    bgr = values[..., ::-1].clip(0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", bgr, quality)[1], cv2.IMREAD_COLOR)[..., ::-1].copy()
