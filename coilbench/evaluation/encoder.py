"""Turning images into what a model takes: joined cue vectors, or whole pictures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from coilbench.datasets.base import Sample, Source
from coilbench.datasets.images import ImageFile
from coilbench.errors import UserError
from coilbench.features.base import Cue, Pipeline
from coilbench.models.base import Model
from coilbench.parallel import chunks, progress, thread_map
from coilbench.picture import Array, Picture

SHARD = 1024
"""Images that are encoded, cached and classified together."""

_BATCH = 16
_HELD_PIXELS = 25_000_000
_MOST_TRAINING_PIXELS = 4_000_000_000


class Cache(Protocol):
    """One cue's vectors, by the digests of their images."""

    def get(self, digests: Sequence[str]) -> dict[int, Array]:
        """Those that it has, by position in `digests`."""

    def put(self, digests: Sequence[str], vectors: Array) -> None: ...


Caches = Callable[[Cue, int], Cache]
"""Gives the cache of a cue on pictures of some side."""


class VectorEncoder:
    """Encodes samples as a float32 array (n, bins), through the cache where there is one.

    lengths : of each cue, known after the first `encode`
    """

    chunk = SHARD

    def __init__(self, pipeline: Pipeline, n_jobs: int | None, caches: Caches | None) -> None:
        self.pipeline, self.n_jobs, self.caches = pipeline, n_jobs, caches
        self.lengths: dict[str, int] = {}
        self._caches: dict[str, Cache] = {}
        self._held: dict[str, Picture] = {}  # what the survey decoded, until it is encoded
        self._room = 0

    def calibrate(self, train: Sequence[Sample]) -> None:
        """Let the cues learn from the training images."""
        cues = self.pipeline.cues
        surveys = {name: survey for name, cue in cues.items() if (survey := cue.survey())}
        if surveys:
            surveyor = VectorEncoder(replace(self.pipeline, cues=surveys), self.n_jobs, self.caches)
            surveyor._held, surveyor._room = self._held, _HELD_PIXELS // self.pipeline.side**2
            ends = surveyor.encode(train), np.cumsum(list(surveyor.lengths.values()))[:-1]
            surveyed = zip(surveys, np.split(*ends, axis=1), strict=True)
            learnt = {name: cues[name].calibrated(values) for name, values in surveyed}
            self.pipeline = replace(self.pipeline, cues=cues | learnt)

    def encode(self, samples: Sequence[Sample], given: Sequence[str] = ()) -> Array:
        joined = np.empty((0, 0), np.float32)
        with progress("Features" if len(samples) > SHARD else None, len(samples)) as bar:
            for index, part in enumerate(chunks(samples, SHARD)):
                vectors = self._encode(part)
                if index == 0:
                    joined = np.empty((len(samples), vectors.shape[1]), np.float32)
                joined[index * SHARD :][: len(part)] = vectors
                bar.update(len(part))
        return joined

    def of_pictures(self, pictures: Sequence[Picture]) -> Array:
        """The vectors of pictures that are already decoded."""
        sized = [picture.resized(self.pipeline.side) for picture in pictures]
        return np.hstack([_extract(name, cue, sized) for name, cue in self.pipeline.cues.items()])

    @property
    def side(self) -> int:
        """The longest side at which images need to be read."""
        return self.pipeline.side

    def _encode(self, samples: Sequence[Sample]) -> Array:
        cues, side = self.pipeline.cues, self.pipeline.side
        digests = [sample.image.digest for sample in samples]
        if self.caches and not self._caches:
            self._caches = {name: self.caches(cue, side) for name, cue in cues.items()}
        known = {name: self._caches[name].get(digests) if self._caches else {} for name in cues}
        lacking = {name: [i for i in range(len(samples)) if i not in known[name]] for name in cues}

        def extract(batch: Sequence[int]) -> None:
            pictures = {i: self._picture(samples[i].image) for i in batch}
            for name, cue in cues.items():
                if needed := [i for i in batch if i not in known[name]]:
                    vectors = _extract(name, cue, [pictures[i] for i in needed])
                    known[name].update(zip(needed, vectors, strict=True))

        batches = chunks(sorted(set().union(*lacking.values())), _BATCH)
        thread_map(extract, batches, self.n_jobs, "Extracting")
        parts = {name: np.stack([known[name][i] for i in range(len(samples))]) for name in cues}
        for name, cache in self._caches.items():
            if lacking[name]:
                cache.put([digests[i] for i in lacking[name]], parts[name][lacking[name]])
        self.lengths = {name: part.shape[1] for name, part in parts.items()}
        return np.hstack(list(parts.values()))

    def _picture(self, image: Source) -> Picture:
        picture = self._held.pop(image.digest, None) or image.read(self.side).resized(self.side)
        if len(self._held) < self._room:
            self._held[image.digest] = picture
        return picture


