"""AP50 on resampled test sets, for its confidence interval and for significance tests."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import stats

from coilbench.compute.compiled import kernel
from coilbench.evaluation.average_precision import RECALLS, Tally
from coilbench.evaluation.intervals import grouped_wilson_interval
from coilbench.picture import Array

_BOOTSTRAP_RESAMPLES = 999  # which gives the standard error to about 2 %
_CLASS_SHUFFLES = 20  # enough for a bias to about a point, where it is largest
_BATCH_VALUES = 2_000_000  # resamples × groups that are held in memory at once


@dataclass(frozen=True)
class Ranking:
    """All that AP50 depends on: a detector's candidates and the true objects, with their images.

    The candidates are sorted by class, and then by falling confidence. Those on ignored objects,
    and those of classes without objects, are left out.

    class_ids, images, confidences, hits : (candidates,); a hit is a true positive at IoU 0.5
    object_class_ids, object_images : (objects,)
    """

    class_ids: Array
    images: Array
    confidences: Array
    hits: Array
    object_class_ids: Array
    object_images: Array

    @classmethod
    def of(cls, by_class: Mapping[str, Tally]) -> "Ranking":
        """From the result of `tallies`. Classes are numbered in the order of their names."""
        present = [by_class[label] for label in sorted(by_class) if by_class[label].objects]
        candidates = [
            (class_id, image, confidence, verdicts[0])
            for class_id, tally in enumerate(present)
            for image, confidence, verdicts in zip(
                tally.candidate_images, tally.confidences, tally.verdicts, strict=True
            )
            if verdicts[0] >= 0
        ]
        objects = [(n, image) for n, tally in enumerate(present) for image in tally.object_images]
        return cls.from_columns(*np.reshape(candidates, (-1, 4)).T, *np.reshape(objects, (-1, 2)).T)

    @classmethod
    def from_columns(
        cls,
        class_ids: Any,
        images: Any,
        confidences: Any,
        hits: Any,
        object_class_ids: Any,
        object_images: Any,
    ) -> "Ranking":
        """From lists or arrays in any order, such as those of `as_json`."""
        order = np.lexsort((images, np.negative(confidences), class_ids))
        return cls(
            np.asarray(class_ids, np.int64)[order],
            np.asarray(images, np.int64)[order],
            np.asarray(confidences, float)[order],
            np.asarray(hits, np.int64)[order],
            np.asarray(object_class_ids, np.int64),
            np.asarray(object_images, np.int64),
        )

    def as_json(self) -> dict[str, list[Any]]:
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}

    def ap50(self, groups: Array, counts: Array) -> Array:
        """(resamples,): AP50 from 0 to 1, or NaN for a resample without objects.

        groups : (images,) the number of each image's group
        counts : (resamples, groups) how often each group is in each resample
        """
        values = _ap50(
            self.class_ids,
            groups[self.images],
            self.hits,
            self.object_class_ids,
            groups[self.object_images],
            np.ascontiguousarray(counts, np.int64),
            RECALLS,
        )
        return np.where(values < 0, np.nan, values)

    def interval(self, groups: Array) -> list[float]:
        """The 95 % interval of AP50 in percent, with its variance from a bootstrap of the groups.

        AP50 comes out too high on a small test set, above all with few objects of each class. So
        the lower end is moved down by the estimated bias.

        groups : (images,) the number of each image's group, from 0
        """
        estimate, resampled = self._observed(), self._bootstrapped(groups)
        # Each class counts alike, so the objects of a rare class weigh more.
        shares = 1 / np.bincount(self.object_class_ids)[self.object_class_ids]
        weights = np.bincount(groups[self.object_images], shares)
        low, high = grouped_wilson_interval(estimate, float(np.nanvar(resampled)), weights)
        bias = float(np.nanmean(resampled)) - estimate + self._bias_of_small_classes()
        return [max(low - 100 * max(bias, 0), 0.0), high]

    def _observed(self) -> float:
        images = max(self.images.max(initial=0), self.object_images.max()) + 1
        return float(self.ap50(np.zeros(images, np.int64), np.ones((1, 1)))[0])

    def _bootstrapped(self, groups: Array) -> Array:
        count = int(groups.max()) + 1
        if count < 2:
            return np.array([self._observed()])

        def of_resamples(drawn: Array, axis: int) -> Array:
            rows = np.atleast_2d(drawn).astype(np.int64)
            counts = np.array([np.bincount(row, minlength=count) for row in rows])
            return self.ap50(groups, counts).reshape(drawn.shape[:-1])

        with warnings.catch_warnings():  # about SciPy's own interval, which is not used
            warnings.simplefilter("ignore", stats.DegenerateDataWarning)
            return stats.bootstrap(
                (np.arange(count),),
                of_resamples,
                vectorized=True,
                n_resamples=_BOOTSTRAP_RESAMPLES,
                batch=batch_size(count),
                method="percentile",
                random_state=np.random.default_rng(0),
            ).bootstrap_distribution

    def _bias_of_small_classes(self) -> float:
        """How much AP50 rises when all classes pooled are dealt into random ones of these sizes."""
        rng, objects, hits = np.random.default_rng(0), self.object_class_ids, self.hits > 0

        def relabelled(class_ids: Array, object_class_ids: Array) -> float:
            columns = vars(self) | {"class_ids": class_ids, "object_class_ids": object_class_ids}
            return Ranking.from_columns(**columns)._observed()

        def shuffled() -> float:
            class_ids = rng.choice(objects, len(hits))
            class_ids[hits] = rng.permutation(objects)[: hits.sum()]
            return relabelled(class_ids, objects)

        pooled = relabelled(np.zeros_like(self.class_ids), np.zeros_like(objects))
        return float(np.mean([shuffled() for _ in range(_CLASS_SHUFFLES)])) - pooled


def interleaved(first: Ranking, second: Ranking) -> Ranking:
    """Two detectors' rankings of one test set as one, with image n as 2n and as 2n + 1."""

    def column(name: str) -> Array:
        a, b = getattr(first, name), getattr(second, name)
        return np.concatenate([2 * a, 2 * b + 1] if name.endswith("images") else [a, b])

    return Ranking.from_columns(*(column(field.name) for field in fields(Ranking)))


