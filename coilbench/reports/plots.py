"""The figures of tables and of the comparison page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from coilbench.files import SIGNATURE, atomic
from coilbench.runs.run import Run

if TYPE_CHECKING:
    from coilbench.reports.tables import Table

_PLAIN_TEXT: Any = {"text.parse_math": False}  # a `$` in a name is not mathematics


def draw_table(table: "Table", path: Path) -> None:
    """Write the table's figure as PNG."""
    rows = list(dict.fromkeys(cell.row for cell in table.cells))
    columns = list(dict.fromkeys(cell.column for cell in table.cells))
    caveats = dict.fromkeys(run.result["caveat"] for cell in table.cells for run in cell.runs)
    with matplotlib.rc_context(_PLAIN_TEXT):
        draw = _references if table.figure == "references" else _errors
        figure = draw(table, rows, columns)
        figure.suptitle(table.title)
        figure.supxlabel("\n".join(f"Data: {c}" for c in caveats if c), fontsize="small")
        with atomic(path) as file:
            figure.savefig(file, format="png", dpi=100, metadata={"Software": SIGNATURE})


def _errors(table: "Table", rows: list[str], columns: list[str]) -> Figure:
    figure = Figure(figsize=(max(8, len(columns)), 5), layout="constrained")
    axes = figure.subplots()
    for number, row in enumerate(rows):
        cells = [cell for cell in table.cells if cell.row == row and cell.values("error_percent")]
        places = np.array([columns.index(cell.column) for cell in cells])
        errors = [cell.mean("error_percent") or 0 for cell in cells]
        if table.figure == "lines":
            axes.plot(places, errors, marker="osD^v"[number % 5], label=row)
        else:
            width = 0.8 / len(rows)
            axes.bar(places - 0.4 + (number + 0.5) * width, errors, width, label=row)
    axes.set_xticks(range(len(columns)), [name.replace(" ", "\n", 1) for name in columns])
    axes.set_yscale("symlog", linthresh=0.1)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(ylabel="Error (%)", ylim=(0, 100), axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return figure


def _references(table: "Table", rows: list[str], columns: list[str]) -> Figure:
    """For each cell, the first class's mean image before and after training."""
    figure = Figure(figsize=(2.6 * len(columns), 4.6 * len(rows) + 0.8), layout="constrained")
    grid = figure.subplots(2 * len(rows), len(columns), squeeze=False)
    for cell in table.cells:
        details = cell.runs[0].details
        learnt = Image.open(io.BytesIO(base64.b64decode(details["references"][0]["pictures"][0])))
        images = {"initial": np.array(details["initial_mean"]), "learnt": np.asarray(learnt)}
        for offset, (stage, image) in enumerate(images.items()):
            axes = grid[2 * rows.index(cell.row) + offset, columns.index(cell.column)]
            axes.imshow(image, cmap="gray", vmin=0, vmax=255)
            axes.set(xticks=[], yticks=[], ylabel=f"{cell.row}, {stage}")
            axes.set_title("" if offset else cell.column)
    return figure


def comparison_plots(runs: Sequence[Run], names: Sequence[str]) -> list[tuple[str, str]]:
    """Titles and base64 SVG: each run's error with its interval, and the error against time."""
    errors = np.array([run.result["error_percent"] for run in runs])
    reach = np.abs(np.array([run.result["interval_95"] for run in runs]).T - errors)
    seconds = [sum(run.result["seconds"].values()) for run in runs]
    with matplotlib.rc_context(_PLAIN_TEXT):
        intervals = Figure(figsize=(9, 1 + 0.28 * len(runs)), layout="constrained")
        axes = intervals.subplots()
        axes.errorbar(errors, range(len(runs)), xerr=reach, fmt="o", capsize=3)
        axes.set_yticks(range(len(runs)), [f"{n}. {name[-44:]}" for n, name in enumerate(names, 1)])
        axes.set(xlabel="Error (%)", ylim=(len(runs) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)

        times = Figure(figsize=(9, 4), layout="constrained")
        axes = times.subplots()
        axes.scatter(seconds, errors)
        for number, point in enumerate(zip(seconds, errors, strict=True), 1):
            axes.annotate(str(number), point, xytext=(4, 4), textcoords="offset points")
        axes.set(xlabel="Seconds for the whole run", ylabel="Error (%)")
        axes.grid(alpha=0.3)
        return [
            ("Error with its 95 % interval", _svg(intervals)),
            ("Error against time", _svg(times)),
        ]


def _svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return base64.b64encode(buffer.getvalue()).decode()
