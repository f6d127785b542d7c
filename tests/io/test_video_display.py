"""A video is read as a player shows it: its colours, its orientation and its shape."""

import itertools
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from coilbench.io.video import VideoWriter, is_drawn_video, read_frames

COLOURS = np.uint8([(210, 50, 40), (60, 170, 70), (40, 70, 190), (230, 200, 60), (128, 128, 128)])
BARS = COLOURS[None].repeat(32, 0).repeat(32, 1)

# Codes of ITU-T H.273
BT709, UNSPECIFIED, RESERVED, BT601, BT2020, DISPLAY_P3, SRGB, PQ, HLG = (
    1,
    2,
    3,
    6,
    9,
    12,
    13,
    16,
    18,
)
LUMA_WEIGHTS = {
    BT601: (0.299, 0.587, 0.114),
    BT709: (0.2126, 0.7152, 0.0722),
    BT2020: (0.2627, 0.678, 0.0593),
}
FROM_BT709 = {
    BT2020: [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]],
    DISPLAY_P3: [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]],
}
ORIENTATIONS = [
    matrix
    for x, y in itertools.product((1, -1), repeat=2)
    for matrix in ((x, 0, 0, y), (0, x, y, 0))
]


def save(name, signal, matrix=BT709, primaries=BT709, transfer=BT709, pixel_aspect=1, title=""):
    """Two lossless 10-bit frames of an RGB signal that runs from 0 to 1."""
    weights = LUMA_WEIGHTS[matrix]
    luma = signal @ weights
    blue, red = ((signal[..., k] - luma) / (2 * (1 - weights[k])) for k in (2, 0))
    planes = np.stack([16 + 219 * luma, 128 + 224 * blue, 128 + 224 * red]) * 4
    with av.open(name, "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream("libx264", 10, {"qp": "0", "preset": "ultrafast"})
        stream.height, stream.width, stream.pix_fmt = *luma.shape, "yuv444p10le"
        stream.metadata["handler_name"] = title
        codec = stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc = matrix, primaries, transfer
        codec.sample_aspect_ratio = Fraction(pixel_aspect)
        for _ in range(2):
            frame = av.VideoFrame(stream.width, stream.height, stream.pix_fmt)
            for plane, values in zip(frame.planes, planes.round(), strict=True):
                rows = np.frombuffer(plane, "<u2").reshape(stream.height, -1)
                rows[:, : stream.width] = values
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(name)


def set_display_matrix(path, a, b, c, d):
    content = bytearray(path.read_bytes())
    start = content.index(b"tkhd") + 44
    matrix = np.round(np.array([a, b, 0, c, d]) * 2**16).astype(">i4").tobytes()
    content[start : start + len(matrix)] = matrix
    path.write_bytes(content)


def encoded(pixels, primaries, transfer):
    """sRGB pixels as a signal of BT.2100 or sRGB's curve, with white at 203 cd/m² in HDR."""
    values = pixels / 255
    light = np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)
    light = light @ np.transpose(FROM_BT709[primaries])
    if transfer == PQ:
        y = (light * 203 / 10_000) ** (2610 / 16384)
        return ((3424 + 2413 * 32 * y) / (4096 + 2392 * 32 * y)) ** (2523 / 32)
    if transfer == HLG:
        display = light * 203 / 1000
        scene = display / (display @ LUMA_WEIGHTS[BT2020])[..., None] ** (1 / 6)
        upper = 0.17883277 * np.log(12 * scene.clip(1 / 12) - 0.28466892) + 0.55991073
        return np.where(scene > 1 / 12, upper, np.sqrt(3 * scene))
    return 1.055 * light ** (1 / 2.4) - 0.055


def bar_colours(path):
    return [frame.pixels[16, 16::32].astype(int) for frame in read_frames(path)][-1]


@pytest.mark.parametrize(
    ("matrix", "primaries", "transfer"),
    [(BT2020, BT2020, HLG), (BT2020, BT2020, PQ), (BT709, DISPLAY_P3, SRGB)],
)
def test_hdr_and_wide_gamut_videos_have_the_colours_of_the_photo(matrix, primaries, transfer):
    video = save("a.mp4", encoded(BARS, primaries, transfer), matrix, primaries, transfer)
    assert bar_colours(video) == pytest.approx(COLOURS, abs=4)


@pytest.mark.parametrize("matrix", [BT601, BT709])
@pytest.mark.parametrize("tag", [BT709, BT601, UNSPECIFIED, RESERVED])
def test_an_ordinary_video_keeps_its_colours(matrix, tag):
    video = save("a.mp4", BARS / 255, matrix, tag, tag)
    assert bar_colours(video) == pytest.approx(COLOURS, abs=2)


@pytest.mark.parametrize("pixel_aspect", [1, 2, Fraction(3, 4)])
@pytest.mark.parametrize("matrix", ORIENTATIONS)
def test_each_orientation_and_pixel_shape_is_shown_as_its_matrix_says(matrix, pixel_aspect):
    stored = COLOURS[:4].reshape(2, 2, 3).repeat(15, 0).repeat(20, 1)
    video = save("a.mp4", stored / 255, pixel_aspect=pixel_aspect)
    set_display_matrix(video, *matrix)
    size, transform = np.array([int(40 * pixel_aspect), 30]), np.reshape(matrix, (2, 2))
    shown_size = np.abs(size @ transform)
    _, frame = read_frames(video)
    assert frame.pixels.shape == (*shown_size[::-1], 3)
    quadrants = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)]) * size / 4
    x, y = (quadrants @ transform + shown_size / 2).astype(int).T
    assert frame.pixels[y, x].astype(int) == pytest.approx(COLOURS[:4], abs=3)


def test_a_slanted_video_is_rotated():
    stored = np.zeros((64, 64, 3))
    stored[28:36, 48:56] = 1  # 20 pixels right of the centre
    video = save("a.mp4", stored)
    set_display_matrix(video, 0.8, 0.6, -0.6, 0.8)
    bright = np.argwhere(next(read_frames(video)).pixels[..., 0] > 127) + 0.5
    assert bright.mean(axis=0) == pytest.approx([32 + 12, 32 + 16], abs=1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_tag_that_is_not_utf8_is_no_obstacle(name):
    video = save(name, BARS / 255, title="caf?")
    video.write_bytes(video.read_bytes().replace(b"caf?", "café".encode("latin-1")))
    assert bar_colours(video) == pytest.approx(COLOURS, abs=2)
    assert not is_drawn_video(video)


def test_a_drawn_video_states_the_colour_matrix_that_it_uses():
    with Path("a.mp4").open("wb") as file:
        writer = VideoWriter(file, BARS.shape, Fraction(10))
        writer.write(BARS, 0)
        writer.close()
    with av.open("a.mp4") as container:
        frame = next(container.decode(video=0))
    assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (BT709,) * 3
    luma = 16 + 219 * (COLOURS / 255) @ LUMA_WEIGHTS[BT709]
    assert frame.to_ndarray()[16, 16::32] == pytest.approx(luma, abs=2)
    assert bar_colours(Path("a.mp4")) == pytest.approx(COLOURS, abs=5)
