"""Shell completion, for bash's `complete -C`: the line comes in COMP_LINE."""

import os

from coilbench.checks.errors import UserError
from coilbench.cli.parsers import COMMANDS
from coilbench.runner import overrides
from coilbench.runner.catalogue import GROUPS, Catalogue
from coilbench.runner.config import keys_of, make_config


def complete() -> int:
    """Print the completions of the word before the cursor, one on each line."""
    line = os.environ.get("COMP_LINE", "")
    line = line[: int(os.environ.get("COMP_POINT", len(line)))]
    *before, word = [part for part in line.split(" ")[:-1] if part] + [line.split(" ")[-1]]
    key, equals, value = word.rpartition("=")
    try:
        options = _values(key) if equals else _words(before[1:])
    except UserError:
        return 0
    done, comma, last = value.rpartition(",")
    for option in options:
        if option.startswith(last):
            print(done + comma + option)
    return 0


def _values(key: str) -> list[str]:
    return list(Catalogue().files(key)) if key in GROUPS else []


def _words(before: list[str]) -> list[str]:
    catalogue = Catalogue()
    if not before:
        return [f"{name} " for name in COMMANDS]
    if before == ["data"]:
        return ["list ", "fetch ", "check ", "export "]
    if before[0] not in ("run", "reproduce", "data"):
        return []
    names = {"reproduce": "tables", "data": "dataset"}.get(before[0])
    chosen = overrides.expand([w for w in before if w.partition("=")[0] in GROUPS], catalogue)[0]
    keys = [key for key in keys_of(make_config(chosen, catalogue)) if not key.endswith(".name")]
    listed = [f"{name} " for name in catalogue.files(names)] if names else []
    return listed + [f"{key}=" for key in dict.fromkeys((*GROUPS, *keys))]
