"""How the inner loops are compiled, and an exp and a log that the compiler can vectorise.

Numba calls the C library for `exp` and `log` one value at a time, which leaves seven of a
vector unit's eight lanes idle. These are accurate to a few units in float32's last place.

Numba's cache does not notice a change to this file in the loops that use it: delete the
`__pycache__` folders after editing.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy"}
f32: Any = np.float32  # as Any, since inside the loops it stands for a plain machine float


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop that releases the GIL and may assume finite values."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into the loops that call it."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


@inline
def fast_exp(x: Any) -> Any:
    """exp(x) for float32 x below 88; anything under -80 gives exp(-80)."""
    x = max(x, f32(-80))
    twos = np.floor(x * f32(1.4426950408889634) + f32(0.5))
    r = x - twos * f32(0.6931471805599453)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))
    return series * np.int32((np.int32(twos) + 127) << 23).view(f32)


@inline
def fast_log(x: Any) -> Any:
    """log(x) for positive float32 x."""
    bits = f32(x).view(np.int32)
    twos = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # leaves a mantissa from √½ to √2
    mantissa = np.int32(bits - (twos << 23)).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    z = s * s
    series = f32(2) + z * (f32(2 / 3) + z * (f32(2 / 5) + z * f32(2 / 7)))
    return s * series + f32(twos) * f32(0.6931471805599453)