def _extract(name: str, cue: Cue, pictures: Sequence[Picture]) -> Array:
    vectors = np.asarray(cue.extract_batch(pictures), np.float32).reshape(len(pictures), -1)
    if not np.isfinite(vectors).all():
        raise UserError(f"The cue '{name}' gave values that are not finite.")
    return vectors


class ImageEncoder:
    """Encodes samples as pictures that carry the pose fields that the model is given.

    side : the longest at which images need to be read
    held_side : that of the pictures that a run holds in memory
    """

    chunk = 256

    def __init__(self, pipeline: Pipeline, n_jobs: int | None, model: Model) -> None:
        self.pipeline, self.n_jobs, self.colour = pipeline, n_jobs, model.sees_colour
        self.held_side, self.finest = pipeline.whole_side(), model.finest_side()
        self.side = self.finest or self.held_side
        self.lengths: dict[str, int] = {}

    def calibrate(self, train: Sequence[Sample]) -> None:
        """Refuse a training set that would not fit in memory."""
        most = len(train) * (self.held_side or 0) ** 2
        pixels = sum(map(self._pixels, train)) if most > _MOST_TRAINING_PIXELS else 0
        if pixels > _MOST_TRAINING_PIXELS:
            raise UserError(
                f"The training images hold about {pixels:,} pixels, and the limit for this model "
                f"is {_MOST_TRAINING_PIXELS:,}. Lower features.pixels.scene_side."
            )

    def _pixels(self, sample: Sample) -> int:
        if not isinstance(sample.image, ImageFile):
            return sample.image.read(self.held_side).grey.size
        width, height = sample.image.header.extent
        return round(width * height * min(1, (self.held_side or 0) / max(width, height)) ** 2)

    def encode(self, samples: Sequence[Sample], given: Sequence[str] = ()) -> list[Picture]:
        def read(sample: Sample) -> Picture:
            (picture,) = self.of_pictures([sample.image.read(self.held_side)])
            if self.finest and picture.zoom < 1:
                picture = replace(picture, reread=partial(_reread, sample.image, self.finest))
            pose = sample.answer.pose if "size" in given and sample.answer else None
            angle = sample.angle if "angle" in given else None
            size = pose.size * picture.zoom if pose else None
            return replace(picture, angle=angle, object_size=size)

        return thread_map(read, samples, self.n_jobs, "Images")

    def of_pictures(self, pictures: Sequence[Picture]) -> list[Picture]:
        """Pictures that are already decoded, in grey unless the model sees colour."""
        return [p if self.colour else replace(p, pixels=p.grey) for p in pictures]


def _reread(image: Source, finest: int, side: int) -> Picture:
    return image.read(min(side, finest))


Encoder = VectorEncoder | ImageEncoder


def make_encoder(
    model: Model, pipeline: Pipeline, n_jobs: int | None, caches: Caches | None = None
) -> Encoder:
    """The encoder for what a model takes."""
    if model.takes == "images":
        if pipeline.whole_side() is None:
            raise UserError(
                "This model searches whole images, and these features give only vectors.\n"
                "Use features=pixels, or a model for vectors: usgmrf, sgmrf, nearest, svm."
            )
        return ImageEncoder(pipeline, n_jobs, model)
    return VectorEncoder(pipeline, n_jobs, caches)


def bytes_of(inputs: Any) -> int:
    """The memory that an encoder's output takes."""
    if isinstance(inputs, np.ndarray):
        return inputs.nbytes
    return sum(picture.pixels.nbytes for picture in inputs)
