"""Reading a video frame by frame, and writing one.

PyAV does the decoding and encoding. This module adds the checks for damage that FFmpeg omits.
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

# Other formats include playlists, which would make FFmpeg open further files or URLs.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg"}
_DEFAULT_RATE = Fraction(25)  # frames per second, for a video that states none
_MIN_RATE = Fraction(1, 1000)  # the lowest frame rate that is written
_MAX_MISSING_FRAMES = 2.5  # how far an undamaged video may end before its stated duration
_TIME_BASE = Fraction(1, 90_000)  # the unit of the timestamps that are written, in seconds


@dataclass(frozen=True)
class Frame:
    """A decoded video frame.

    number : its index in the video, from 0
    time : in seconds from the first frame
    pixels : uint8 (h, w, 3) sRGB, upright and with square pixels
    rate : the video's average frames per second
    """

    number: int
    time: float
    pixels: Array
    rate: Fraction


def read_frames(path: Path, every: int = 1) -> Generator[Frame, None, None]:
    """Yield the frames of a video whose number is a multiple of `every`.

    At the first damaged frame, it raises a `UserError` that gives the position.
    """
    count, time, start = 0, 0.0, None
    try:
        with _open_video(path) as container:
            if (stream := container.streams.best("video")) is None:
                raise ValueError("it holds no pictures")
            rate = stream.average_rate or stream.guessed_rate or _DEFAULT_RATE
            converter = DisplayConverter(stream.sample_aspect_ratio)
            for frame in _intact_frames(container, stream, rate):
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
def _open_video(path: Path) -> Iterator[Any]:
    with (
        path.open("rb") as file,
        av.open(file, "r", container_options=_CONTAINERS, metadata_errors="replace") as container,
    ):
        yield container


def _intact_frames(container: Any, stream: Any, rate: Fraction) -> Iterator[Any]:
    """Yield frames, and raise a `ValueError` where FFmpeg would conceal damage or just stop."""
    is_avi, reached = container.format.name == "avi", 0.0
    # An AVI has no presentation timestamps, so its frames take the decoding timestamps in order.
    avi_stamps: deque[int] = deque()
    for packet in container.demux():
        if packet.dts is not None or packet.pts is not None:
            stamp = packet.dts if packet.pts is None else packet.pts
            reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        if packet.is_corrupt:
            raise ValueError("a frame's data is incomplete")
        if is_avi and packet.size:
            avi_stamps.append(packet.dts)
        for frame in packet.decode():
            frame.pts = avi_stamps.popleft() if avi_stamps else frame.pts
            if frame.is_corrupt:
                raise ValueError("a frame cannot be decoded")
            yield frame
    stated = (container.duration or 0) / av.time_base
    if is_avi:  # FFmpeg shortens a truncated AVI's duration to match, so count its frames
        stated = float(stream.frames * stream.time_base)
    if reached < stated - _MAX_MISSING_FRAMES / rate:
        raise ValueError(f"it should last {stated:.2f} s")


def is_drawn_video(path: Path) -> bool:
    """Whether coilbench wrote the video."""
    try:
        with _open_video(path) as container:
            return container.metadata.get("comment") == SIGNATURE
    except (av.FFmpegError, OSError):
        return False


class VideoWriter:
    """Writes an MP4 (H.264, BT.709) with a timestamp for each frame. Call `close` to complete it.

    file : a binary file that is open for writing
    shape : the frames' (h, w, ...). The codec needs even sides, so an odd one is padded by a pixel.
    rate : the nominal frames per second
    """

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], rate: Fraction) -> None:
        self._container = av.open(file, "w", format="mp4")
        self._container.metadata["comment"] = SIGNATURE
        options = {"preset": "veryfast", "crf": "20"}
        self._stream = self._container.add_stream(
            "libx264", max(rate, _MIN_RATE).limit_denominator(1001), options
        )
        self._stream.height, self._stream.width = (side + side % 2 for side in shape[:2])
        self._stream.pix_fmt, self._stream.codec_context.time_base = "yuv420p", _TIME_BASE
        codec = self._stream.codec_context  # without these tags, each player guesses the colours
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._last_pts = -1

    def write(self, pixels: Array, time: float) -> None:
        """Append a frame, uint8 (h, w, 3) RGB, to be shown at `time` seconds."""
        margins = [(0, side % 2) for side in pixels.shape[:2]]
        frame = av.VideoFrame.from_ndarray(np.pad(pixels, [*margins, (0, 0)], "edge"), "rgb24")
        frame = frame.reformat(
            format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
        )
        self._last_pts = max(self._last_pts + 1, round(time / _TIME_BASE))
        frame.pts, frame.time_base = self._last_pts, _TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Flush the encoder and finish the MP4."""
        self._container.mux(self._stream.encode())
        self._container.close()
