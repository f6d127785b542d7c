"""Teaching: adding training images to the classes that a model has, which at first are none."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.compute.parallel import thread_map
from coilbench.models.base import HIDDEN
from coilbench.models.dino.detector import Detector, SearchOptions
from coilbench.models.dino.encoder import TokenEncoder
from coilbench.models.dino.gallery import ClassEntry, Gallery, View
from coilbench.models.dino.hard_negatives import false_positives, suppressing_classes
from coilbench.models.dino.rgba import in_grey
from coilbench.models.dino.views import ViewExtractor
from coilbench.models.dino.weights import TrainedWeights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaughtClasses:
    """All that a model has learnt about a user's objects.

    known : the entries by label, in the order of the labels
    origins : for each view of each of those, the index of its training image
    negatives, mined : the hidden classes from photos of look-alikes, and from false positives
    scan_scores : see `ViewExtractor`
    """

    known: dict[Any, ClassEntry] = field(default_factory=dict)
    origins: dict[Any, list[int]] = field(default_factory=dict)
    negatives: list[ClassEntry] = field(default_factory=list)
    mined: list[ClassEntry] = field(default_factory=list)
    scan_scores: list[float] = field(default_factory=list)

    @property
    def entries(self) -> list[ClassEntry]:
        return [*self.known.values(), *self.negatives, *self.mined]

    def without(self, labels: Collection[str]) -> "TaughtClasses":
        """The same without some classes."""
        known = {label: entry for label, entry in self.known.items() if str(label) not in labels}
        kept = replace(self, known=known, origins={label: self.origins[label] for label in known})
        return replace(kept, negatives=[], mined=[]) if HIDDEN in labels else kept


def teach(
    taught: TaughtClasses, images: ViewExtractor, weights: TrainedWeights, options: SearchOptions
) -> TaughtClasses:
    """Return what has been `taught` together with what the training `images` show."""
    earlier, encoder, n_jobs = set(taught.known), images.encoder, images.n_jobs
    negatives = images.negatives()
    for label, entry in taught.known.items():
        if len(_unseen(negatives, entry.views)) < len(negatives):
            raise UserError(
                f"One of the negatives is a reference of the class '{label}'.\n"
                "Take it out of them, or remove that class."
            )
    taught = _with_known_objects(taught, images)
    if not taught.known:
        raise UserError("The training set has no image with an object in it.")
    count, known_views = len(taught.known), [v for e in taught.known.values() for v in e.views]

    def as_hidden(views: list[View]) -> list[ClassEntry]:
        """With grey references, photos are searched in grey, so their look-alikes are too."""
        if all(view.is_grey for view in known_views):
            views = [replace(view, image=in_grey(view.image)) for view in views]
        others = [entry.views[0] for entry in taught.negatives + taught.mined]
        return describe_classes([[view] for view in _unseen(views, others)], encoder, n_jobs)

    if (taught.negatives or taught.mined) and (new := set(taught.known) - earlier):
        detector = Detector(encoder, weights, Gallery(list(taught.known.values())))
        taught = _without_mined_objects_of(new, taught, detector, options)
    taught = replace(taught, negatives=taught.negatives + as_hidden(negatives))
    detector = Detector(encoder, weights, Gallery(taught.entries, count))
    find = cache(partial(detector.find, options=options))
    wrong = false_positives(images.pictures, images.annotations, find, n_jobs)
    if mined := as_hidden(images.boxes(wrong)):
        log.info("%d false positives in the training images become hidden classes", len(mined))
    mistaken = suppressing_classes(images.pictures, images.annotations, find)
    numbered = enumerate(taught.mined, count + len(taught.negatives))
    kept = [entry for class_id, entry in numbered if class_id not in mistaken]
    return replace(taught, mined=kept + mined, scan_scores=images.scan_scores)


def describe_classes(
    views: Sequence[list[View]], encoder: TokenEncoder, n_jobs: int | None
) -> list[ClassEntry]:
    """Describe the views of each class."""
    return thread_map(partial(ClassEntry.describe, encoder=encoder), views, n_jobs, "Describing")


def _with_known_objects(taught: TaughtClasses, images: ViewExtractor) -> TaughtClasses:
    """Add the images' objects as views. Only the classes that gain one are described again."""
    first_index = 1 + max(map(max, taught.origins.values()), default=-1)
    views = defaultdict(list, {label: list(entry.views) for label, entry in taught.known.items()})
    origins = defaultdict(list, {label: list(each) for label, each in taught.origins.items()})
    changed = {}
    for (index, annotation), view in images.known_objects(taught.known):
        label = annotation.label
        if _unseen([view], views[label]):
            views[label].append(view)
            origins[label].append(first_index + index)
            changed[label] = views[label]
    described = describe_classes(list(changed.values()), images.encoder, images.n_jobs)
    known = taught.known | dict(zip(changed, described, strict=True))
    return replace(taught, known={label: known[label] for label in sorted(known)}, origins=origins)


def _unseen(views: list[View], others: list[View]) -> list[View]:
    """Those of the views that are not a copy of one of the `others`."""
    seen = {view.image.tobytes() for view in others}
    return [view for view in views if view.image.tobytes() not in seen]


def _without_mined_objects_of(
    labels: set[Any], taught: TaughtClasses, detector: Detector, options: SearchOptions
) -> TaughtClasses:
    """Drop the mined hidden classes that show an object of a new class, as they would suppress it.

    The negatives stay, since the user has said that they must never be reported.

    detector : has the known classes alone
    """

    def new_class_of(entry: ClassEntry) -> Any:
        best = detector.classify(entry.views[0], options)
        label = list(taught.known)[best.class_id]
        return label if label in labels and best.log_odds > 0 else None

    for label in sorted(set(map(new_class_of, taught.negatives)) - {None}):
        log.warning(
            "An earlier negative looks like the new class '%s', and competes with it. If it shows "
            "that object, add --remove '%s', and give the other negatives again.",
            *(label, HIDDEN),
        )
    kept = [entry for entry in taught.mined if new_class_of(entry) is None]
    if dropped := len(taught.mined) - len(kept):
        log.info("%d hidden classes show a new class, and are dropped", dropped)
    return replace(taught, mined=kept)
