"""Synthetic scenes and references, made by pasting objects onto backgrounds.

What the scenes show is what the heads can do. They hold scattered objects, occluded ones, shelves,
grids of touching copies, and close-ups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from coilbench.models.dino.axes import main_axis
from coilbench.models.dino.rgba import trim
from coilbench.picture import Array, rotation_matrix
from coilbench.vision.resizing import rescale
from coilbench.vision.segmentation.regions import HULL_DIRECTIONS, hull_points
from head_training.camera import relight, simulate_camera
from head_training.objects import FAMILY_SIZE, Family
from head_training.rendering import Viewpoint
from head_training.textures import photo_crop, random_colour, smooth_noise

NO_OBJECT = -1

_MIN_SIDE = 26  # pixels, of an object's longer side
_MAX_RENDERED_SIDE = 240  # a larger object is rendered at this size, and enlarged
_COIL_SHARE = 0.42  # of the objects in scenes


class Scene(NamedTuple):
    """An image with its ground truth.

    pixels : uint8 (h, w, 3)
    instance_map : int16 (h, w), the instance that each pixel shows, or NO_OBJECT
    object_ids : (instances,), which object each is
    hulls : (instances, points, 2), of each whole object, with its occluded parts
    axes : (instances, 2), each one's `main_axis`
    visibility : (instances,), the share of each that can be seen
    """

    pixels: Array
    instance_map: Array
    object_ids: Array
    hulls: Array
    axes: Array
    visibility: Array

    @property
    def boxes(self) -> Array:
        """(instances, 4): the boxes of the whole objects, which may reach past the image."""
        return np.hstack([self.hulls.min(axis=1), self.hulls.max(axis=1)])


@dataclass
class SceneComposer:
    """Composes random scenes and references.

    families : the first `coil_count` are from COIL-100
    photos : backgrounds, as uint8 RGB
    """

    families: Sequence[Family]
    coil_count: int
    photos: Sequence[Array]

    @property
    def object_count(self) -> int:
        return FAMILY_SIZE * len(self.families)

    def scene(self, height: int, width: int, rng: np.random.Generator) -> Scene:
        """Compose a scene of a random kind."""
        canvas = _Canvas(self.background(height, width, rng), rng)
        layouts = self._scatter, self._occlusions, self._shelves, self._grid, self._close_up
        layouts[rng.choice(len(layouts), p=(0.33, 0.33, 0.12, 0.11, 0.11))](canvas)
        if rng.random() < 0.4:  # shadows that fall across objects
            canvas.pixels *= np.exp(
                0.25 * smooth_noise(height, width, rng.uniform(50, 200), rng) - 0.15
            )
        return canvas.finish()

    def portrait(self, object_id: int, side: float, rng: np.random.Generator, others: int) -> Scene:
        """Compose one nearly upright object, as the last instance, in front of a few `others`."""
        length = int(1.7 * side)
        background = (
            self.background(length, length, rng) if others else _surface(length, length, rng)
        )
        canvas = _Canvas(background, rng)
        for _ in range(rng.integers(others + 1)):
            self._add(canvas, side)
        canvas.paste(
            self.posed(object_id, side, rng, rng.normal(0, 10)), canvas.size / 2, object_id
        )
        return canvas.finish()

    def references(
        self, object_id: int, rng: np.random.Generator, upright: bool = False
    ) -> list[Array]:
        """Return an object's views as users give them: RGBA, often small or roughly cut out.

        upright : if not, the view of an object that tends to lie around may be at any angle
        """
        family, views = self.families[object_id // FAMILY_SIZE], []
        side, is_photo = 44 * 5 ** rng.random() ** 0.7, rng.random() < 0.7
        for viewpoint in family.viewpoints:
            view = self._render(object_id, family.near(viewpoint, rng, 0.6), side, rng)
            if rng.random() > family.upright + 0.3 and not upright:
                view = _warp(view, rng.uniform(0, 360), 0, rng)
            views.append(_photographed(view, rng) if is_photo else view)
        return views

    def posed(
        self, object_id: int, side: float, rng: np.random.Generator, angle: float | None = None
    ) -> Array:
        """Return an object as uint8 RGBA, from a random viewpoint, and rotated in the image.

        angle : in degrees; None chooses it at random
        """
        family = self.families[object_id // FAMILY_SIZE]
        viewpoint = family.viewpoints[rng.integers(len(family.viewpoints))]
        viewpoint = family.near(viewpoint, rng, rng.choice((0.5, 1, 1.8), p=(0.35, 0.5, 0.15)))
        if angle is None:
            angle = rng.normal(0, 9) if rng.random() < family.upright else rng.uniform(0, 360)
        is_coil = object_id // FAMILY_SIZE < self.coil_count  # which has no views from above
        view = self._render(object_id, viewpoint, side, rng)
        return _warp(view, angle, 0.08 if is_coil else 0.03, rng)

    def background(self, height: int, width: int, rng: np.random.Generator) -> Array:
        """float32 (height, width, 3): a photo, a bare surface, or one with panels and cables."""
        kind = rng.random()
        if kind < 0.3:
            return photo_crop(self.photos, height, width, rng).astype(np.float32)
        pixels = _surface(height, width, rng)
        for _ in range(rng.integers(1, 9) * (kind > 0.6)):
            rows, columns = rng.integers(40, 200, 2)
            is_photo = rng.random() < 0.4
            panel = (
                photo_crop(self.photos, rows, columns, rng)
                if is_photo
                else _surface(rows, columns, rng)
            )
            linear = rotation_matrix(rng.choice((0, rng.uniform(0, 360)))) * rng.uniform(0.4, 2, 2)
            shift = rng.random(2) * (width, height) - linear @ (columns, rows) / 2
            transform, keep = np.column_stack([linear, shift]), cv2.BORDER_TRANSPARENT
            cv2.warpAffine(panel.astype("f4"), transform, (width, height), pixels, borderMode=keep)
        for _ in range(rng.integers(6) * (kind > 0.8)):
            loop = rng.random(2) * (width, height), rng.uniform(5, 500, 2), rng.uniform(0, 180)
            cv2.ellipse(pixels, loop, random_colour(rng).tolist(), int(rng.integers(1, 6)))
        return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.2))

    def _render(
        self, object_id: int, viewpoint: Viewpoint, side: float, rng: np.random.Generator
    ) -> Array:
        family, member = divmod(object_id, FAMILY_SIZE)
        rendered = min(max(side, 64), _MAX_RENDERED_SIDE)
        return rescale(
            self.families[family].members[member](viewpoint, rendered, rng), side / rendered
        )

    def _pick(self, rng: np.random.Generator, like: int | None = None) -> int:
        """A random object, or a random member of the family of the object `like`."""
        is_coil = rng.random() < _COIL_SHARE
        family = rng.integers(
            *((0, self.coil_count) if is_coil else (self.coil_count, len(self.families)))
        )
        first = family * FAMILY_SIZE if like is None else like - like % FAMILY_SIZE
        return int(first + rng.integers(FAMILY_SIZE))

    def _add(self, canvas: "_Canvas", side: float, centre: Array | None = None) -> Array:
        """Paste a random object, which may repeat or resemble the last one. Returns its centre."""
        rng = canvas.rng
        repeats = canvas.object_ids and rng.random() < 0.2
        object_id = self._pick(rng, canvas.object_ids[-1] if repeats else None)
        view = self.posed(object_id, side, rng)
        if (view[..., 3] > 127).sum() < 0.2 * side**2 and side < 100:  # slender objects are long
            view = self.posed(object_id, 1.6 * side, rng)
        centre = rng.uniform(0.04, 0.96, 2) * canvas.size if centre is None else centre
        canvas.paste(view, centre, object_id)
        return centre

    def _scatter(self, canvas: "_Canvas") -> None:
        """From a few objects on a desk to a heap."""
        rng = canvas.rng
        typical = 36 * (max(canvas.size.min() / 80, 1)) ** rng.random()
        sides = np.maximum(typical * np.exp(rng.normal(0, 0.3, 22)), _MIN_SIDE)
        room = canvas.size.prod() * 0.12 * 10 ** rng.random()
        for side in sides[: 1 + np.searchsorted(np.cumsum(sides**2), room)]:
            self._add(canvas, side)

    def _occlusions(self, canvas: "_Canvas") -> None:
        """Large objects in the back, and others that are each partly hidden by a further one."""
        rng, longest = canvas.rng, canvas.size.max()
        for _ in range(rng.integers(4)):
            self._add(canvas, longest * rng.uniform(0.4, 1))
        typical = 0.13 * 3.5 ** rng.random()
        for _ in range(rng.integers(1, 2 + 0.9 / typical)):
            side = max(longest * typical * rng.uniform(0.8, 1.3), 36)
            centre = self._add(canvas, side)
            for _ in range(rng.integers(1, 3)):
                other, direction = side * 0.6 * 3 ** rng.random(), rng.uniform(-0.2, 1.2) * np.pi
                distance = 0.36 * other + side * rng.uniform(0, 0.3)
                beside = centre + distance * np.array([np.cos(direction), np.sin(direction)])
                if rng.random() < 0.75:
                    self._add(canvas, other, beside)
                else:
                    canvas.paste(self._scrap(other, rng), beside, NO_OBJECT)

    def _scrap(self, side: float, rng: np.random.Generator) -> Array:
        """An RGBA occluder that is no object: a piece of a background, or a few bars."""
        length = int(1.3 * side)
        mask = np.zeros((length, length), np.uint8)
        points = (rng.random((8, 2)) * length).astype(np.int32)
        if rng.random() < 0.7:
            cv2.fillConvexPoly(mask, cv2.convexHull(points), 255, cv2.LINE_AA)
        else:
            cv2.polylines(mask, [points], False, 255, int(rng.integers(2, 4 + length // 15)))
        return trim(
            np.dstack([self.background(length, length, rng).clip(0, 255).astype("u1"), mask])
        )

    def _close_up(self, canvas: "_Canvas") -> None:
        """One object that fills most of the frame or more, perhaps behind another."""
        rng, side = canvas.rng, np.sqrt(canvas.size.prod())
        for _ in range(rng.integers(4)):
            self._add(canvas, side * rng.uniform(0.5, 1.2))
        self._add(canvas, side * rng.uniform(0.7, 1.4), canvas.size * rng.normal(0.5, 0.06, 2))
        if rng.random() < 0.4:
            self._add(canvas, side * rng.uniform(0.4, 0.9), canvas.size * (rng.random(), 1))

    def _shelves(self, canvas: "_Canvas") -> None:
        """Rows of upright objects that touch: runs of copies, often beside their look-alikes."""
        rng, (width, height) = canvas.rng, canvas.size
        side = 50 * max(height / 55, 1) ** rng.random()
        object_id, gap = self._pick_compact(rng), rng.uniform(-0.03, 0.08)
        canvas.pixels *= rng.uniform(0.2, 1)
        for floor in np.arange(side * rng.uniform(0.6, 1.2), height + 0.6 * side, 1.2 * side):
            left = -side * rng.uniform(0, 0.4)
            while left < width:
                like = object_id if rng.random() < 0.5 else None
                object_id = self._pick_compact(rng, like)
                view = self.posed(object_id, side * rng.uniform(0.8, 1), rng, rng.normal(0, 1.5))
                for _ in range(rng.integers(1, 5)):
                    centre = np.array([left + view.shape[1] / 2, floor - len(view) / 2])
                    canvas.paste(view, centre + rng.normal(0, 0.01 * side, 2), object_id)
                    left += max(view.shape[1] * (1 + gap), 12)
            canvas.cover(slice(int(floor), int(floor + 0.1 * side)), random_colour(rng))

    def _grid(self, canvas: "_Canvas") -> None:
        """Copies of one object that touch, in a square or staggered grid, or in a single row."""
        rng, object_id = canvas.rng, self._pick_compact(canvas.rng)
        side = 30 * max(canvas.size.min() / 60, 1) ** rng.random()
        tilt = rng.choice((0, rng.normal(0, 12)))
        angle = None if rng.random() < 0.25 else rng.choice((0, 0, 0, 90))
        first = self.posed(object_id, side, rng, angle)
        views = [first if tilt == 0 else _warp(first, tilt, 0, rng)]
        if rng.random() < 0.4:
            views = [self.posed(object_id, side, rng, angle and angle + tilt) for _ in range(6)]
        step = np.maximum(first.shape[1::-1], 14) * rng.uniform(0.93, 1.08, 2)
        counts = np.ceil(canvas.size / step * rng.uniform(0.3, 1.4, 2)).astype(int)
        stagger, middle = rng.random() < 0.25, canvas.size * rng.uniform(0.35, 0.65, 2)
        for row, column in np.ndindex(*counts[::-1]):
            cell = np.array([column + 0.5 * stagger * (row % 2), row * (1 - 0.1 * stagger)])
            centre = rotation_matrix(tilt) @ ((cell - (counts - 1) / 2) * step) + middle
            if rng.random() < 0.97:
                canvas.paste(views[rng.integers(len(views))], centre, object_id)

    def _pick_compact(self, rng: np.random.Generator, like: int | None = None) -> int:
        """As `_pick`, but prefers objects that fill their boxes, which are the hardest to part."""
        candidates = [self._pick(rng, like) for _ in range(2)]
        return max(candidates, key=lambda each: self.posed(each, 32, rng, 0)[..., 3].mean())


def _surface(height: int, width: int, rng: np.random.Generator) -> Array:
    """float32 (height, width, 3): one colour, with grain and uneven light."""
    grain = smooth_noise(height, width, rng.uniform(1.5, 8), rng, rng.choice((1, 15)))
    light = smooth_noise(height, width, 150, rng)
    colour = random_colour(rng) if rng.random() < 0.5 else 0.5 * random_colour(rng) + 90
    return colour * (1 + np.float32(0.15 * rng.random() ** 2) * grain + 0.1 * light)


def _warp(rgba: Array, angle: float, perspective: float, rng: np.random.Generator) -> Array:
    """Move each corner of a cut-out by up to `perspective` of its sides, and rotate it."""
    height, width = rgba.shape[:2]
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    moved = corners + rng.uniform(-perspective, perspective, (4, 2)) * (width, height)
    moved = moved @ rotation_matrix(angle).T
    moved -= moved.min(axis=0) - 1
    warp = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    size = tuple(moved.max(axis=0).astype(int) + 2)
    colours = cv2.warpPerspective(rgba[..., :3], warp, size, borderMode=cv2.BORDER_REPLICATE)
    return trim(np.dstack([colours, cv2.warpPerspective(rgba[..., 3], warp, size)]))


def _photographed(view: Array, rng: np.random.Generator) -> Array:
    """A cut-out as if it had been photographed and segmented: its mask may hold background."""
    side = max(view.shape[:2])
    lit = np.pad(relight(view, rng), [(side // 8, side // 8)] * 2 + [(0, 0)])
    height, width = lit.shape[:2]
    pixels = lit[..., :3] + (1 - lit[..., 3:]) * _surface(height, width, rng)
    roughness = max(0.03 * side * rng.random() ** 2, 0.4)
    soft = cv2.GaussianBlur(lit[..., 3], (0, 0), roughness)
    level = rng.uniform(0.15, 0.5) + 0.1 * smooth_noise(height, width, side / 6, rng)[..., 0]
    mask = (soft > level.clip(0.05, 0.6)) | (cv2.erode(lit[..., 3], None) > 0.5)
    mask = mask if mask.any() else lit[..., 3] > 0
    return trim(np.dstack([simulate_camera(pixels, rng, 0.6), mask * np.uint8(255)]))


class _Canvas:
    """A scene as it is being pasted together."""

    def __init__(self, background: Array, rng: np.random.Generator) -> None:
        self.pixels, self.rng = background.astype(np.float32), rng
        self.instance_map = np.full(background.shape[:2], NO_OBJECT, np.int16)
        self.size = np.array(background.shape[1::-1])
        self.object_ids: list[int] = []
        self._hulls: list[Array] = []
        self._axes: list[Array] = []
        self._areas: list[int] = []
        self._shadow_offset, self._shadow_depth = rng.normal((0, 0.03), 0.06), rng.uniform(0, 0.6)

    def paste(self, view: Array, centre: Array, object_id: int) -> None:
        """Put a uint8 RGBA view on top, relit and with a shadow."""
        lit, side = relight(view, self.rng), max(view.shape[:2])
        alpha, corner = lit[..., 3], np.rint(centre - np.array(view.shape[1::-1]) / 2).astype(int)
        mask, reach = alpha > 0.4, int(0.12 * side) + 1
        if not mask.any():
            return
        shadow = cv2.blur(np.pad(alpha, reach), (int(self.rng.integers(2, reach + 2)),) * 2)
        shift = (self._shadow_offset * side).astype(int)
        there, own = self._overlap(corner - reach + shift, shadow.shape)
        self.pixels[there] *= 1 - np.float32(self._shadow_depth) * shadow[own][..., None]
        there, own = self._overlap(corner, alpha.shape)
        self.pixels[there] = self.pixels[there] * (1 - lit[own][..., 3:]) + lit[own][..., :3]
        if object_id == NO_OBJECT:
            self.instance_map[there][mask[own]] = NO_OBJECT
            return
        self.instance_map[there][mask[own]] = len(self.object_ids)
        self.object_ids.append(object_id)
        self._hulls.append(hull_points(mask) + corner)
        self._axes.append(main_axis(mask))
        self._areas.append(mask.sum())

    def cover(self, rows: slice, colour: Array) -> None:
        """Paint a band across the whole scene."""
        self.pixels[rows], self.instance_map[rows] = colour, NO_OBJECT

    def finish(self) -> Scene:
        """Photograph the canvas."""
        seen = np.bincount(self.instance_map.ravel() + 1, minlength=len(self.object_ids) + 1)[1:]
        return Scene(
            simulate_camera(self.pixels, self.rng),
            self.instance_map,
            np.array(self.object_ids, int),
            np.reshape(self._hulls, (-1, HULL_DIRECTIONS, 2)),
            np.reshape(self._axes, (-1, 2)),
            seen / np.array(self._areas, float),
        )

    def _overlap(self, corner: Array, shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
        """What a patch at this (x, y) shares with the canvas, as an index into each."""
        low = np.clip(corner[::-1], 0, self.instance_map.shape)
        high = np.clip(corner[::-1] + shape, 0, self.instance_map.shape)
        return [tuple(map(slice, low - at, high - at)) for at in (0, corner[::-1])]
