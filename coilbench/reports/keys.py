"""The keys in which runs differ."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from natsort import natsorted

from coilbench.checks.errors import UserError, short_list, unknown_name
from coilbench.io.files import shortened
from coilbench.runs import places
from coilbench.runs.run import Run

ABSENT = "–"
"""The value of a key that a run does not have, such as another model's."""

_LEADING = ("dataset", "model", "features")
_OF_DATA = re.compile(r"(dataset|subsample|corrupt)(\.|$)|images$")
_NO_BEARING = re.compile(r"^places\.|(^|\.)(data_dir|cache_dir|output_dir|n_jobs)$")


def settings_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Text, with a row for each run, by its position, and a column for each key.

    Beside the config's, `images` is the digest of a user's images and their labels, `code` that of
    the code that ran, and `experiment` the presets.
    """
    table = pd.DataFrame(map(_settings, runs), dtype=object).fillna(ABSENT)
    last = ["images", "code", "seed", "experiment"]
    table = table[[*_LEADING, *table.columns.drop([*_LEADING, *last]), *last]]
    return pd.DataFrame({key: shortened(table[key].tolist()) for key in table}, dtype=object)


def telling_keys(settings: pd.DataFrame, given: Sequence[str] = ()) -> list[str]:
    """Keys that, with the `given`, tell apart all runs that differ in more than their seed.

    A key that follows from earlier ones is left out, as a model's own settings do from its name.
    """
    keys, groups = list(given), _count(settings, given)
    varied = settings.columns[settings.nunique() > 1]
    for key in varied.difference([*given, "seed", "experiment"], sort=False):
        if (finer := _count(settings, [*keys, key])) > groups:
            keys, groups = [*keys, key], finer
    return keys[len(given) :]


def unstated_data_keys(settings: pd.DataFrame, given: Sequence[str]) -> list[str]:
    """The keys of the data in which runs differ, beyond what the `given` keys of the data say.

    With models as a table's rows, they tell that one model was run on other data than another.
    """
    of_data = settings[[key for key in settings if _OF_DATA.match(key)]]
    return telling_keys(of_data, [key for key in given if key in of_data])


def checked(settings: pd.DataFrame, words: Iterable[str]) -> list[str]:
    """The keys that a user typed, perhaps several to a word."""
    keys = [_plain(key.strip()) for word in words for key in word.split(",")]
    for key in keys:
        if key not in settings:
            varied = settings.columns[settings.nunique() > 1]
            ending = [each for each in settings if each.endswith(f".{key}")]
            raise unknown_name("key", key, [*ending, *varied] or settings.columns)
    return keys


def selected(runs: Sequence[Run], conditions: Iterable[str]) -> list[Run]:
    """The runs that meet each KEY=VALUE, or KEY=A,B for either."""
    settings = settings_table(runs)
    kept = pd.Series(True, settings.index)
    for condition in conditions:
        word, equals, text = condition.partition("=")
        if not equals or "," in word:
            raise UserError(f"--where {condition} is not of the form KEY=VALUE.")
        (key,), values = checked(settings, [word]), {text, *text.split(",")}
        numbers = pd.to_numeric(pd.Series([*values]), errors="coerce").dropna()
        meets = settings[key].isin(values) | as_numbers(settings[key]).isin(numbers)
        if not (kept & meets).any():
            others = short_list(in_order(settings[key][kept]), 10)
            raise UserError(f"No run is left by --where {condition}. The values are {others}.")
        kept &= meets
    return [run for run, keep in zip(runs, kept, strict=True) if keep]


def as_numbers(values: Any) -> Any:
    """NaN where a text is no number."""
    return pd.to_numeric(values, errors="coerce")


def in_order(values: pd.Series) -> list[str]:
    """The distinct ones: numbers by size, and then text in natural order."""
    distinct = pd.Series(natsorted(set(values)), dtype=object)
    return distinct.sort_values(key=as_numbers, kind="stable").tolist()


def _settings(run: Run) -> dict[str, str]:
    stored = run.settings()
    for key in [key for key in stored if f"places.{key}" in stored]:
        token = stored[f"places.{key}"]
        path = places.located(stored[key], token, run.folder)
        # A path that is not on this machine would seem to lead elsewhere from each run.
        stored[key] = path if os.path.lexists(path) else f"{stored[key]} ({token[:6]})"
    return {
        **{_plain(key): _text(v) for key, v in stored.items() if not _NO_BEARING.search(key)},
        "images": run.result["provenance"].get("images_digest", ABSENT)[:8],
        "code": run.result["provenance"].get("code_digest", ABSENT)[:8],
        "experiment": run.result.get("experiment") or ABSENT,
    }


def _plain(key: str) -> str:
    group, _, rest = key.partition(".")
    return group if group in _LEADING and rest == "name" else key


def _text(value: Any) -> str:
    """As it is typed. 1 and 1.0 are one value."""
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, str):
        return value
    return json.dumps(value, default=str).removesuffix(".0")


def _count(settings: pd.DataFrame, keys: Sequence[str]) -> int:
    return settings.groupby(list(keys)).ngroups if keys else 1
