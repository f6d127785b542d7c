"""Cropping a box to a fixed number of tokens, so that templates and proposals share one scale."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy.special import expit

from coilbench.models.dino.rgba import NEUTRAL_GREY
from coilbench.models.dino.tokens import token_centres
from coilbench.picture import Array, Pose, Silhouette, rotation_matrix
from coilbench.vision.resizing import downsample

_CROP_TOKENS = 124  # in a crop, before its rows and columns are rounded
_MARGIN = 0.1  # around a square box, as a fraction of its side
_MIN_THICKNESS = 0.14  # a thinner box is widened to this fraction of its length
_ASPECT_POWER = 0.6  # a crop's aspect ratio is its box's to this power, which widens thin objects


@dataclass(frozen=True)
class CropWindow:
    """The rotated rectangle of an image that is cropped for a box, and its grid of tokens.

    *Box coordinates* run from -½ to ½ along each side of the box. Crops and templates give the
    positions of their tokens in these, which makes them comparable.

    box : the box that the crop is about, in the image's pixels
    size : (2,), the window's width and height. It has the centre and the angle of `box`.
    shape : the rows and columns of tokens
    """

    box: Pose
    size: Array
    shape: tuple[int, int]

    @classmethod
    def around(cls, box: Pose, tokens: int = _CROP_TOKENS) -> "CropWindow":
        """The window for a box, with a margin, and with about this many `tokens`."""
        least = max(_MIN_THICKNESS * box.size, 2)
        sides = np.maximum((box.width, box.height), least)
        size = sides + 2 * (_MARGIN * np.sqrt(sides * np.sqrt(sides.prod())) + 1)
        stretch = (size[0] / size[1]) ** (_ASPECT_POWER / 2)
        rows, columns = (round(tokens**0.5 * each) for each in (1 / stretch, stretch))
        return cls(
            replace(box, width=float(sides[0]), height=float(sides[1])), size, (rows, columns)
        )

    @property
    def _rectangle(self) -> Pose:
        """The whole window, as a rotated box in the image."""
        return replace(self.box, width=self.size[0], height=self.size[1])

    @cached_property
    def box_tokens(self) -> Array:
        """(2,): the box's width and height, in tokens."""
        return (self.box.width, self.box.height) / self.size * self.shape[::-1]

    @cached_property
    def positions(self) -> Array:
        """float32 (rows × columns, 2): each token's centre, in box coordinates."""
        centred = token_centres(*self.shape) - np.divide(self.shape[::-1], 2)
        return (centred / self.box_tokens).astype(np.float32)

    def to_image(self, points: Array) -> Array:
        """Convert points (n, 2) from box coordinates to the image's pixels."""
        box = self.box
        return (points * (box.width, box.height)) @ rotation_matrix(box.angle).T + (box.x, box.y)

    def silhouette(self, log_odds: Array) -> Silhouette:
        """The object in the image, given the log odds (rows, columns) that each token shows it."""
        return Silhouette.in_pose(np.rint(255 * expit(log_odds)).astype(np.uint8), self._rectangle)

    def from_image(self, points: Array) -> Array:
        """Convert points (n, 2) from the image's pixels to box coordinates."""
        box = self.box
        return (points - (box.x, box.y)) @ rotation_matrix(box.angle) / (box.width, box.height)

    def crop(self, pixels: Array, patch_size: int) -> Array:
        """Resample the window from a uint8 RGB or RGBA image, to `patch_size` pixels a token.

        Outside the image, the crop is neutral grey and transparent.
        """
        size = np.multiply(self.shape[::-1], patch_size)
        steps, centre = self.size / size, (self.box.x, self.box.y)
        reach = self._rectangle.box().grown(2 * steps.max() + 2)
        rows, columns = reach.slices(pixels.shape)
        reduction = max(float(steps.min()), 1)  # avoids aliasing
        source = downsample(pixels[rows, columns], reduction)
        axes = rotation_matrix(self.box.angle) * steps / reduction
        origin = np.subtract(centre, (columns.start, rows.start)) / reduction
        transform = np.column_stack([axes, origin - axes @ (size - 1) / 2 - 0.5])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        outside = NEUTRAL_GREY, NEUTRAL_GREY, NEUTRAL_GREY, 0
        return cv2.warpAffine(source, transform, tuple(size), flags=flags, borderValue=outside)


def object_weights(log_odds: Array) -> Array:
    """Weights for averaging over an object, from the log odds that each token of a crop shows it.

    They are the squared probabilities, so that the mixed tokens on its outline count little.
    """
    return expit(log_odds) ** 2
