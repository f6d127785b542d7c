"""The cells of a table file, as a command's arguments extend and select them.

A table file gives its cells in either or both of two ways. `rows` and `columns` map labels to
arguments, and every row is crossed with every column. `cells` lists each cell's `row`, `column`
and `run` arguments. The file's own `run` holds the arguments that all its cells share.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from coilbench.checks.errors import UserError, unknown_name
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.config import keys_of, make_config, quoted
from coilbench.runner.overrides import alternatives, key_of

AXES = ("rows", "columns")
"""The keys of a table file, and of the arguments that select from it, such as `rows=keypoints`."""


class CellArguments(NamedTuple):
    """One cell of a table, with the `KEY=VALUE` arguments of its run.

    added_model : the model's name, if the cell is there because of a `model=` argument
    """

    row: str
    column: str
    arguments: list[str]
    added_model: str | None = None


def table_cells(
    spec: dict[str, Any], arguments: Sequence[str], catalogue: Catalogue
) -> tuple[list[CellArguments], list[str]]:
    """The cells to run, and those of the command's `arguments` that apply to all of them.

    In a table that compares models, `model=NAME` adds cells for that model, and all the `model`
    and `features` arguments go to those cells alone.

    spec : the content of the table's file
    """
    cells = _crossed(spec) + [
        CellArguments(cell["row"], cell["column"], [*spec.get("run", []), *cell["run"]])
        for cell in spec.get("cells", [])
    ]
    shared = [argument for argument in arguments if key_of(argument) not in AXES]
    choices = [argument for argument in shared if key_of(argument) == "model"]
    if choices and (axis := _model_axis(spec)):
        of_model = [a for a in shared if key_of(a).partition(".")[0] in ("model", "features")]
        shared = [argument for argument in shared if argument not in of_model]
        settings = [argument for argument in of_model if argument not in choices]
        for choice in alternatives(choices[-1], catalogue):
            cells += _added_cells(spec, cells, axis, str(choice.value), settings, catalogue)
    return _selected(cells, arguments), shared


def _crossed(spec: dict[str, Any]) -> list[CellArguments]:
    return [
        CellArguments(str(row), str(column), [*spec.get("run", []), *of_row, *of_column])
        for row, of_row in spec.get("rows", {}).items()
        for column, of_column in spec.get("columns", {}).items()
    ]


def _model_axis(spec: dict[str, Any]) -> str | None:
    """The axis along which the table compares models, or None if it is about one model."""
    models = {a for of_row in spec.get("rows", {}).values() for a in of_row if key_of(a) == "model"}
    axis = spec.get("models", "rows" if len(models) > 1 else None)
    if axis not in (*AXES, None):
        raise unknown_name("value of `models`", str(axis), AXES)
    return axis


def _added_cells(
    spec: dict[str, Any],
    cells: list[CellArguments],
    axis: str,
    model: str,
    settings: list[str],
    catalogue: Catalogue,
) -> list[CellArguments]:
    """A further row or column for a model with these settings, unless the table has it already.

    The table's own `model.*` arguments are dropped where this model has no such key.
    """
    labels = _labels(cells, axis)
    label = " ".join([model, *settings]) if model in labels else model
    if label in labels:
        return []
    choice = f"model={quoted(model)}"
    keys = keys_of(make_config(alternatives(choice, catalogue), catalogue))
    added = []
    for row, column, arguments, _ in _crossed(spec | {axis: {label: []}}):
        kept = [a for a in arguments if not key_of(a).startswith("model.") or key_of(a) in keys]
        added.append(CellArguments(row, column, [*kept, choice, *settings], model))
    if not added:
        raise UserError(f"The table has `models: {axis}`, but nothing to cross model={model} with.")
    return added


def _selected(cells: list[CellArguments], arguments: Sequence[str]) -> list[CellArguments]:
    """The cells in the rows and the columns that `rows=` and `columns=` name; by default all."""
    chosen = []
    for axis in AXES:
        labels = _labels(cells, axis)
        values = [argument.partition("=")[2] for argument in arguments if key_of(argument) == axis]
        chosen.append([m for value in values for m in _matches(value, labels, axis)] or labels)
    rows, columns = chosen
    return [cell for cell in cells if cell.row in rows and cell.column in columns]


def _matches(value: str, labels: list[str], axis: str) -> list[str]:
    """The labels that a value names: one label, a pattern with `*`, or a list of those."""

    def matching(pattern: str) -> list[str]:
        return [label for label in labels if label == pattern or fnmatchcase(label, pattern)]

    is_whole = value in labels or (not value.startswith("[") and matching(value))
    patterns = [value] if is_whole else [p.strip(" '\"") for p in value.strip("[]").split(",")]
    for pattern in patterns:
        if not matching(pattern):
            raise unknown_name(axis.removesuffix("s"), pattern, labels)
    return [label for pattern in patterns for label in matching(pattern)]


def _labels(cells: list[CellArguments], axis: str) -> list[str]:
    return [str(cell.row if axis == "rows" else cell.column) for cell in cells]
