"""The flat arrays in which a run stores the views and the gallery.

The views are what a run must keep, as any release can rebuild the gallery from them. The gallery is
stored only to save that time, and is used only if its `described_by` is still current.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from coilbench.models.dino.encoder import EARLY_WIDTH, IDENTITY_WIDTH
from coilbench.models.dino.gallery import METHOD_VERSION, ClassEntry, View
from coilbench.models.dino.prototypes import GEOMETRY_FEATURES, PROTOTYPES, Prototypes
from coilbench.models.dino.rgba import object_mask
from coilbench.models.dino.templates import Template, Variant
from coilbench.models.dino.tokens import COLOUR_CHANNELS, COLOUR_FEATURES
from coilbench.models.state import State, Stored, check_state
from coilbench.picture import Array
from coilbench.vision.sift import DESCRIPTOR_LENGTH, SiftFeatures

VIEWS_STATE: State = {
    "shapes": Stored(np.integer, ("views", 2)),
    "pixels": Stored(np.uint8, ("pixels", 4)),
    "keypoint_views": Stored(np.integer, ("keypoints",), "views"),
    "points": Stored(np.float32, ("keypoints", 2)),
    "descriptors": Stored(np.uint8, ("keypoints", DESCRIPTOR_LENGTH)),
}

_GALLERY_STATE: State = {  # an entry is a known class or a hidden one
    "aspects": Stored(np.floating, ("templates",)),
    "template_classes": Stored(np.integer, ("templates",), "entries", grouped=True),
    "view_ids": Stored(np.integer, ("templates",), "views"),
    "variants": Stored(np.floating, ("templates", 2)),
    "box_tokens": Stored(np.float32, ("templates", 2)),
    "token_templates": Stored(np.integer, ("tokens",), "templates", grouped=True),
    "quantised": Stored(np.int8, ("tokens", EARLY_WIDTH + IDENTITY_WIDTH)),
    "coverage": Stored(np.floating, ("tokens",)),
    "positions": Stored(np.floating, ("tokens", 2)),
    "colours": Stored(np.floating, ("tokens", COLOUR_FEATURES)),
    "prototypes": Stored(
        {
            "tokens": Stored(np.floating, ("entries", PROTOTYPES, EARLY_WIDTH)),
            "geometry": Stored(np.floating, ("entries", PROTOTYPES, GEOMETRY_FEATURES)),
            "colours": Stored(np.floating, ("entries", PROTOTYPES, COLOUR_CHANNELS)),
        }
    ),
}

_MAX_STORED_SIDE = 4096  # pixels, of a view; far above what any release stores
_TOKEN_FIELDS = "quantised", "coverage", "positions", "colours"  # of a `Template`


def pack_views(views: Sequence[View]) -> dict[str, Array]:
    """Return the arrays of `VIEWS_STATE`."""
    return {
        "shapes": np.array([view.image.shape[:2] for view in views]),
        "pixels": np.vstack([view.image.reshape(-1, 4) for view in views]),
        "keypoint_views": _owners(view.keypoints.points for view in views),
        "points": np.vstack([view.keypoints.points for view in views]),
        "descriptors": np.vstack([view.keypoints.descriptors for view in views]),
    }


def unpack_views(arrays: dict[str, Array]) -> list[View]:
    """The inverse of `pack_views`."""
    shapes = arrays["shapes"]
    pixels = np.split(arrays["pixels"], np.cumsum(shapes.prod(axis=1))[:-1])
    points, descriptors = (
        _split(arrays[name], arrays["keypoint_views"], len(shapes))
        for name in ("points", "descriptors")
    )
    return [
        View(flat.reshape(*shape, 4), SiftFeatures(*keypoints))
        for flat, shape, *keypoints in zip(pixels, shapes, points, descriptors, strict=True)
    ]


def pack_entries(entries: Sequence[ClassEntry], described_by: str) -> dict[str, Any]:
    """Return the entries as arrays, without their views.

    described_by : identifies the weights and the method that made them
    """
    templates = [each for entry in entries for each in entry.templates]
    prototypes = zip(*(entry.prototypes for entry in entries), strict=True)
    return {
        "described_by": described_by,
        "template_classes": _owners(entry.templates for entry in entries),
        "view_ids": np.concatenate([entry.view_ids for entry in entries]),
        "variants": np.array([each for entry in entries for each in entry.variants], float),
        "box_tokens": np.array([each.box_tokens for each in templates]),
        "aspects": np.array([each.aspect for each in templates]),
        "token_templates": _owners(each.coverage for each in templates),
        **{name: np.concatenate([getattr(t, name) for t in templates]) for name in _TOKEN_FIELDS},
        "prototypes": dict(zip(Prototypes._fields, map(np.array, prototypes), strict=True)),
    }


def unpack_entries(arrays: dict[str, Any], views: Sequence[list[View]]) -> list[ClassEntry]:
    """The inverse of `pack_entries`, given the views of each class. It copies no tokens."""
    count = len(arrays["aspects"])
    columns = [_split(arrays[name], arrays["token_templates"], count) for name in _TOKEN_FIELDS]
    templates = list(map(Template, *columns, arrays["box_tokens"], arrays["aspects"].tolist()))
    variants = [Variant(angle, bool(mirrored)) for angle, mirrored in arrays["variants"].tolist()]
    by_class = (
        _split(each, arrays["template_classes"], len(views))
        for each in (templates, arrays["view_ids"], variants)
    )
    prototypes = map(Prototypes, *(arrays["prototypes"][name] for name in Prototypes._fields))
    return list(map(ClassEntry, views, *by_class, prototypes))


def check_stored(
    views: dict[str, Array], gallery: dict[str, Any], class_ids: Array, classes: int
) -> None:
    """Raise a `ValueError` unless a run's views and gallery agree, and are safe to search with.

    A gallery of another `METHOD_VERSION` is not checked, as it is never used.

    views : arrays that already have the types and shapes of `VIEWS_STATE`
    class_ids : the class of each of the leading views. Each further view is a hidden class.
    classes : the number of known classes
    """
    _check_views(views)
    count, views_per_class = len(views["shapes"]), np.bincount(class_ids, minlength=classes)
    if not classes or count < len(class_ids) or not views_per_class.all():
        raise ValueError("one of its classes has no view")
    described_by = gallery.get("described_by", "")
    if not isinstance(described_by, str):
        raise ValueError("its gallery does not say what described it")
    if described_by.startswith(f"{METHOD_VERSION} "):
        hidden = np.ones(count - len(class_ids), int)
        _check_gallery(gallery, np.concatenate([views_per_class, hidden]))


def _check_views(arrays: dict[str, Array]) -> None:
    shapes, owners = arrays["shapes"], arrays["keypoint_views"]
    in_range = ((shapes >= 1) & (shapes <= _MAX_STORED_SIDE)).all()
    if not (len(shapes) and in_range and shapes.prod(axis=1).sum() == len(arrays["pixels"])):
        raise ValueError("its views' shapes do not fit their pixels")
    if (owners[1:] < owners[:-1]).any() or not np.isfinite(arrays["points"]).all():
        raise ValueError("its keypoints do not fit its views")
    if not all(object_mask(view.image).any() for view in unpack_views(arrays)):
        raise ValueError("one of its views is wholly transparent")


def _check_gallery(arrays: dict[str, Any], views_per_entry: Array) -> None:
    lengths = {"entries": len(views_per_entry), "views": int(views_per_entry.max())}
    check_state(arrays, _GALLERY_STATE, lengths)
    if (arrays["view_ids"] >= views_per_entry[arrays["template_classes"]]).any():
        raise ValueError("its templates do not fit its views")
    positive = [arrays[name] for name in ("aspects", "box_tokens", "coverage")]
    others = [arrays[name] for name in ("variants", "positions", "colours")]
    others += [arrays["prototypes"][name] for name in Prototypes._fields]
    is_finite = all(np.isfinite(each).all() for each in positive + others)
    if not (is_finite and all((each > 0).all() for each in positive)):
        raise ValueError("its gallery holds values that are out of range")


def _owners(groups: Iterable[Any]) -> Array:
    """For each item of the concatenated groups, the index of its group."""
    lengths = [len(group) for group in groups]
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def _split(items: Any, owners: Array, count: int) -> list[Any]:
    """Undo a concatenation of `count` groups, given its `_owners`."""
    starts = np.searchsorted(owners, np.arange(count + 1)).tolist()
    return [items[starts[number] : starts[number + 1]] for number in range(count)]
