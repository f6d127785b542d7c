"""A matte's outline to a fraction of a pixel: points with their normals, and the hull."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from coilbench.compute.compiled import f32
from coilbench.models.robust.edges import nearest_edges
from coilbench.picture import Array

POINTS, HULL_POINTS = 192, 64

_TRACED_SIDE, _MOST_ENLARGED = 600, 5
_TANGENT_REACH = 1.5  # pixels to either side
_LEAST_LOOP = 6  # pixels
_NOISE = 0.003  # of the normals, squared: it gives a disc no angle
_MOST_LEVERAGE, _USUAL_DOUBT, _MOST_DOUBT = 12, 1.4, 4
_NEAR, _FAR = 2, 6  # pixels behind a tip, at which its widths are taken
_TAPERS = (0.15, 1.5)  # of an acute tip, in pixels of width for each of depth
_BLUNT, _BENT = 1.8, 0.3  # pixels
_MOST_LOST = 0.47  # of a tip, for each pixel of its width


@dataclass(frozen=True, eq=False)
class Outline:
    """In girths, and in the reference's frame.

    points : float32 (POINTS, 5), each one's x and y, its outward normal, and how much less sure
        than usual its place is. Holes are included.
    hull : float32 (HULL_POINTS, 2), the furthest point in each of as many directions
    length : of the outline; 0 where the mask is too rough for it to be measured against
    grain : the width of a pixel of the image that it came from
    """

    points: Array
    hull: Array
    length: float
    grain: float

    @classmethod
    def of(cls, alpha: Array, pose: Array, image: Array | None = None) -> "Outline":
        """Where `alpha` is a half. `pose` is the frame's, in its pixels.

        image : uint8 (h, w, channels), for an exact outline. The points are moved onto its edges as
            a scene's are found, so that blur shifts both alike.
        """
        girth = float(np.hypot(pose[2], pose[3]))
        rotation = pose[2:].reshape(2, 2) / girth
        places, normals, spacing = _traced(alpha)
        hull = _hull((places - pose[:2]) @ rotation, tips=image is not None)
        leverages = _leverages((places - pose[:2]) / girth, normals)
        shares = np.cumsum(1 + np.minimum(leverages, _MOST_LEVERAGE))
        chosen = np.searchsorted(shares, (np.arange(POINTS) + 0.5) * shares[-1] / POINTS)
        doubts = np.clip(np.sqrt(leverages) / _USUAL_DOUBT, 1, _MOST_DOUBT)
        length = 0.0 if image is None else len(places) * spacing / girth
        places, normals = places[chosen], normals[chosen]
        if image is not None:
            offsets, edges, *_ = nearest_edges(image, np.hstack([places, normals]), np.ones(POINTS))
            places += normals * (offsets * edges)[:, None]
        points = (places - pose[:2]) @ rotation / girth, normals @ rotation, doubts[chosen]
        return cls(
            np.column_stack(points).astype(f32), (hull / girth).astype(f32), length, 1 / girth
        )


def stacked(outlines: Iterable[Outline]) -> tuple[Array, ...]:
    """Each field, of them all."""
    return tuple(map(np.array, zip(*(vars(each).values() for each in outlines), strict=True)))


def _traced(alpha: Array) -> tuple[Array, Array, float]:
    """Points (n, 2) all along the outline, their normals, and their mean distance."""
    left, top, width, height = cv2.boundingRect((alpha >= alpha.max() / 2).astype(np.uint8))
    part = _framed(alpha / alpha.max())[top : top + height + 4, left : left + width + 4]
    factor = int(np.clip(_TRACED_SIDE // max(width, height), 1, _MOST_ENLARGED))
    large = cv2.resize(part, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
    found = cv2.findContours((large >= 0.5).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    least = min(_LEAST_LOOP * factor, max(map(len, found[0])))
    loops = [loop[:, 0].astype(float) for loop in found[0] if len(loop) >= least]
    reach = max(2, round(_TANGENT_REACH * factor))
    tangents = np.vstack([np.roll(loop, -reach, 0) - np.roll(loop, reach, 0) for loop in loops])
    steps = np.linalg.norm(tangents, axis=1, keepdims=True)
    normals = tangents[:, ::-1] * (-1, 1) / np.maximum(steps, 1e-9)
    beyond = np.abs(normals).max(axis=1, keepdims=True) / 2  # the border pixels lie this far inside
    places = (np.vstack(loops) + 0.5 + beyond * normals) / factor + (left - 2, top - 2)
    return places, normals, float(steps.mean()) / (2 * reach * factor)


def _leverages(places: Array, normals: Array) -> Array:
    """(n,), about 1 on average: how much of the pose hangs on each point alone.

    Points are denser where this is high, as at a nail's ends and a wheel's keyway.
    """
    (x, y), (across, down) = places.T, normals.T
    rows = np.column_stack([across, down, across * x + down * y, across * y - down * x])
    inverse = np.linalg.inv(rows.T @ rows / len(rows) + _NOISE * np.eye(4))
    return ((rows @ inverse) * rows).sum(axis=1) / 4


def _framed(alpha: Array) -> Array:
    """With two more pixels all round, such that what reaches the border ends just there."""
    framed = np.pad(alpha.astype(f32), 1, "edge")
    outside = np.pad(np.zeros(alpha.shape, bool), 1, constant_values=True)
    framed[outside] = np.where(framed[outside] > 0.5, 1 - framed[outside], 0)
    return np.pad(framed, 1)


def _hull(places: Array, tips: bool) -> Array:
    """(HULL_POINTS, 2). Blur blunts acute `tips`, so their sides are drawn out until they meet."""
    angles = np.arange(HULL_POINTS) * 2 * np.pi / HULL_POINTS
    forward = np.column_stack([np.cos(angles), np.sin(angles)]).astype(f32)
    sideways = forward[:, ::-1] * f32([-1, 1])
    along, across = forward @ places.T.astype(f32), sideways @ places.T.astype(f32)
    reach = along.max(axis=1)

    def section(depth: float) -> Array:
        """(2, HULL_POINTS): the width and the middle of what lies that near the furthest point."""
        within = along >= reach[:, None] - depth
        low = across.min(axis=1, where=within, initial=np.inf)
        high = across.max(axis=1, where=within, initial=-np.inf)
        return np.array([high - low, (high + low) / 2])

    (width, middle), far = section(_NEAR), section(_FAR)
    taper, drift = (far - (width, middle)) / (_FAR - _NEAR)
    blunted = width - _NEAR * taper
    straight = np.abs(section((_NEAR + _FAR) / 2)[0] - (width + far[0]) / 2) < _BENT
    acute = straight & (taper > _TAPERS[0]) & (taper < _TAPERS[1]) & (blunted < _BLUNT)
    lost = np.clip(blunted / np.maximum(taper, _TAPERS[0]), 0, _MOST_LOST * far[0])
    apexes = (reach + lost)[:, None] * forward + (middle - (_NEAR + lost) * drift)[
        :, None
    ] * sideways
    return np.where(tips & acute[:, None], apexes, places[along.argmax(axis=1)])
