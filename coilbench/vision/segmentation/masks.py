"""Binary masks of references: a cut-out, an object on a plain background, or an object in a box."""

from collections.abc import Callable, Sequence
from enum import IntEnum

from coilbench.picture import Array, Picture
from coilbench.vision.segmentation.background import PlainBackground
from coilbench.vision.segmentation.grabcut import grabcut_from_box
from coilbench.vision.segmentation.regions import (
    border_mask,
    close_gaps,
    largest_region,
    mask_size,
    relative_span,
    rounded_box,
)

# An object on a plain background
_NOISE_SIGMAS = 4
_MIN_OBJECT_PIXELS = 16
_MIN_FOREGROUND_SHARE = 0.8  # if the largest region has less, the image shows several objects
_MAX_BORDER_COVERED = 0.5

# The images of one class
_SAMPLE_SIZE = 24  # at least this many are segmented, if there are so many, to judge the class
_MIN_PLAIN_SHARE = 0.7  # of the sample; with fewer masks, the class is taken to consist of scenes
_MAX_SMALL_CLASS = 20  # images; so few scenes are too few to learn from

# An object in a box
_MIN_GRABCUT_PIXELS = 8  # along each side of the box, and in total outside it
_MIN_BOX_SPAN = 0.85  # of the box's width and height; a smaller mask has lost part of the object


class BackgroundKind(IntEnum):
    """What lies behind an object. A higher value makes a better reference."""

    CLUTTER = 0
    CALM = 1  # the border is mostly plain, as it is in one real scene in five
    PLAIN = 2  # the border is plain, and the object does not touch it
    CUT_OUT = 3


def background_kind(picture: Picture, mask: Array | None) -> BackgroundKind:
    """Classify a picture's background, given the result of `object_mask` for it."""
    if mask is None:
        return BackgroundKind.CLUTTER
    if picture.cut_out:
        return BackgroundKind.CUT_OUT
    return BackgroundKind.CALM if mask[border_mask(mask.shape)].any() else BackgroundKind.PLAIN


def object_mask(picture: Picture) -> Array | None:
    """Segment a cut-out by its alpha, or a single object on a plain background by its grey levels.

    Returns bool (h, w), or None if the picture is neither. On a plain background the mask is one
    region without holes.
    """
    if picture.visible is not None and picture.cut_out:
        return picture.visible if picture.visible.any() else None
    background = PlainBackground.shaded(picture.grey, _NOISE_SIGMAS, blur_first=True)
    if background is None:
        return None
    foreground = background.foreground
    mask = largest_region(close_gaps(foreground, max(foreground.shape)))
    alone = mask.sum() >= max(_MIN_OBJECT_PIXELS, _MIN_FOREGROUND_SHARE * foreground.sum())
    return mask if alone and mask[border_mask(mask.shape)].mean() < _MAX_BORDER_COVERED else None


def class_masks(
    pictures: Sequence[Picture], mask_of: Callable[[Picture], Array | None] = object_mask
) -> list[Array | None]:
    """Segment the training images of one class, unless they are cluttered scenes.

    A cluttered scene can have a plain border by chance. So if too few of a class's images
    can be segmented, those masks are discarded too. A small class keeps the ones whose object does
    not touch the border. A cut-out always keeps its mask.

    mask_of : segments one picture, or returns None. It is called at most once for each.

    Returns a bool (h, w) mask or None for each picture.
    """
    opaque = [p for p in pictures if not p.cut_out]
    sample = opaque[:: max(1, len(opaque) // _SAMPLE_SIZE)]
    masks = {picture: mask_of(picture) for picture in sample}
    if sum(mask is not None for mask in masks.values()) < _MIN_PLAIN_SHARE * len(sample):
        scenes = opaque
        if len(opaque) <= _MAX_SMALL_CLASS:  # then the sample holds all of them
            scenes = [p for p in opaque if background_kind(p, masks[p]) < BackgroundKind.PLAIN]
        masks |= dict.fromkeys(scenes)
    return [masks[p] if p in masks else mask_of(p) for p in pictures]


def mask_in_box(picture: Picture, box_mask: Array) -> Array:
    """Segment the object that a box was drawn around, by the picture's alpha or else by GrabCut.

    box_mask : bool (h, w), true inside the box

    Returns bool (h, w). It is the box with rounded corners if the box is tiny, if too little lies
    outside it to model the background, or if GrabCut's result does not span it.
    """
    if picture.visible is not None and (picture.visible & box_mask).any():
        return picture.visible & box_mask
    if min(*mask_size(box_mask), (~box_mask).sum()) < _MIN_GRABCUT_PIXELS:
        return rounded_box(box_mask)
    mask = grabcut_from_box(picture.rgb, box_mask)
    return mask if relative_span(mask, box_mask) > _MIN_BOX_SPAN else rounded_box(box_mask)
