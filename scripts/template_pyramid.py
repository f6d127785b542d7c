"""Coarse-to-fine `cv2.matchTemplate`: the baseline against which holistic's search is timed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from coilbench.models.scene.pyramid import Pyramid
from coilbench.picture import Array

_MIN_STD = 8  # grey levels; a flatter window's correlation reflects only rounding or noise
_FINALISTS = 100  # pairs of a template and a span that are matched again at full resolution
_SEARCH_RADIUS = 4  # pixels around a finalist's coarse position


@dataclass
class TemplatePyramid:
    """Classifies a scene by normalised cross-correlation, in two passes.

    The coarse pass matches every template at every span, over the whole derotated scene. The fine
    pass matches the best results again at the templates' own resolution, near where they were.

    templates, labels : float32 (n, side, side), and each one's class
    spans : the widths in the scene at which to look for a template
    coarse : a template's side in the coarse pass
    """

    templates: Array
    labels: Sequence[str]
    spans: Array
    coarse: int

    @cached_property
    def _reduced(self) -> list[Array]:
        shape = self.coarse, self.coarse
        return [cv2.resize(each, shape, interpolation=cv2.INTER_AREA) for each in self.templates]

    def label(self, grey: Array, angle: float) -> str:
        """The class that matches best in a grey scene, whose object is at this angle."""
        pyramid, side = Pyramid(grey.astype(np.float32), angle), self.templates.shape[1]
        found = []
        for span in self.spans.tolist():
            level = _padded(pyramid.level(span / self.coarse), self.coarse // 2)
            mask = _textured(level, self.coarse)
            found += [(*_match(level, t, mask), span, n) for n, t in enumerate(self._reduced)]
        finalists, scores = sorted(found, reverse=True)[:_FINALISTS], []
        fine = {
            span: _padded(pyramid.level(span / side), side // 2 + _SEARCH_RADIUS)
            for span in {span for _, _, span, _ in finalists}
        }
        for _, position, span, index in finalists:
            centre = np.multiply(position, side / self.coarse) + side / 2 + _SEARCH_RADIUS
            window = cv2.getRectSubPix(
                fine[span], (side + 2 * _SEARCH_RADIUS,) * 2, centre.tolist()
            )
            score, _ = _match(window, self.templates[index], _textured(window, side))
            scores.append((score, self.labels[index]))
        return max(scores)[1]


def _padded(image: Array, margin: int) -> Array:
    return cv2.copyMakeBorder(image, *[margin] * 4, cv2.BORDER_REPLICATE)


def _textured(image: Array, side: int) -> Array:
    """uint8: the mask of the side × side windows that are not flat, by their top left corners."""
    mean, square = (cv2.blur(x, (side, side), anchor=(0, 0)) for x in (image, image * image))
    return (square - mean * mean > _MIN_STD**2)[: 1 - side, : 1 - side].astype(np.uint8)


def _match(image: Array, template: Array, mask: Array) -> tuple[float, tuple[int, int]]:
    scores = cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED)
    _, score, _, position = cv2.minMaxLoc(scores, mask)
    return score, position
