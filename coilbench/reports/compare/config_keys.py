"""Tabulating the configs of runs, and finding the keys in which they differ."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from natsort import natsorted

from coilbench.checks.errors import UserError, short_list, unknown_name
from coilbench.io.files import shorten_paths
from coilbench.runs import portable_paths
from coilbench.runs.run import Run

ABSENT = "–"
"""The value of a key that a run does not have, such as a parameter of another model."""

COMPONENT_KEYS = ("dataset", "model", "features")
"""The config groups. In a `config_table`, `model` stands for `model.name`, and so on."""

_DATA_KEY = re.compile(r"(dataset|subsample|corrupt)(\.|$)|images$")
_IRRELEVANT_KEY = re.compile(r"^places\.|(^|\.)(data_dir|cache_dir|output_dir|n_jobs)$")


def config_table(runs: Sequence[Run]) -> pd.DataFrame:
    """Return the runs' configs as text, with a row for each run and a column for each dotted key.

    Keys that cannot change a result, such as `n_jobs`, are left out. Three are added: `images`, a
    digest of a user's images and labels; `code`, a digest of the code that ran; and `experiment`,
    the presets. The order of the columns is the order of preference in `distinguishing_keys`.
    """
    table = pd.DataFrame(map(_config_row, runs), dtype=object).fillna(ABSENT)
    last = ["images", "code", "seed", "experiment"]
    keys = [*COMPONENT_KEYS, *table.columns.drop([*COMPONENT_KEYS, *last]), *last]
    return pd.DataFrame({key: shorten_paths(table[key].tolist()) for key in keys}, dtype=object)


def distinguishing_keys(configs: pd.DataFrame, given: Sequence[str] = ()) -> list[str]:
    """Return the keys that are needed, besides those `given`, to tell all the settings apart.

    A key is left out if earlier ones determine it, as a model's name does its default parameters.

    configs : a `config_table`, or some of its rows and columns
    """
    keys = list(given)
    for key in _varied_keys(configs).difference([*given, "seed", "experiment"], sort=False):
        if _n_combinations(configs, [*keys, key]) > _n_combinations(configs, keys):
            keys.append(key)
    return keys[len(given) :]


def hidden_data_keys(configs: pd.DataFrame, shown: Sequence[str]) -> list[str]:
    """Return the keys in which the runs' data differs, beyond the data keys that are `shown`.

    In a table with a row for each model, these reveal that the models were run on different data.
    """
    data = configs[[key for key in configs if _DATA_KEY.match(key)]]
    return distinguishing_keys(data, [key for key in shown if key in data])


def parse_keys(configs: pd.DataFrame, arguments: Iterable[str]) -> list[str]:
    """Return the keys in comma-separated `arguments`. Refuse one that no run has."""
    keys = [_short_key(key.strip()) for argument in arguments for key in argument.split(",")]
    for key in keys:
        if key not in configs:
            longer = [each for each in configs if each.endswith(f".{key}")]
            raise unknown_name("key", key, [*longer, *_varied_keys(configs)] or configs.columns)
    return keys


def select_runs(runs: Sequence[Run], conditions: Iterable[str]) -> list[Run]:
    """Return the runs that meet every condition, which is KEY=VALUE, or KEY=A,B for either value.

    Numbers are compared by value, so 2.0 selects 2. A condition that leaves no run is refused.
    """
    configs = config_table(runs)
    for condition in conditions:
        name, equals, text = condition.partition("=")
        if not equals or "," in name:
            raise UserError(f"--where {condition} is not of the form KEY=VALUE.")
        (key,), values = parse_keys(configs, [name]), {text, *text.split(",")}
        numbers = as_numbers(pd.Series([*values])).dropna()
        meets = configs[key].isin(values) | as_numbers(configs[key]).isin(numbers)
        if not meets.any():
            others = short_list(sorted_values(configs[key]), 10)
            raise UserError(f"No run is left by --where {condition}. The values are {others}.")
        configs = configs[meets]
    return [runs[index] for index in configs.index]


def describe(configs: pd.DataFrame) -> list[str]:
    """Return each row as text such as "model=svm seed=1", without the keys that are `ABSENT`."""
    rows = (row.items() for _, row in configs.iterrows())
    return [" ".join(f"{key}={value}" for key, value in row if value != ABSENT) for row in rows]


def as_numbers(values: Any) -> Any:
    """Convert a Series or an Index of text to numbers, with NaN for text that is not a number."""
    return pd.to_numeric(values, errors="coerce")


def sorted_values(values: pd.Series) -> list[str]:
    """Return the distinct values: first numbers by size, and then text in natural order."""
    distinct = pd.Series(natsorted(set(values)), dtype=object)
    return distinct.sort_values(key=as_numbers, kind="stable").tolist()


def _config_row(run: Run) -> dict[str, str]:
    config = run.settings()
    # Paths are stored relative to each run's folder, so they are resolved before they are compared.
    for key in [key for key in config if f"places.{key}" in config]:
        texts, tokens = config[key], config[f"places.{key}"]
        path = portable_paths.resolve_each(texts, tokens, run.folder)
        if isinstance(path, list):  # one text, in which a path could not be shortened any more
            config[key] = shorten_paths(path) if all(map(os.path.lexists, path)) else texts
        else:  # a path that is not on this machine would resolve differently from each run's folder
            config[key] = path if os.path.lexists(path) else f"{texts} ({tokens[:6]})"
    return {
        **{_short_key(k): _as_text(v) for k, v in config.items() if not _IRRELEVANT_KEY.search(k)},
        "images": run.provenance.get("images_digest", ABSENT)[:8],
        "code": run.provenance.get("code_digest", ABSENT)[:8],
        "experiment": run.result.get("experiment") or ABSENT,
    }


def _short_key(key: str) -> str:
    group, _, rest = key.partition(".")
    return group if group in COMPONENT_KEYS and rest == "name" else key


def _as_text(value: Any) -> str:
    """Format a value as it would be typed on the command line. 1 and 1.0 give the same text."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_text, value))}]"
    return value if isinstance(value, str) else json.dumps(value, default=str).removesuffix(".0")


def _varied_keys(configs: pd.DataFrame) -> pd.Index:
    return configs.columns[configs.nunique() > 1]


def _n_combinations(configs: pd.DataFrame, keys: Sequence[str]) -> int:
    return configs.groupby(list(keys)).ngroups if keys else 1
