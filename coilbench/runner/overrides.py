"""Parsing `KEY=VALUE` arguments into settings."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from coilbench.checks.errors import UserError
from coilbench.runner.catalogue import Catalogue

MAX_JOBS = 10_000
_PATH_NAMES = ("train", "test", "photos", "source", "root", "path", "folder")
_PATH_LISTS = ("dataset.train", "dataset.test")  # these take [A,B] too
_MODEL_PATHS = ("model.source", "model.backgrounds", "model.negatives")


@dataclass(frozen=True)
class Setting:
    """One key and its value.

    new : allows a key that the config lacks, as Hydra's `+` does
    literal : neither `${...}` nor `~` in the value is expanded
    """

    key: str
    value: Any
    new: bool = False
    literal: bool = False

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


def is_path(key: str) -> bool:
    """Whether a key's value is a path, which is taken as typed and not parsed by Hydra."""
    group, name = key.partition(".")[0], key.rpartition(".")[2]
    of_data = group in ("dataset", "features") and name in _PATH_NAMES
    return name.endswith("_dir") or of_data or key in _MODEL_PATHS


def key_of(argument: str) -> str:
    """The key of a `KEY=VALUE` argument, without any leading `+`."""
    return argument.partition("=")[0].lstrip("+")


def alternatives(argument: str, catalogue: Catalogue) -> list[Setting]:
    """One setting for each value of an argument, so two for `seed=0,1`."""
    key, text = key_of(argument), argument.partition("=")[2]
    if "=" not in argument or not key:
        raise UserError(f"'{argument}' is not of the form KEY=VALUE, as in model=usgmrf.")
    if is_path(key) and not text.startswith("choice("):
        values: list[Any] = [parse_paths(text) if key in _PATH_LISTS else _parse_path(text)]
    else:
        values = _parse(key, text, catalogue)
    return [Setting(key, value, new=argument.startswith("+")) for value in values]


def parse_paths(text: str) -> str | list[str] | None:
    """A path as it is typed, or the paths in `[A,B]`. There, quotes protect a comma in a path."""
    if not (text.startswith("[") and text.endswith("]")) or os.path.lexists(text):
        return _parse_path(text)
    items = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", text[1:-1])
    if not (paths := [path for item in items if (path := _parse_path(item.strip()))]):
        raise UserError(f"The list {text} names no path.")
    return paths


def _parse_path(text: str) -> str | None:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else None if text in ("null", "") else text


def _parse(key: str, text: str, catalogue: Catalogue) -> list[Any]:
    """The values that a text stands for in Hydra's override grammar."""
    try:
        override = OverridesParser.create().parse_overrides([f"key={text}"])[0]
    except HydraException as error:
        raise UserError(
            f"Cannot read the value in {key}={text}. Write a list as [1,2], and put text that has "
            f"special characters in quotes: \"{key}='text'\"."
        ) from error
    if not override.is_sweep_override():
        return [override.value()]
    if override.is_interval_sweep():
        raise UserError(f"{key}={text} has no end of values. Use a,b,c or range(start,stop,step).")
    value: Any = override.value()
    if hasattr(value, "filter"):  # glob(...)
        return value.filter(list(catalogue.files(key)))
    values = itertools.islice(override.sweep_iterator(), MAX_JOBS + 1)
    return [getattr(item, "text", item) for item in values]


def expand(arguments: Sequence[str], catalogue: Catalogue) -> list[list[Setting]]:
    """The settings of each job: every combination of the arguments' alternatives."""
    choices = [alternatives(argument, catalogue) for argument in arguments]
    jobs = [list(job) for job in itertools.islice(itertools.product(*choices), MAX_JOBS + 1)]
    if not 0 < len(jobs) <= MAX_JOBS:
        raise UserError(f"A sweep must have from 1 to {MAX_JOBS:,} jobs.")
    return jobs


def single(arguments: Sequence[str], catalogue: Catalogue) -> list[Setting]:
    """The settings of one run. An argument with several values is refused."""
    for argument in arguments:
        if len(alternatives(argument, catalogue)) != 1:
            raise UserError(
                f"{argument} gives several values. `coilbench run -m` sweeps over them; "
                "a list is written [a,b]."
            )
    return expand(arguments, catalogue)[0]
