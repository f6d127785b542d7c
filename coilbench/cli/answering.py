"""Reading `predict`'s inputs in batches, and answering them."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from coilbench.checks.errors import UserError
from coilbench.cli.inputs import Answered, Input
from coilbench.compute.parallel import core_count, progress, thread_map
from coilbench.datasets.images import ImageFile
from coilbench.inference.decision import Decision
from coilbench.inference.recogniser import Recogniser
from coilbench.models.vector.prototypes import BLOCK
from coilbench.picture import Picture

if TYPE_CHECKING:
    from coilbench.io.video import Frame

_BATCH_BYTES = 16 * 2**20


@dataclass
class Answerer:
    """bits : the depth of 16-bit files that state none
    every : the step between the frames that are taken
    failures : those of the files that could not be read, which stop no others
    done : how many images and frames are answered
    """

    recogniser: Recogniser
    decision: Decision
    top: int
    bits: int | None
    every: int
    failures: list[UserError] = field(default_factory=list)
    done: int = 0

    def all_failed(self) -> bool:
        return bool(self.failures) and not self.done

    def batches(self, inputs: Sequence[Input]) -> Iterator[list[Answered]]:
        """In the order of the inputs."""
        for are_videos, run in itertools.groupby(inputs, lambda each: each.is_video):
            sources = list(run)
            label = "Frames" if are_videos else "Predicting"
            with progress(label, 0 if are_videos else len(sources)) as bar:
                for batch in (self._of_videos if are_videos else self._of_images)(sources):
                    self.done += len(batch)
                    yield batch
                    bar.update(len(batch))

    def _of_images(self, sources: Sequence[Input]) -> Iterator[list[Answered]]:
        batch: list[Input] = []
        weight = 0
        for source in sources:
            # A pipe may keep us waiting.
            if batch and (self._is_full(len(batch), weight) or source.path.is_fifo()):
                yield self._images(batch)
                batch, weight = [], 0
            batch.append(source)
            weight += source.path.stat().st_size if source.path.is_file() else 0
        yield self._images(batch)

    def _of_videos(self, sources: Sequence[Input]) -> Iterator[list[Answered]]:
        from coilbench.io.video import frames_of  # late: FFmpeg is slow to load

        for source in sources:
            batch: list[Frame] = []
            with closing(frames_of(source.path, self.every)) as frames:
                while frame := self._next(frames):
                    batch.append(frame)
                    if self._is_full(len(batch), len(batch) * frame.pixels.nbytes):
                        yield self._frames(source, batch)
                        batch = []
            yield self._frames(source, batch)

    def _next(self, frames: Iterator["Frame"]) -> "Frame | None":
        try:
            return next(frames, None)
        except UserError as error:
            self.failures.append(error)
            return None

    def _is_full(self, count: int, weight: int) -> bool:
        """Whether a batch keeps the threads busy, and more would take long or much memory."""
        least = 2 * core_count(self.recogniser.encoder.n_jobs)
        most = least if self.recogniser.model.takes == "images" else BLOCK
        return count >= most or (count >= least and weight >= _BATCH_BYTES)

    def _images(self, batch: Sequence[Input]) -> list[Answered]:
        def read(source: Input) -> Picture | UserError:
            try:
                return ImageFile(source.path, self.bits).read(self.recogniser.encoder.side)
            except UserError as error:
                return error

        items = thread_map(read, batch, self.recogniser.encoder.n_jobs)
        self.failures += [item for item in items if isinstance(item, UserError)]
        pairs = [
            (s, item) for s, item in zip(batch, items, strict=True) if isinstance(item, Picture)
        ]
        found = self.recogniser.predict_pictures([p for _, p in pairs], self.decision, self.top)
        return [
            Answered(source, picture.extent, objects)
            for (source, picture), objects in zip(pairs, found, strict=True)
        ]

    def _frames(self, source: Input, batch: Sequence["Frame"]) -> list[Answered]:
        pictures = [Picture(frame.pixels).shrunk(self.recogniser.encoder.side) for frame in batch]
        found = self.recogniser.predict_pictures(pictures, self.decision, self.top)
        return [
            Answered(source, picture.extent, objects, frame)
            for picture, objects, frame in zip(pictures, found, batch, strict=True)
        ]
