"""Converting a decoded video frame to the sRGB image that a player would show.

This module chooses FFmpeg filters for the frame's colour space, pixel aspect and orientation.
"""

import math
import struct
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from coilbench.picture import Array

Filter = tuple[str, str]
"""The name of one of FFmpeg's filters, and its arguments."""

_SRGB_TRANSFER = "iec61966-2-1"
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
_WIDE_GAMUTS = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)
_RIGHT_ANGLE_TOLERANCE = 1  # degrees, as in FFmpeg's own autorotation

_TRANSPOSITIONS = {
    (False, False): "cclock_flip",
    (True, False): "clock",
    (False, True): "cclock",
    (True, True): "clock_flip",
}
"""The `transpose` filter's direction, by whether x and y are reversed after the axes swap."""


class DisplayConverter:
    """Converts the frames of one video, and reuses its filter graph while their format is the same.

    pixel_aspect : a stored pixel's width over its height, or None if the video states none
    """

    def __init__(self, pixel_aspect: Fraction | None) -> None:
        self.pixel_aspect = pixel_aspect or Fraction(1)
        self._reformatter = VideoReformatter()
        self._graph: Any = None
        self._graph_key: tuple[object, ...] = ()

    def pixels(self, frame: Any) -> Array:
        """Return a PyAV frame as uint8 (h, w, 3) sRGB, upright and with square pixels."""
        colour_filters = _colour_filters(frame)
        # RGB comes first: straight from YUV, `scale` shifts saturated colours by 10 levels or more.
        rgb = self._reformatter.reformat(
            frame,
            width=max(1, round(frame.width * self.pixel_aspect)),
            format="rgba64le" if colour_filters else "rgb24",
        )
        key = (frame.width, frame.height, frame.rotation, colour_filters)
        if key != self._graph_key:
            orientation_filters = _orientation_filters(frame.side_data.get("DISPLAYMATRIX"))
            self._graph = _filter_graph(rgb, colour_filters + orientation_filters)
            self._graph_key = key
        self._graph.push(rgb)
        return np.ascontiguousarray(self._graph.pull().to_ndarray())


def _colour_filters(frame: Any) -> list[Filter]:
    """Return the filters that convert HDR or a wide gamut to 8-bit sRGB. Other videos need none.

    HDR's reference white of 203 cd/m² becomes white, and brighter highlights are clipped. A
    perceptual tone curve would keep them, but leave every object darker than in its photos.
    """
    is_hdr = frame.color_trc in _HDR_TRANSFERS
    if not is_hdr and frame.color_primaries not in _WIDE_GAMUTS:
        return []
    source = frame.color_trc if is_hdr else _SRGB_TRANSFER
    transfers = f"in_transfer={source}:out_transfer={_SRGB_TRANSFER}"
    return [
        ("scale", f"{transfers}:out_primaries=bt709:intent=relative_colorimetric"),
        ("format", "rgb24"),
    ]


def _orientation_filters(display_matrix: Any) -> list[Filter]:
    """Return the filters that apply a display matrix, if there is one.

    The matrix shows the stored point (x, y) at (a x + c y, b x + d y).
    """
    if display_matrix is None:
        return []
    a, b, _, c, d = struct.unpack_from("5i", bytes(display_matrix))
    clockwise = math.atan2(b, a)
    if abs(math.remainder(math.degrees(clockwise), 90)) > _RIGHT_ANGLE_TOLERANCE:
        return [("rotate", str(clockwise))]
    if abs(b) > abs(a):
        return [("transpose", _TRANSPOSITIONS[c < 0, b < 0])]
    return [(name, "") for name, factor in (("hflip", a), ("vflip", d)) if factor < 0]


def _filter_graph(template: Any, filters: list[Filter]) -> Any:
    """Chain the filters, for frames of the size and pixel format of `template`."""
    graph = av.filter.Graph()
    source = graph.add_buffer(template, time_base=Fraction(1))  # no filter here reads the time
    chain = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *chain, graph.add("buffersink")).configure()
    return graph
