"""Decoding images and video frames in batches, and running the recogniser on each batch."""

import itertools
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from coilbench.checks.errors import UserError
from coilbench.cli.prediction.inputs import InputFile
from coilbench.compute.parallel import core_count, progress, thread_map
from coilbench.datasets.images import ImageFile
from coilbench.inference.decision import Decision
from coilbench.inference.recogniser import Recogniser
from coilbench.models.vector.prototypes import BLOCK
from coilbench.picture import Detection, Picture

if TYPE_CHECKING:
    from coilbench.io.video import Frame

_MIN_IMAGES_PER_THREAD = 2  # in a batch, to keep the threads busy
_MAX_BATCH_BYTES = 16 * 2**20  # of files or raw frames; beyond the minimum, this bounds memory


@dataclass(frozen=True)
class ImagePrediction:
    """The objects that were found in one image or video frame.

    extent : the width and height of the upright image, to which the boxes refer
    frame : None for a still image
    """

    source: InputFile
    extent: tuple[int, int]
    objects: Sequence[Detection]
    frame: "Frame | None"


_Decoded = tuple[InputFile, Picture, "Frame | None"]


@dataclass
class BatchPredictor:
    """Runs a recogniser on files, holding only one batch in memory.

    top : how many classes to rank for each object
    bits : the bit depth of 16-bit files that state none
    every : the step between the video frames that are used
    key_frames : the step between those on which the detector runs; None if they are not tracked
    needs_pixels : whether a tracked frame must come with its pixels
    failures : collects an error for each file that cannot be read; the other files are still done
    n_predicted : counts the images and frames that are done
    """

    recogniser: Recogniser
    decision: Decision
    top: int
    bits: int | None
    every: int
    masks: bool = False
    key_frames: int | None = None
    needs_pixels: bool = True
    failures: list[UserError] = field(default_factory=list)
    n_predicted: int = 0

    def all_failed(self) -> bool:
        """Whether there were inputs, and none could be read."""
        return bool(self.failures) and not self.n_predicted

    def batches(self, inputs: Sequence[InputFile]) -> Iterator[list[ImagePrediction]]:
        """Yield the predictions batch by batch, in the order of the inputs."""
        for are_videos, adjacent in itertools.groupby(inputs, lambda source: source.is_video):
            sources = list(adjacent)
            if are_videos and self.key_frames:
                predictions = ([each] for source in sources for each in self._tracked(source))
            else:
                decoded = self._frame_batches if are_videos else self._image_batches
                predictions = (self._predict(batch) for batch in decoded(sources))
            label, total = ("Frames", 0) if are_videos else ("Predicting", len(sources))
            with progress(label, total) as bar:
                for batch in predictions:
                    self.n_predicted += len(batch)
                    yield batch
                    bar.update(len(batch))

    def _tracked(self, source: InputFile) -> Iterator[ImagePrediction]:
        """Track a video. The tracker reads far ahead, so pixels are decoded again, and not kept."""
        from coilbench.io.video import read_frames

        waiting: deque[tuple[Frame, tuple[int, int]]] = deque()

        def pictures() -> Iterator[Picture]:
            for frame in self._readable_frames(source):
                picture = Picture(frame.pixels)
                waiting.append((replace(frame, pixels=np.zeros(0)), picture.extent))
                yield picture.shrunk(self.recogniser.encoder.side)

        track = self.recogniser.track_pictures
        with closing(read_frames(source.path, self.every)) as again:
            for objects in track(pictures(), self.decision, self.key_frames, self.masks):
                frame, extent = waiting.popleft()
                frame = next(again) if self.needs_pixels else frame
                yield ImagePrediction(source, extent, objects, frame)

    def _predict(self, batch: Sequence[_Decoded]) -> list[ImagePrediction]:
        pictures = [picture for _, picture, _ in batch]
        found = self.recogniser.predict_pictures(pictures, self.decision, self.top, self.masks)
        return [
            ImagePrediction(source, picture.extent, objects, frame)
            for (source, picture, frame), objects in zip(batch, found, strict=True)
        ]

    def _is_full(self, count: int, n_bytes: int) -> bool:
        """Whether a batch of `count` images is complete.

        A detector is slow, so it gets the smallest batch that keeps the threads busy. A classifier
        gets up to the `BLOCK` images that it scores at once.
        """
        min_count = _MIN_IMAGES_PER_THREAD * core_count(self.recogniser.encoder.n_jobs)
        max_count = min_count if self.recogniser.model.takes == "images" else BLOCK
        return count >= max_count or (count >= min_count and n_bytes >= _MAX_BATCH_BYTES)

    def _image_batches(self, sources: Sequence[InputFile]) -> Iterator[list[_Decoded]]:
        batch: list[InputFile] = []
        n_bytes = 0
        for source in sources:
            # Reading a named pipe may block, so the images before it are finished first.
            if batch and (self._is_full(len(batch), n_bytes) or source.path.is_fifo()):
                yield self._decode_images(batch)
                batch, n_bytes = [], 0
            batch.append(source)
            n_bytes += source.path.stat().st_size if source.path.is_file() else 0
        yield self._decode_images(batch)

    def _decode_images(self, sources: Sequence[InputFile]) -> list[_Decoded]:
        def decode(source: InputFile) -> _Decoded | UserError:
            try:
                return source, ImageFile(source.path, self.bits).read(encoder.side), None
            except UserError as error:
                return error

        encoder = self.recogniser.encoder
        results = thread_map(decode, sources, encoder.n_jobs)
        self.failures += [result for result in results if isinstance(result, UserError)]
        return [result for result in results if not isinstance(result, UserError)]

    def _frame_batches(self, sources: Sequence[InputFile]) -> Iterator[list[_Decoded]]:
        side = self.recogniser.encoder.side
        for source in sources:
            batch: list[_Decoded] = []
            with closing(self._readable_frames(source)) as frames:
                for frame in frames:
                    batch.append((source, Picture(frame.pixels).shrunk(side), frame))
                    if self._is_full(len(batch), len(batch) * frame.pixels.nbytes):
                        yield batch
                        batch = []
            yield batch

    def _readable_frames(self, source: InputFile) -> Generator["Frame", None, None]:
        """Yield a video's frames up to the first damaged one, which is recorded as a failure."""
        from coilbench.io.video import read_frames  # FFmpeg is slow to load

        try:
            yield from read_frames(source.path, self.every)
        except UserError as error:
            self.failures.append(error)
