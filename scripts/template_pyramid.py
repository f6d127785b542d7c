"""OpenCV's matchTemplate, coarse to fine: the rival of holistic's search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from coilbench.models.scene.pyramid import Pyramid
from coilbench.picture import Array

_FLAT = 8  # greys of deviation, below which a window's correlation is rounding or noise
_FINALISTS, _SLACK = 100, 4  # pairs of a template and a size, and fine pixels around each


@dataclass
class TemplatePyramid:
    """Every template meets the turned scene at each size, reduced so that it is `coarse` wide.

    The best are tried again at the templates' own resolution, around their place.

    templates : float32 (n, side, side)
    spans : the widths in the scene at which to look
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
        pyramid, side = Pyramid(grey.astype(np.float32), angle), self.templates.shape[1]
        found = []
        for span in self.spans.tolist():
            level = _padded(pyramid.level(span / self.coarse), self.coarse // 2)
            lively = _lively(level, self.coarse)
            found += [(*_best(level, t, lively), span, n) for n, t in enumerate(self._reduced)]
        finalists, scores = sorted(found, reverse=True)[:_FINALISTS], []
        fine = {
            span: _padded(pyramid.level(span / side), side // 2 + _SLACK)
            for span in {span for _, _, span, _ in finalists}
        }
        for _, place, span, index in finalists:
            centre = np.multiply(place, side / self.coarse) + side / 2 + _SLACK
            window = cv2.getRectSubPix(fine[span], (side + 2 * _SLACK,) * 2, centre.tolist())
            scores.append(
                (_best(window, self.templates[index], _lively(window, side))[0], self.labels[index])
            )
        return max(scores)[1]


def _padded(image: Array, margin: int) -> Array:
    return cv2.copyMakeBorder(image, *[margin] * 4, cv2.BORDER_REPLICATE)


def _lively(image: Array, side: int) -> Array:
    """uint8: the windows that are not flat."""
    mean, square = (cv2.blur(x, (side, side), anchor=(0, 0)) for x in (image, image * image))
    return (square - mean * mean > _FLAT**2)[: 1 - side, : 1 - side].astype(np.uint8)


def _best(image: Array, template: Array, among: Array) -> tuple[float, tuple[int, int]]:
    scores = cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED)
    _, score, _, place = cv2.minMaxLoc(scores, among)
    return score, place
