"""Checking a component's settings against the type annotations of its dataclass fields."""

import math
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from coilbench.checks.errors import UserError


@dataclass(frozen=True)
class Between:
    """The closed range of a numeric setting, as in `Annotated[int, Between(2, 128)]`."""

    low: float
    high: float = math.inf

    def __str__(self) -> str:
        if math.isinf(self.high):
            return f"of at least {self.low:g}"
        return f"from {self.low:g} to {self.high:.10g}"


Count = Annotated[int, Between(1)]
NonNegativeInt = Annotated[int, Between(0)]
Positive = Annotated[float, Between(1e-9)]
NonNegative = Annotated[float, Between(0)]
UnitInterval = Annotated[float, Between(0, 1)]
Bits = Annotated[int, Between(9, 16)]

_TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    str: "text",
    bool: "true or false",
    type(None): "null",
}


def check_settings(component: Any, prefix: str, keys: Mapping[str, str] | None = None) -> None:
    """Raise a `UserError` for the first field whose value does not match its annotation.

    It checks `int`, `float`, `str`, `bool`, `None`, `Literal`, `Between`, and unions and non-empty
    sequences of those. Other annotations, and components that are not dataclasses, always pass.

    prefix : goes before the field's name in the message, such as "model."
    keys : the config key of each field that has another name in the config
    """
    if not is_dataclass(component):
        return
    hints = get_type_hints(type(component), include_extras=True)
    for field in fields(component):
        value, hint = getattr(component, field.name), hints[field.name]
        if not _matches(value, hint):
            key = (keys or {}).get(field.name, field.name)
            raise UserError(f"{prefix}{key} must be {_describe(hint)}, not {value!r}.")


def _matches(value: Any, hint: Any) -> bool:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _matches(value, args[0]) and args[1].low <= value <= args[1].high
    if origin in (Union, types.UnionType):
        return any(_matches(value, arg) for arg in args)
    if origin is Literal:
        return isinstance(value, str) and value in args
    if origin is Sequence:
        listed = isinstance(value, list | tuple | np.ndarray) and len(value) > 0
        return listed and all(_matches(item, args[0]) for item in value)
    if hint in (int, float):
        kind = Integral if hint is int else Real
        return isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(value)
    return isinstance(value, hint) if hint in _TYPE_NAMES else True


def _describe(hint: Any) -> str:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return f"{_describe(args[0])} {args[1]}"
    if origin in (Union, types.UnionType):
        return ", or ".join(_describe(arg) for arg in args)
    if origin is Literal:
        return args[0] if len(args) == 1 else "one of " + ", ".join(args)
    if origin is Sequence:
        return f"a list in which each is {_describe(args[0])}"
    return _TYPE_NAMES.get(hint, str(hint))
