"""Telling the object from its background in a training image. Test scenes are never segmented."""

from collections.abc import Callable, Sequence
from enum import IntEnum

import cv2
import numpy as np

from coilbench.picture import Array, Picture, Pose, rotation_matrix

LEAST_CONTRAST = 13
"""Greys by which an object differs from the background, where noise asks for no more."""

HULL_DIRECTIONS = 16

_PLAIN_BORDER = 0.5  # an object that fills the frame takes the rest
_PLAIN_IMAGES = 0.7
_FEW_IMAGES = 20
_SURE_MIDDLE = 0.25  # of a box's sides
_LEAST_SPAN = 0.85  # of a box's sides, which its object's mask must reach
_GRABCUT_ROUNDS = 3


class BackgroundKind(IntEnum):
    """What lies behind the object, from the least telling to the most."""

    CLUTTER = 0
    CALM = 1  # the border is mostly plain, as it is in one real scene in five
    PLAIN = 2  # and the object keeps clear of it
    CUT_OUT = 3


def background_kind(picture: Picture, mask: Array | None) -> BackgroundKind:
    """The kind of a picture's background, given its `object_mask`."""
    if mask is None:
        return BackgroundKind.CLUTTER
    if picture.cut_out:
        return BackgroundKind.CUT_OUT
    return BackgroundKind.CALM if mask[border_of(mask.shape)].any() else BackgroundKind.PLAIN


def object_mask(picture: Picture) -> Array | None:
    """bool (h, w): the opaque pixels, or the object on a plain background, or else None.

    The background may have any shade, and may brighten smoothly across the image.
    """
    if picture.visible is not None and picture.cut_out:
        return picture.visible if picture.visible.any() else None
    grey = cv2.GaussianBlur(picture.grey.astype(np.float32), (0, 0), 0.5)
    fitted = plain_background(grey)
    if fitted is None:
        return None
    background, noise = fitted
    differs = np.abs(grey - background) > max(LEAST_CONTRAST, 4 * noise)
    reach = 2 * round(max(grey.shape) / 128) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach, reach))
    mask = largest_region(cv2.morphologyEx(differs.astype(np.uint8), cv2.MORPH_CLOSE, disc))
    alone = mask.sum() >= max(16, 0.8 * differs.sum())
    return mask if alone and mask[border_of(grey.shape)].mean() < _PLAIN_BORDER else None


def class_masks(
    pictures: Sequence[Picture], mask_of: Callable[[Picture], Array | None] = object_mask
) -> list[Array | None]:
    """`mask_of` for one class's images.

    Where few are plain, those few are taken for scenes that happen to have a calm border. Only a
    class with too few scenes to learn from keeps those in which the object stands quite alone.
    """
    opaque = [p for p in pictures if not p.cut_out]
    sample = opaque[:: max(1, len(opaque) // 24)]
    tried = {id(picture): mask_of(picture) for picture in sample}
    if sum(mask is not None for mask in tried.values()) >= _PLAIN_IMAGES * len(sample):
        scenes = set()
    elif len(opaque) <= _FEW_IMAGES:  # all of which were tried
        scenes = {id(p) for p in opaque if background_kind(p, tried[id(p)]) < BackgroundKind.PLAIN}
    else:
        scenes = set(map(id, opaque))
    known = tried | dict.fromkeys(scenes)
    return [known[id(p)] if id(p) in known else mask_of(p) for p in pictures]


def mask_in_box(picture: Picture, inside: Array) -> Array:
    """bool (h, w): the object that the box `inside`, a bool (h, w), was drawn around.

    GrabCut parts it from the greys outside the box. Where what remains does not span the box, or
    nothing lies outside, the mask is the box with its corners rounded off.
    """
    left, top, width, height = cv2.boundingRect(inside.astype(np.uint8))
    y, x = np.indices(inside.shape) + 0.5
    across, down = np.abs(2 * (x - left) / width - 1), np.abs(2 * (y - top) / height - 1)
    rounded = across**3 + down**3 <= 1
    if picture.visible is not None and (picture.visible & inside).any():
        return picture.visible & inside
    if min(width, height, (~inside).sum()) < 8:
        return rounded
    radii = np.hypot(across, down)
    rings = radii <= _SURE_MIDDLE, radii <= 1, inside
    guess = np.select(rings, (cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD)).astype(np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(picture.rgb, guess, None, None, None, _GRABCUT_ROUNDS, cv2.GC_INIT_WITH_MASK)
    mask = largest_region(np.isin(guess, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8))
    spans = np.divide(cv2.boundingRect(mask.astype(np.uint8))[2:], (width, height))
    return mask if spans.min() > _LEAST_SPAN else rounded


def hull_points(mask: Array) -> Array:
    """(OUTLINE_POINTS, 2): the furthest corner of a mask's pixels in each of as many directions."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    pixels = np.concatenate(outlines[0]).reshape(-1, 1, 2)
    corners = (pixels + np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)).reshape(-1, 2)
    angles = np.arange(HULL_DIRECTIONS) * 2 * np.pi / HULL_DIRECTIONS
    return corners[(corners @ [np.cos(angles), np.sin(angles)]).argmax(axis=0)]


def largest_region(mask: Array) -> Array:
    """bool: the largest connected region of a uint8 mask, with its holes filled."""
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    filled = np.zeros(mask.shape, np.uint8)
    if outlines:
        cv2.drawContours(filled, [max(outlines, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return filled.astype(bool)


def mask_pose(mask: Array, angle: float = 0) -> Pose:
    """The tight box at `angle` around a mask that is not empty."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    upright = (np.concatenate(outlines[0]).reshape(-1, 2) + 0.5) @ rotation_matrix(angle)
    low, high = upright.min(axis=0) - 0.5, upright.max(axis=0) + 0.5
    x, y = (rotation_matrix(angle) @ (low + high) / 2).tolist()
    width, height = (high - low).tolist()
    return Pose(x, y, width, height, angle)


def border_of(shape: tuple[int, ...]) -> Array:
    """bool of `shape`: the outermost pixels."""
    depth = max(1, min(shape) // 100)
    border = np.ones(shape, bool)
    border[depth:-depth, depth:-depth] = False
    return border


def plain_background(grey: Array) -> tuple[Array, float] | None:
    """A quadratic surface through the border's background pixels, and their noise."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype="f4") for n in grey.shape), indexing="ij")
    terms = [np.ones_like(x), x, y, x * x, y * y, x * y]
    border = border_of(grey.shape)
    values, design = grey[border], np.column_stack([term[border] for term in terms])
    counts = np.convolve(np.bincount(values.astype(int), minlength=256), np.ones(9), "same")
    near = np.abs(values - counts.argmax()) <= 8
    ridge = np.diag([1e-6, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3]) * len(values)
    for _ in range(6):
        kept = design[near].astype(float)
        weights = np.linalg.solve(kept.T @ kept + ridge, kept.T @ values[near])
        residuals = np.abs(values - design @ weights)
        noise = 1.48 * float(np.median(residuals[near]))
        near = residuals <= np.clip(3 * noise, 4, 12)
    if near.mean() < _PLAIN_BORDER:
        return None
    return np.tensordot(weights.astype("f4"), np.array(terms), 1), noise
