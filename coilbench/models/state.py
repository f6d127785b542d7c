"""How a model declares what it has learnt, so that it can be stored and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Stored:
    """Declares one value of a fitted model.

    For example, `Stored(np.integer, ("views",), "classes")` is an integer array with an entry for
    each view, and each entry is the index of a class.

    kind : the value's type. For an array it is the dtype, and for a dict a `State` of its entries.
    shape : an array's shape. A name stands for a length that must be the same wherever it appears.
    indexes : a named length; the array's values must be valid indices below it
    grouped : the indices must also be sorted, and each one below that length must occur
    equals : a named length, which this integer must equal
    attribute : the model's attribute that holds it; by default, its stored name followed by `_`
    """

    kind: "type | State"
    shape: tuple[str | int, ...] | None = None
    indexes: str | None = None
    grouped: bool = False
    equals: str | None = None
    attribute: str | None = None


State = Mapping[str, Stored]
"""A model's stored values, by their names in a run's files. These names must never change."""

CLASSES: State = {"classes": Stored(np.generic, ("classes",))}


def check_state(values: Mapping[str, Any], declared: State, lengths: dict[str, int]) -> None:
    """Raise a `ValueError` unless the loaded `values` are as `declared`.

    The compiled loops do not check bounds, so a damaged file must be caught here.

    lengths : the named lengths that are known so far. Those first seen in `values` are added.
    """
    for name, part in declared.items():
        if name not in values:
            raise ValueError(f"it lacks its {name}")
        value = values[name]
        if isinstance(part.kind, Mapping):
            check_state(value, part.kind, lengths)
        elif not _has_type_and_shape(value, part, lengths):
            raise ValueError(f"its {name} does not fit the rest")
        elif part.equals and value != lengths[part.equals]:
            raise ValueError(f"its {name} does not fit its arrays")
        elif part.indexes and not _is_index(value, lengths[part.indexes], part.grouped):
            raise ValueError(f"its {name} does not fit its {part.indexes}")


def _has_type_and_shape(value: Any, part: Stored, lengths: dict[str, int]) -> bool:
    assert isinstance(part.kind, type)
    if part.shape is None:
        return isinstance(value, int | float if part.kind is float else part.kind)
    if not (isinstance(value, np.ndarray) and np.issubdtype(value.dtype, part.kind)):
        return False
    return len(part.shape) == value.ndim and all(
        length == (lengths.setdefault(wanted, length) if isinstance(wanted, str) else wanted)
        for wanted, length in zip(part.shape, value.shape, strict=True)
    )


def _is_index(values: Any, length: int, grouped: bool) -> bool:
    if grouped and (len(np.unique(values)) != length or (np.diff(values) < 0).any()):
        return False
    return bool(((values >= 0) & (values < length)).all())