def batch_size(groups: int) -> int:
    """How many resamples of that many groups to compute at once."""
    return max(1, _BATCH_VALUES // groups)


@kernel
def _ap50(
    class_ids: Array,
    groups: Array,
    hits: Array,
    object_class_ids: Array,
    object_groups: Array,
    counts: Array,
    recalls: Array,
) -> Array:
    """The fast path of `Tally.curves`, in which each candidate and object counts `counts` times.

    A resample without objects gets -1, as compiled loops may assume that there is no NaN.
    """
    classes = object_class_ids.max() + 1
    starts = np.searchsorted(class_ids, np.arange(classes + 1))
    result = np.empty(len(counts))
    true_positives, precisions = np.empty(len(hits), np.int64), np.empty(len(hits))
    for resample, count in enumerate(counts):
        objects = np.zeros(classes, np.int64)
        for index, class_id in enumerate(object_class_ids):
            objects[class_id] += count[object_groups[index]]
        total = 0.0
        for class_id in np.flatnonzero(objects):
            points = right = reported = 0  # the precision-recall curve has a point at each hit
            for index in range(starts[class_id], starts[class_id + 1]):
                times = count[groups[index]]
                reported += times
                if hits[index] and times:
                    right += times
                    true_positives[points], precisions[points] = right, right / reported
                    points += 1
            best = 0.0  # the highest precision at this recall or beyond
            for recall in recalls[::-1]:
                while points and true_positives[points - 1] / objects[class_id] >= recall:
                    points -= 1
                    best = max(best, precisions[points])
                total += best
        present = np.count_nonzero(objects)
        result[resample] = total / (present * len(recalls)) if present else -1.0
    return result
