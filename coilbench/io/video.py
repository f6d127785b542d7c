"""Reading a video frame by frame, and writing one.

PyAV decodes and encodes. What is decided here is which files count as damaged.
"""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from coilbench.checks.errors import UserError
from coilbench.io.files import SIGNATURE
from coilbench.io.video_display import DisplayConverter
from coilbench.picture import Array

# A playlist or a script under a video's name would make FFmpeg open other files, or addresses.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg"}
_USUAL_RATE, _LEAST_RATE = Fraction(25), Fraction(1, 1000)
_SHORTFALL = 2.5  # frames, by which a whole video may end before its stated end
_TICKS = Fraction(1, 90_000)


@dataclass(frozen=True)
class Frame:
    """number : from 0
    time : in seconds from the first frame
    pixels : uint8 (h, w, 3) sRGB, upright and with square pixels
    rate : the video's frames for each second, on average
    """

    number: int
    time: float
    pixels: Array
    rate: Fraction


def frames_of(path: Path, every: int = 1) -> Generator[Frame, None, None]:
    """Every Nth frame. At the first damage it raises a `UserError` that says where."""
    count, time, start = 0, 0.0, None
    try:
        with _opened(path) as container:
            if (stream := container.streams.best("video")) is None:
                raise ValueError("it holds no pictures")
            rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
            converter = DisplayConverter(stream.sample_aspect_ratio)
            for frame in _decoded(container, stream, rate):
                clock = float(count / rate) if frame.time is None else frame.time
                start = clock if start is None else start
                time = clock - start
                if count % every == 0:
                    yield Frame(count, time, converter.pixels(frame), rate)
                count += 1
        if not count:
            raise ValueError("it holds no frames")
    except (av.FFmpegError, OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        if not count:
            raise UserError(
                f"Cannot read the video {path}: {reason}. Convert, replace or remove it."
            ) from error
        raise UserError(
            f"{path} is damaged after frame {count - 1}, at {time:.2f} s: {reason}. The frames up "
            "to there are done. Copy the video again."
        ) from error


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with (
        path.open("rb") as file,
        av.open(file, "r", container_options=_CONTAINERS, metadata_errors="replace") as container,
    ):
        yield container


def _decoded(container: Any, stream: Any, rate: Fraction) -> Iterator[Any]:
    """The frames, until one is not whole. FFmpeg itself would patch it up, or stop in silence."""
    is_avi, reached = container.format.name == "avi", 0.0
    slots: deque[int] = deque()  # an AVI has no times to show its frames at, only their order
    for packet in container.demux():
        if packet.dts is not None or packet.pts is not None:
            stamp = packet.dts if packet.pts is None else packet.pts
            reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        if packet.is_corrupt:
            raise ValueError("a frame's data is incomplete")
        slots.extend([packet.dts] * (is_avi and packet.size > 0))
        for frame in packet.decode():
            frame.pts = slots.popleft() if slots else frame.pts
            if frame.is_corrupt:
                raise ValueError("a frame cannot be decoded")
            yield frame
    stated = (container.duration or 0) / av.time_base
    if is_avi:  # whose duration FFmpeg fits to what is left of the file
        stated = float(stream.frames * stream.time_base)
    if reached < stated - _SHORTFALL / rate:
        raise ValueError(f"it should last {stated:.2f} s")


def is_drawn_video(path: Path) -> bool:
    """Whether coilbench wrote the video."""
    try:
        with _opened(path) as container:
            return container.metadata.get("comment") == SIGNATURE
    except (av.FFmpegError, OSError):
        return False


class VideoWriter:
    """Writes a BT.709 H.264 MP4 in which each frame has its own time. It is complete once closed.

    shape : of the pixels. The codec needs even sides, so an odd one gains a pixel.
    """

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], rate: Fraction) -> None:
        self._container = av.open(file, "w", format="mp4")
        self._container.metadata["comment"] = SIGNATURE
        options = {"preset": "veryfast", "crf": "20"}
        self._stream = self._container.add_stream(
            "libx264", max(rate, _LEAST_RATE).limit_denominator(1001), options
        )
        self._stream.height, self._stream.width = (side + side % 2 for side in shape[:2])
        self._stream.pix_fmt, self._stream.codec_context.time_base = "yuv420p", _TICKS
        codec = self._stream.codec_context  # without these tags, each player guesses the colours
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._tick = -1

    def write(self, pixels: Array, time: float) -> None:
        margins = [(0, side % 2) for side in pixels.shape[:2]]
        frame = av.VideoFrame.from_ndarray(np.pad(pixels, [*margins, (0, 0)], "edge"), "rgb24")
        frame = frame.reformat(
            format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
        )
        self._tick = max(self._tick + 1, round(time / _TICKS))
        frame.pts, frame.time_base = self._tick, _TICKS
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()
