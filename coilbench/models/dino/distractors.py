"""Distractors: procedurally generated vessels, packs, tools and lumps.

They fill the composed scenes and occlude known objects there, so that the heads meet negatives.
"""

import string
from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.models.dino.rgba import trim
from coilbench.picture import Array, rotation_matrix

_SIDE = 144
_LETTERS = np.array(list(string.ascii_letters + "0123456789   "))
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX)


class DistractorGenerator:
    """Generates random objects as uint8 (h, w, 4) RGBA.

    known : the known objects, as RGBA. Distractors borrow their colours, so that colour alone
        does not give a class away.
    """

    def __init__(self, known: Sequence[Array], rng: np.random.Generator) -> None:
        self.known, self.rng = list(known), rng

    def generate(self) -> Array:
        """Return one distractor, of a random kind."""
        makers = (self._vessel, self._pack, self._tool, self._lump)
        return trim(makers[self.rng.choice(4, p=(0.35, 0.25, 0.15, 0.25))]())

    def colour(self) -> Array:
        """float32 (3,): a known object's, a grey, or any."""
        rng, kind = self.rng, self.rng.random()
        if kind < 0.3:
            lender = self.known[rng.integers(len(self.known))]
            opaque = lender[::3, ::3][lender[::3, ::3, 3] > 127]
            if len(opaque):
                return opaque[rng.integers(len(opaque)), :3].astype(np.float32)
        saturation = rng.uniform(0, 0.15) if kind < 0.65 else rng.uniform(0.2, 1)
        value = rng.beta(0.7, 0.7) if kind < 0.65 else rng.uniform(0.25, 1)
        hsv = np.array([[[rng.uniform(0, 360), saturation, 10 + 240 * value]]], np.float32)
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0]

    def surface(self, height: int, width: int, printed: bool) -> Array:
        """float32 (height, width, 3): one colour, or bands, emblems, pictures and text."""
        rng = self.rng
        sheet = np.full((height, width, 3), self.colour(), np.uint8)
        inks = [self.colour().tolist() for _ in range(4)]
        for _ in range(rng.integers(1, 6) if printed else rng.integers(2)):
            top = int(rng.integers(height))
            sheet[top : top + int(height * rng.uniform(0.03, 0.35))] = inks[rng.integers(4)]
        for _ in range(rng.integers(1, 7) if printed else 0):
            centre, sides = rng.random(2) * (width, height), rng.uniform(0.1, 0.6, 2) * width
            spot = cv2.ellipse(
                np.zeros((height, width), np.uint8), (centre, sides, rng.uniform(0, 180)), 1, -1
            )
            mottled = inks[rng.integers(4)] + self.noise(height, width, 6) * rng.uniform(0, 70)
            np.copyto(sheet, mottled.clip(0, 255), "unsafe", spot[..., None] > 0)
        for _ in range(rng.integers(2, 9) if printed else 0):
            size = 0.25 * 4 ** rng.random()
            text = "".join(rng.choice(_LETTERS, rng.integers(3, 16)))
            start = int(rng.uniform(0, 0.4) * width), int(rng.integers(height))
            font, ink = _FONTS[rng.integers(3)], inks[rng.integers(4)]
            cv2.putText(sheet, text, start, font, size, ink, 1 + int(2 * size), cv2.LINE_AA)
        return sheet.astype(np.float32)

    def noise(self, height: int, width: int, cell: float, stretch: float = 1) -> Array:
        """float32 (height, width, 3): smooth, nearly grey, and of deviation 1."""
        shape = int(height / cell) + 2, int(width / cell / stretch) + 2
        coarse = self.rng.normal(0, 1, (*shape, 1)) + self.rng.normal(0, 0.25, (*shape, 3))
        return cv2.resize(coarse.astype("f4"), (width, height), interpolation=cv2.INTER_CUBIC)

    def _vessel(self) -> Array:
        """A solid of revolution seen from above, open or capped, perhaps with a handle."""
        rng = self.rng
        length = int(_SIDE * rng.uniform(0.15, 0.7))
        knots = rng.uniform(0.35, 1, rng.integers(2, 6)) ** rng.uniform(0, 1.5)
        radii = np.interp(np.linspace(0, 1, length), np.linspace(0, 1, len(knots)), knots)
        radii *= _SIDE * rng.uniform(0.12, 0.36)
        tilt, top, middle = rng.uniform(0.1, 0.6), (_SIDE - length) // 2, _SIDE // 2
        mask = np.zeros((_SIDE, _SIDE), np.uint8)
        for row, radius in enumerate(radii):
            cv2.ellipse(mask, ((middle, top + row), (2 * radius, 2 * radius * tilt), 0), 255, -1)
        if rng.random() < 0.25:
            loop = (middle + radii.mean() * rng.choice((-1, 1)), middle), (30, 0.6 * length), 0
            cv2.ellipse(mask, loop, 255, 6)
        pixels = self._shaded(self.surface(_SIDE, _SIDE, rng.random() < 0.45), mask)
        mouth = (middle, top), (2 * radii[0] - 2, (2 * radii[0] - 2) * tilt), 0
        inside = self.colour() if rng.random() < 0.5 else pixels[middle, middle]
        ramp = np.linspace(rng.uniform(0.3, 1.3), rng.uniform(0.3, 1.3), _SIDE)[:, None] * inside
        opening = cv2.ellipse(np.zeros_like(mask), mouth, 1, -1)
        pixels = np.where(opening[..., None], ramp, pixels).clip(0, 255).astype(np.uint8)
        cv2.ellipse(pixels, mouth, (1.2 * inside + 20).tolist(), 1, cv2.LINE_AA)
        return np.dstack([pixels, mask])

    def _pack(self) -> Array:
        """A box with up to three faces in view."""
        rng = self.rng
        width, height = (rng.uniform(0.3, 0.7, 2) * _SIDE).astype(int)
        depth = rng.uniform(0, 0.27) * _SIDE * np.array([rng.uniform(0.2, 1), -rng.uniform(0.2, 1)])
        corner = np.array([2, _SIDE - height - 2])
        sheet = self.surface(height, width, rng.random() < 0.8)
        faces = (
            (depth / width, (0, 1), corner + np.array([width, 0])),
            ((1, 0), -depth / height, corner + depth),
            ((1, 0), (0, 1), corner),
        )
        canvas = np.zeros((_SIDE, _SIDE, 4), np.uint8)
        for face in faces:
            lit = np.dstack([sheet * rng.uniform(0.55, 1.1), np.full((height, width), 255)])
            transform = np.column_stack(face).astype(float)
            placed = cv2.warpAffine(lit.clip(0, 255).astype(np.uint8), transform, (_SIDE, _SIDE))
            np.copyto(canvas, placed, where=placed[..., 3:] > 127)
        return canvas[:, ::-1] if rng.random() < 0.3 else canvas

    def _tool(self) -> Array:
        """Thin strokes, one after the other."""
        rng, mask = self.rng, np.zeros((_SIDE, _SIDE), np.uint8)
        start, angle = np.array([_SIDE / 2, 12.0]), 0.0
        for _ in range(rng.integers(2, 5)):
            end = start + rotation_matrix(angle) @ (0, rng.uniform(20, 45))
            cv2.line(mask, start.astype(int), end.astype(int), 255, int(rng.integers(3, 20)))
            start, angle = end, angle + rng.choice((0, 0, rng.uniform(-80, 80)))
        return self._solid(mask, False)

    def _lump(self) -> Array:
        """Ellipses and boxes that overlap."""
        rng, mask = self.rng, np.zeros((_SIDE, _SIDE), np.uint8)
        for _ in range(rng.integers(1, 6)):
            part = rng.uniform(0.35, 0.65, 2) * _SIDE, rng.uniform(0.15, 0.6, 2) * _SIDE
            box = (*part, rng.uniform(0, 180))
            if rng.random() < 0.6:
                cv2.ellipse(mask, box, 255, -1)
            else:
                cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), 255)
        return self._solid(mask, rng.random() < 0.3)

    def _solid(self, mask: Array, printed: bool) -> Array:
        pixels = self._shaded(self.surface(_SIDE, _SIDE, printed), mask)
        return np.dstack([pixels.clip(0, 255).astype(np.uint8), mask])

    def _shaded(self, surface: Array, mask: Array) -> Array:
        """Lit as a rounded and slightly dented body, with a highlight."""
        rng = self.rng
        dents = (
            self.noise(len(mask), mask.shape[1], rng.uniform(8, 30))[..., 0]
            * rng.uniform(0, 1.5) ** 2
        )
        normals = np.dstack([*np.gradient(-height_map(mask) - dents), np.ones(mask.shape, "f4")])
        light = np.array([rng.uniform(-1, 0.2), rng.uniform(-0.8, 0.8), 1], np.float32)
        facing = (normals @ light / np.linalg.norm(normals, axis=2) / np.linalg.norm(light)).clip(0)
        ambient, gloss = rng.uniform(0.25, 0.7), rng.uniform(0, 1) ** 2 * 200
        highlight = gloss * facing ** rng.uniform(15, 150)
        return surface * (ambient + (1.05 - ambient) * facing)[..., None] + highlight[..., None]


def height_map(mask: Array) -> Array:
    """float32 (h, w): the height, in pixels, of a rounded body with this uint8 outline."""
    inward = cv2.distanceTransform(np.pad(mask > 127, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    radius = float(inward.max())
    return cv2.GaussianBlur(np.sqrt(inward * (2 * radius - inward)), (0, 0), 1 + radius / 8)
