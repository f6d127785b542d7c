"""A reference: one view of an object, as an image with a mask in the reference frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust import geometry
from coilbench.models.robust.references.outline import Outline
from coilbench.picture import Array, Box, Picture, Pose, Silhouette
from coilbench.vision.segmentation.matte import Matte

ANY_BACKGROUND, DARKER_BACKGROUND, LIGHTER_BACKGROUND = 0, -1, 1

_INPAINT_SIGMA = 1.2  # pixels; the blur that extends an object's grey levels over its rim


@dataclass(frozen=True, eq=False)
class Reference:
    """One view of an object. Copies that differ only in `background` are its variants.

    pixels : uint8 (FRAME_SIDE, FRAME_SIDE) grey, or (FRAME_SIDE, FRAME_SIDE, 3) RGB
    mask : uint8 (FRAME_SIDE, FRAME_SIDE), from 0 to 255
    sqrt_area : the object's √area in the original training image
    view : the index of the training example that it came from
    exact_outline : the outline traced in the training image, which is finer than the mask's
    segmented : whether the mask follows the object's contour. A seed's mask does not: it only
        marks the pixels to compare.
    background : the background that the object is expected on, relative to its own brightness
    """

    pixels: Array
    mask: Array
    sqrt_area: float
    view: int
    exact_outline: Outline | None = None
    segmented: bool = True
    background: int = ANY_BACKGROUND

    @classmethod
    def from_matte(cls, matte: Matte, angle: float = 0, view: int = 0) -> "Reference":
        """The reference for a segmented training image whose object is at `angle` degrees."""
        alpha = matte.alpha
        pose = geometry.frame_pose(alpha > 0.5, angle)
        premultiplied = np.dstack([matte.unmixed() * alpha[..., None], alpha])
        rgba = geometry.warp_to_frame(premultiplied, pose, fill=0)
        pixels, mask = _to_uint8(rgba[..., :3] / np.maximum(rgba[..., 3:], 1e-3), rgba[..., 3])
        sqrt_area = float(geometry.sqrt_areas_of(pose)) / matte.picture.zoom
        outline = Outline.trace(alpha, pose, matte.edge_image())
        return cls(pixels, mask, sqrt_area, view, exact_outline=outline)

    @classmethod
    def from_frame(cls, grey: Array, mask: Array, sqrt_area: float, view: int) -> "Reference":
        """The reference for a float32 image and a mask from 0 to 1, both already in the frame.

        The pixels on the mask's rim are mixed with the background, so they are inpainted.
        """
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        core = cv2.erode((mask > 0.5).astype(f32), cross)
        blurred = cv2.GaussianBlur(np.dstack([grey * core, core]), (0, 0), _INPAINT_SIGMA)
        rim = (core == 0) & (blurred[..., 1] > 1e-3)
        grey = np.where(rim, blurred[..., 0] / np.maximum(blurred[..., 1], 1e-3), grey)
        return cls(*_to_uint8(grey, mask), sqrt_area, view)

    @cached_property
    def picture(self) -> Picture:
        """The pixels, with the mask as alpha."""
        return Picture(self.pixels, self.mask)

    @cached_property
    def outline(self) -> Outline:
        """The exact outline if there is one, and otherwise the mask's."""
        return self.exact_outline or Outline.trace(self.mask / f32(255), geometry.FRAME_POSE)

    def rotated_box(self, pose: Array) -> Pose:
        """The object's rotated box in an image in which the frame lies at `pose` (6,)."""
        box, axes = Box.around(self.outline.hull).pose(), geometry.axes_of(pose)
        x, y = (pose[:2] + axes @ (box.x, box.y)).tolist()
        scale_x, scale_y = np.linalg.norm(axes, axis=0).tolist()
        angle = float(geometry.angles_of(pose)) % 360
        return Pose(x, y, box.width * scale_x, box.height * scale_y, angle)

    def bounding_box(self, pose: Array) -> Box:
        """The object's axis-aligned box in an image in which the frame lies at `pose` (6,)."""
        return Box.around(self.outline.hull @ geometry.axes_of(pose).T + pose[:2])

    def silhouette(self, pose: Array) -> Silhouette:
        """The object's mask and appearance in an image in which the frame lies at `pose` (6,)."""
        axes = geometry.axes_of(pose) / geometry.FRAME_UNIT
        origin = pose[:2] - axes @ geometry.FRAME_POSE[:2]
        return Silhouette(self.mask, np.column_stack([axes, origin]), self.pixels)


def _to_uint8(pixels: Array, mask: Array) -> tuple[Array, Array]:
    """Both as uint8, with the pixels outside the mask set to 0."""
    pixels, mask = (np.clip(np.rint(v), 0, 255).astype(np.uint8) for v in (pixels, 255 * mask))
    pixels[mask == 0] = 0
    return pixels, mask
