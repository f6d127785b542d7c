"""Shell completion for bash's `complete -C`, which passes the command line in COMP_LINE."""

import os
from contextlib import suppress

from coilbench.checks.errors import UserError
from coilbench.cli.parsers import COMMANDS, DATA_ACTIONS
from coilbench.runner import overrides
from coilbench.runner.catalogue import GROUPS, Catalogue
from coilbench.runner.config import keys_of, make_config


def complete() -> int:
    """Print the completions of the word before the cursor, one on each line, and return 0."""
    line = os.environ.get("COMP_LINE", "")
    before, _, word = line[: int(os.environ.get("COMP_POINT", len(line)))].rpartition(" ")
    key, equals, value = word.rpartition("=")
    earlier_values, comma, prefix = value.rpartition(",")
    with suppress(UserError):  # a mistake earlier in the line leaves nothing to offer
        for choice in _value_choices(key) if equals else _word_choices(before.split()[1:]):
            if choice.startswith(prefix):
                print(earlier_values + comma + choice)
    return 0


def _value_choices(key: str) -> list[str]:
    """The values that may follow `key=`. Only config groups, such as `model`, have a list."""
    return list(Catalogue().files(key)) if key in GROUPS else []


def _word_choices(before: list[str]) -> list[str]:
    """The commands, names and `key=` prefixes that may follow the arguments `before`."""
    if before in ([], ["data"]):
        return [f"{name} " for name in (DATA_ACTIONS if before else COMMANDS)]
    if before[0] not in ("run", "reproduce", "data"):
        return []
    catalogue = Catalogue()
    group = {"reproduce": "tables", "data": "dataset"}.get(before[0])
    chosen = overrides.expand([w for w in before if w.partition("=")[0] in GROUPS], catalogue)[0]
    keys = [key for key in keys_of(make_config(chosen, catalogue)) if not key.endswith(".name")]
    keys += ["rows", "columns"] if before[0] == "reproduce" else []
    names = [f"{name} " for name in catalogue.files(group)] if group else []
    return names + [f"{key}=" for key in dict.fromkeys((*GROUPS, *keys))]
