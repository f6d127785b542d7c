"""How a model declares what it has learnt, so that it can be stored and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Stored:
    """One part of a fitted model.

    kind : its type, or for an array the type of its elements, or for a dict its own parts
    shape : an array's. A name stands for a length that is the same wherever the name appears.
    indexes : the name of the length that its values lie below
    grouped : its values rise, and leave out none below that length
    equals : for a whole number, the name of the length that it repeats
    attribute : where the model keeps it; by default its name, with a `_` after it
    """

    kind: "type | State"
    shape: tuple[str | int, ...] | None = None
    indexes: str | None = None
    grouped: bool = False
    equals: str | None = None
    attribute: str | None = None


State = Mapping[str, Stored]
"""A model's parts, by the names that they have in a run's files. These names never change."""

CLASSES: State = {"classes": Stored(np.generic, ("classes",))}


def check_state(values: Mapping[str, Any], declared: State, lengths: dict[str, int]) -> None:
    """Raise a `ValueError` unless the values are as declared: compiled loops trust them.

    lengths : the named lengths met so far, to which those of `values` are added
    """
    for name, part in declared.items():
        if name not in values:
            raise ValueError(f"it lacks its {name}")
        value = values[name]
        if isinstance(part.kind, Mapping):
            check_state(value, part.kind, lengths)
        elif not (_has_kind(value, part) and _has_shape(value, part, lengths)):
            raise ValueError(f"its {name} does not fit the rest")
        elif part.equals and value != lengths[part.equals]:
            raise ValueError(f"its {name} does not fit its arrays")
        elif part.indexes and not _is_index(value, lengths[part.indexes], part.grouped):
            raise ValueError(f"its {name} does not fit its {part.indexes}")


def _has_kind(value: Any, part: Stored) -> bool:
    assert isinstance(part.kind, type)
    if part.shape is None:
        return isinstance(value, int | float if part.kind is float else part.kind)
    return isinstance(value, np.ndarray) and np.issubdtype(value.dtype, part.kind)


def _has_shape(value: Any, part: Stored, lengths: dict[str, int]) -> bool:
    if part.shape is None:
        return True
    return len(part.shape) == value.ndim and all(
        length == (lengths.setdefault(wanted, length) if isinstance(wanted, str) else wanted)
        for wanted, length in zip(part.shape, value.shape, strict=True)
    )


def _is_index(values: Any, length: int, grouped: bool) -> bool:
    inside = bool(((values >= 0) & (values < length)).all())
    if not grouped:
        return inside
    return inside and len(np.unique(values)) == length and bool((np.diff(values) >= 0).all())
