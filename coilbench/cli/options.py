"""Turning the options that several commands share into a decision and settings."""

import re
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from coilbench.checks.errors import UserError
from coilbench.inference.decision import Decision
from coilbench.runner.catalogue import Catalogue

if TYPE_CHECKING:
    from coilbench.runner.stored_model import Context


def requested_decision(options: Namespace) -> Decision:
    """The decision of `--min-confidence`, `--classes`, `--min-objects` and `--max-objects`."""
    thresholds = dict(map(_threshold, options.min_confidence))
    common, counts = thresholds.pop("", None), (options.min_objects, options.max_objects)
    try:
        return Decision(common, *counts, thresholds or None, options.classes or None)
    except UserError as error:  # its message names config keys, which become options here
        message = re.sub(r"decision\.(min|max)_", r"--\1-", str(error))
        raise UserError(message.replace(", or null", "")) from error


def requested_settings(options: Namespace) -> dict[str, Any]:
    """The values of `--set`, by dotted key."""
    if not options.set:
        return {}
    from coilbench.runner.overrides import single  # Hydra is slow to import

    return {each.key: each.value for each in single(options.set, Catalogue(options.config_dir))}


def requested_context(options: Namespace) -> "Context":
    """What `evaluate`, `update` and `export` take from `--set`, `--bits` and the like."""
    from coilbench.runner.stored_model import Context

    bits = {"dataset.bits": options.bits} if getattr(options, "bits", None) else {}
    settings, n_jobs = requested_settings(options) | bits, getattr(options, "n_jobs", None)
    return Context.of(settings, options.config_dir, n_jobs)


def data_paths(arguments: list[str]) -> list[str]:
    """The paths in DATA arguments, each of which is a path or `[A,B]`."""
    from coilbench.runner.overrides import parse_paths

    parsed = [parse_paths(argument) or argument for argument in arguments]
    return [path for each in parsed for path in ([each] if isinstance(each, str) else each)]


def _threshold(argument: str) -> tuple[str, float]:
    """Parse `CLASS=P`, or `P` for which the class is ""."""
    label, _, number = argument.rpartition("=")
    try:
        return label, float(number)
    except ValueError:
        raise UserError(
            f"--min-confidence takes a number from 0 to 1, as in 0.7 or mug=0.7, not '{argument}'."
        ) from None
