"""Turning images into what a model takes: joined cue vectors, or whole pictures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from coilbench.checks.errors import UserError
from coilbench.compute.parallel import LazyMap, chunks, core_count, progress, thread_map
from coilbench.datasets.base import Sample, Source
from coilbench.datasets.images import ImageFile
from coilbench.features.base import Cue, Pipeline
from coilbench.features.pixels import Pixels
from coilbench.models.base import Model
from coilbench.picture import Array, Picture

SHARD = 1024
"""Images that are encoded, cached and classified together."""

_BATCH = 16
_HELD_PIXELS = 25_000_000
_MAX_TRAINING_PIXELS = 4_000_000_000
_MAX_PICTURES_PER_BATCH = 256
_MAX_PIXELS_PER_BATCH = 50_000_000  # for a model that searches large photos at full resolution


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

    def batches(self, samples: Sequence[Sample]) -> list[Sequence[Sample]]:
        """The samples in consecutive batches, each small enough to encode at once."""
        return chunks(samples, SHARD)

    def encode_training(self, train: Sequence[Sample], given: Sequence[str]) -> dict[str, Any]:
        """The arguments of the model's `fit` that come from the images."""
        return {"X": self.encode(train)}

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
    """Decodes samples into pictures for a detector, at the resolution that the detector states.

    side : the longer side to which test images are reduced
    training_side : the same for training images, which are all held in memory at once
    """

    def __init__(self, pipeline: Pipeline, n_jobs: int | None, model: Model) -> None:
        cue = pixels_cue(pipeline)
        if cue is None:
            raise UserError(
                "This model searches whole images, and these features give only vectors.\n"
                "Use features=pixels, or a model for vectors: usgmrf, sgmrf, nearest, svm."
            )
        self.training_side = cue.scene_side or model.scene_side
        self.side = model.finest_side() or self.training_side
        # A run stores the pipeline, and so keeps its resolution if the model's default changes.
        cues = dict.fromkeys(pipeline.cues, replace(cue, scene_side=self.training_side))
        self.pipeline, self.n_jobs = replace(pipeline, cues=dict(cues)), n_jobs
        self.colour, self._gives_originals = (
            model.sees_colour,
            has_fit_parameter(model, "originals"),
        )
        self.lengths: dict[str, int] = {}

    def calibrate(self, train: Sequence[Sample]) -> None:
        """Refuse a training set that would not fit in memory."""
        if len(train) * self.training_side**2 <= _MAX_TRAINING_PIXELS:
            return
        pixels = sum(_pixel_count(sample, self.training_side) for sample in train)
        if pixels > _MAX_TRAINING_PIXELS:
            raise UserError(
                f"The training images hold about {pixels:,} pixels, and the limit for this model "
                f"is {_MAX_TRAINING_PIXELS:,}. Lower features.pixels.scene_side."
            )

    def batches(self, samples: Sequence[Sample]) -> list[Sequence[Sample]]:
        """The samples in consecutive batches, each small enough to decode at once."""
        size = _MAX_PICTURES_PER_BATCH
        if self.side > self.training_side and samples:
            files = [sample for sample in samples if isinstance(sample.image, ImageFile)]
            largest = max(_pixel_count(sample, self.side) for sample in files or samples[:1])
            size = min(size, max(_MAX_PIXELS_PER_BATCH // largest, core_count(self.n_jobs)))
        return chunks(samples, size)

    def encode_training(self, train: Sequence[Sample], given: Sequence[str]) -> dict[str, Any]:
        """The arguments of the model's `fit` that come from the images."""
        read = partial(self._read, given=given, side=self.training_side)
        arguments: dict[str, Any] = {"X": thread_map(read, train, self.n_jobs, "Images")}
        if self.side > self.training_side and self._gives_originals:
            arguments["originals"] = LazyMap(partial(read, side=self.side), train)
        return arguments

    def encode(self, samples: Sequence[Sample], given: Sequence[str] = ()) -> list[Picture]:
        """Test images. `given` names the parts of the true pose that the protocol reveals."""
        read = partial(self._read, given=given, side=self.side)
        return thread_map(read, samples, self.n_jobs, "Images")

    def of_pictures(self, pictures: Sequence[Picture]) -> list[Picture]:
        """Pictures that are already decoded, in grey unless the model sees colour."""
        return [p if self.colour else replace(p, pixels=p.grey) for p in pictures]

    def _read(self, sample: Sample, given: Sequence[str], side: int) -> Picture:
        (picture,) = self.of_pictures([sample.image.read(side)])
        pose = sample.objects[0].pose if "size" in given and sample.label else None
        angle = sample.angle if "angle" in given else None
        return replace(picture, angle=angle, object_size=pose.size * picture.zoom if pose else None)


def _pixel_count(sample: Sample, side: int) -> int:
    """How many pixels an image has once it is reduced to `side`. A file is not decoded for this."""
    if not isinstance(sample.image, ImageFile):
        return sample.image.read(side).grey.size
    width, height = sample.image.header.extent
    return max(1, round(width * height * min(1, side / max(width, height, 1)) ** 2))


def pixels_cue(pipeline: Pipeline) -> Pixels | None:
    """The pipeline's cue if that is `features=pixels`, the only features that suit a detector."""
    cue, *others = pipeline.cues.values()
    return cue if isinstance(cue, Pixels) and not others else None


Encoder = VectorEncoder | ImageEncoder


def make_encoder(
    model: Model, pipeline: Pipeline, n_jobs: int | None, caches: Caches | None = None
) -> Encoder:
    """The encoder for the kind of input that the model takes."""
    if model.takes == "images":
        return ImageEncoder(pipeline, n_jobs, model)
    return VectorEncoder(pipeline, n_jobs, caches)


def bytes_of(inputs: Any) -> int:
    """The memory that an encoder's output takes."""
    if isinstance(inputs, np.ndarray):
        return inputs.nbytes
    return sum(picture.pixels.nbytes for picture in inputs)
