"""Saliency maps: how much each pixel differs from the background, by its token or its colour."""

from collections.abc import Callable

import cv2
import numpy as np

from coilbench.picture import Array

TokenFunction = Callable[[Array, int, int], Array]
"""Maps a uint8 (h, w, 3) RGB image, `rows` and `columns` to tokens (rows, columns, width)."""

TOKEN_COUNT = 256
"""The approximate number of tokens into which an image is divided."""

_MIN_ALLOWED_SHARE = 0.3  # a token with less of its patch in the allowed area is background
_MEAN_REMOVED = 0.7  # the share of the image's mean token that is subtracted from every token
_TEMPERATURE = 0.12  # of the softmax that turns cosine similarities into transition probabilities
_SURVIVAL = 0.98  # the probability that a walk continues from a token; half that on the background

_LAB_WEIGHTS = np.array([0.3, 1, 1], np.float32)  # lightness counts less, as a shadow changes it
_BACKGROUND_SAMPLES = 60
_SAME_COLOUR, _OTHER_COLOUR = 4, 14  # the weighted Lab distances at which saliency is 0 and 1


def token_grid(shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows and columns of tokens for an image. They follow its aspect ratio only in part."""
    stretch = np.clip(shape[1] / shape[0], 1 / 8, 8) ** 0.35
    return round(TOKEN_COUNT**0.5 / stretch), round(TOKEN_COUNT**0.5 * stretch)


def token_saliency(pixels: Array, allowed: Array, tokens_of: TokenFunction) -> Array:
    """Compute saliency as the expected length of a random walk over an image's tokens.

    The walk steps between similar tokens, wherever they are, and tends to end on background tokens:
    the outermost ones, and those outside `allowed`. So a walk from a token that resembles no
    background token is long.

    pixels : uint8 (h, w, 3) RGB
    allowed : bool (h, w), where the object may be

    Returns float32 (h, w), scaled to run from 0 to 1.
    """
    rows, columns = token_grid(pixels.shape)
    shares = cv2.resize(allowed.astype("f4"), (columns, rows), interpolation=cv2.INTER_AREA)
    background = shares < _MIN_ALLOWED_SHARE
    background[[0, -1]] = background[:, [0, -1]] = True
    lengths = _walk_lengths(tokens_of(pixels, rows, columns), background)
    low, high = np.quantile(lengths, (0.1, 0.98))
    saliency = ((lengths - low) / (high - low + 1e-9)).clip(0, 1).astype(np.float32)
    return cv2.resize(saliency.reshape(rows, columns), pixels.shape[1::-1])


def colour_saliency(pixels: Array, background: Array) -> Array:
    """Compute saliency as the distance from the colours that are common in the background.

    pixels : uint8 (h, w, 3) RGB
    background : bool (h, w), pixels that are known to be background

    Returns float32 (h, w), from 0 to 1.
    """
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab) * _LAB_WEIGHTS
    samples = colours[background][:: max(1, background.sum() // _BACKGROUND_SAMPLES)]
    distances = np.linalg.norm(colours[::2, ::2, None] - samples, axis=3)
    rank = len(samples) // 8  # a colour is common if an eighth of the samples are near it
    distance = np.partition(distances, rank, axis=2)[..., rank]
    saliency = ((distance - _SAME_COLOUR) / (_OTHER_COLOUR - _SAME_COLOUR)).clip(0, 1)
    return cv2.resize(cv2.GaussianBlur(saliency, (0, 0), 1), pixels.shape[1::-1])


def _walk_lengths(tokens: Array, background: Array) -> Array:
    """(rows × columns,): the expected steps to absorption of a Markov chain, from each token."""
    count = background.size
    tokens = (tokens - _MEAN_REMOVED * tokens.mean(axis=(0, 1))).reshape(count, -1)
    tokens /= np.linalg.norm(tokens, axis=1, keepdims=True)
    affinities = np.exp((tokens @ tokens.T - 1) / _TEMPERATURE) * (1 - np.eye(count))
    survival = _SURVIVAL * np.where(background.ravel(), 0.5, 1)
    transitions = affinities * (survival / affinities.sum(axis=1))[:, None]
    return np.linalg.solve(np.eye(count) - transitions, np.ones(count))
