"""AP50 on resampled test sets, for its confidence interval and for significance tests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coilbench.compute.compiled import kernel
from coilbench.compute.parallel import chunks
from coilbench.evaluation.average_precision import RECALL_LEVELS, ClassMatches
from coilbench.evaluation.intervals import grouped_wilson_interval
from coilbench.evaluation.matching import IGNORED
from coilbench.picture import Array

_BOOTSTRAP_RESAMPLES = 999  # which gives the standard error to about 2 %
_CLASS_SHUFFLES = 20  # which gives the bias to about a point of AP50, where it is largest
_MAX_BATCH_VALUES = 2_000_000  # resamples × groups that are held in memory at once


@dataclass(frozen=True)
class Ranking:
    """All that AP50 depends on: a detector's candidates and the ground-truth objects, as columns.

    The candidates are sorted by class, and then by falling confidence. Those on ignored regions,
    and those of classes without objects, are left out. The fields' names are keys in details.json.

    class_ids, images, confidences : (candidates,) each candidate's class, image and confidence
    hits : (candidates,) 1 for a true positive at IoU 0.5, and 0 for a false positive
    object_class_ids, object_images : (objects,) each object's class and image
    """

    class_ids: Array
    images: Array
    confidences: Array
    hits: Array
    object_class_ids: Array
    object_images: Array

    @classmethod
    def of(cls, by_class: Mapping[str, ClassMatches]) -> "Ranking":
        """Build it from `matches_by_class`. Classes are numbered in the order of their labels."""
        classes = [by_class[label] for label in sorted(by_class) if by_class[label].object_images]
        candidates = [
            (class_id, image, confidence, status[0])
            for class_id, matches in enumerate(classes)
            for image, confidence, status in matches.candidates
            if status[0] != IGNORED
        ]
        objects = [(n, image) for n, each in enumerate(classes) for image in each.object_images]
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
        """Build it from lists or arrays, such as those of `as_json`, with rows in any order."""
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
        """The columns as lists, by name."""
        return {name: column.tolist() for name, column in vars(self).items()}

    def ap50(self, groups: Array, counts: Array) -> Array:
        """Compute AP50 on resamples of the test set.

        groups : int (images,) the group of each image, numbered from 0
        counts : (resamples, groups) how often each group occurs in each resample

        Returns (resamples,): AP50 from 0 to 1, or NaN for a resample without objects.
        """
        values = _resampled_ap50(
            self.class_ids,
            groups[self.images],
            self.hits,
            self.object_class_ids,
            groups[self.object_images],
            np.ascontiguousarray(counts, np.int64),
            RECALL_LEVELS,
        )
        return np.where(values < 0, np.nan, values)

    def interval(self, groups: Array) -> list[float]:
        """The 95 % interval of AP50, as [low, high] in percent, from a bootstrap of the groups.

        AP50 is biased upwards on a small test set, above all with few objects of each class, so the
        lower end is moved down by the estimated bias.

        groups : int (images,) the group of each image, numbered from 0
        """
        estimate, resampled = self._observed_ap50(), self._bootstrap(groups)
        # Every class counts equally in AP50, so the objects of a rare class weigh more.
        object_weights = 1 / np.bincount(self.object_class_ids)[self.object_class_ids]
        group_weights = np.bincount(groups[self.object_images], object_weights)
        low, high = grouped_wilson_interval(estimate, float(np.nanvar(resampled)), group_weights)
        bias = float(np.nanmean(resampled)) - estimate + self._small_class_bias()
        return [max(low - 100 * max(bias, 0), 0.0), high]

    def _observed_ap50(self) -> float:
        images = max(self.images.max(initial=0), self.object_images.max()) + 1
        return float(self.ap50(np.zeros(images, np.int64), np.ones((1, 1)))[0])

    def _bootstrap(self, groups: Array) -> Array:
        """(resamples,): AP50 of test sets whose groups are drawn with replacement."""
        count = int(groups.max()) + 1
        if count < 2:
            return np.array([self._observed_ap50()])
        rng, values = np.random.default_rng(0), []
        for batch in chunks(range(_BOOTSTRAP_RESAMPLES), batch_size(count)):
            counts = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in batch]
            values.append(self.ap50(groups, np.array(counts)))
        return np.concatenate(values)

    def _small_class_bias(self) -> float:
        """Estimate how much AP50 gains merely because each class has few objects.

        The estimate is AP50 with the objects and candidates assigned at random to classes of the
        true sizes, less AP50 with all of them pooled into one class.
        """
        rng, objects, matched = np.random.default_rng(0), self.object_class_ids, self.hits > 0

        def relabelled_ap50(class_ids: Array, object_class_ids: Array) -> float:
            columns = vars(self) | {"class_ids": class_ids, "object_class_ids": object_class_ids}
            return Ranking.from_columns(**columns)._observed_ap50()

        def shuffled_ap50() -> float:
            class_ids = rng.choice(objects, len(matched))
            class_ids[matched] = rng.permutation(objects)[: matched.sum()]
            return relabelled_ap50(class_ids, objects)

        pooled = relabelled_ap50(np.zeros_like(self.class_ids), np.zeros_like(objects))
        return float(np.mean([shuffled_ap50() for _ in range(_CLASS_SHUFFLES)])) - pooled


def interleaved(first: Ranking, second: Ranking) -> Ranking:
    """Merge two detectors' rankings of one test set, for a permutation test.

    Image n becomes image 2n for the first detector, and 2n + 1 for the second. The `counts` of
    `Ranking.ap50` can then pick either detector's result for each group.
    """

    def column(name: str) -> Array:
        a, b = getattr(first, name), getattr(second, name)
        return np.concatenate([2 * a, 2 * b + 1] if name.endswith("images") else [a, b])

    return Ranking.from_columns(*map(column, vars(first)))


def batch_size(groups: int) -> int:
    """How many resamples of a test set with this many groups to compute at once."""
    return max(1, _MAX_BATCH_VALUES // groups)


@kernel
def _resampled_ap50(
    class_ids: Array,
    groups: Array,
    is_true_positive: Array,
    object_class_ids: Array,
    object_groups: Array,
    counts: Array,
    recall_levels: Array,
) -> Array:
    """The AP50 of `box_figures`, with each candidate and object repeated as `counts` says.

    A resample without objects gets -1, because compiled loops may assume that there is no NaN.
    """
    classes = object_class_ids.max() + 1
    starts = np.searchsorted(class_ids, np.arange(classes + 1))
    result = np.empty(len(counts))
    recalled, precisions = np.empty(len(class_ids), np.int64), np.empty(len(class_ids))
    for resample, count in enumerate(counts):
        objects = np.zeros(classes, np.int64)
        for index, class_id in enumerate(object_class_ids):
            objects[class_id] += count[object_groups[index]]
        total = 0.0
        for class_id in np.flatnonzero(objects):
            # The precision-recall curve has a point at each true positive.
            points = true_positives = detections = 0
            for index in range(starts[class_id], starts[class_id + 1]):
                repeats = count[groups[index]]
                detections += repeats
                if is_true_positive[index] and repeats:
                    true_positives += repeats
                    recalled[points] = true_positives
                    precisions[points] = true_positives / detections
                    points += 1
            best = 0.0  # the highest precision at this recall or above
            for level in recall_levels[::-1]:
                while points and recalled[points - 1] / objects[class_id] >= level:
                    points -= 1
                    best = max(best, precisions[points])
                total += best
        present = np.count_nonzero(objects)
        result[resample] = total / (present * len(recall_levels)) if present else -1.0
    return result
