"""The figures of tables and of the comparison page."""

import base64
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from coilbench.files import SIGNATURE, atomic
from coilbench.reports.cells import Cell
from coilbench.runs.run import Run

_PLAIN_TEXT: Any = {"text.parse_math": False}  # a `$` in a name is not mathematics
_MOST_NAMED = 10  # classes, which is as many as there are colours


def draw_table(title: str, kind: str, cells: Sequence[Cell], path: Path) -> None:
    """Write a table's figure as PNG; see `Table.figure`."""
    rows = list(dict.fromkeys(cell.row for cell in cells))
    columns = list(dict.fromkeys(cell.column for cell in cells))
    caveats = dict.fromkeys(run.result["caveat"] for cell in cells for run in cell.runs)
    with matplotlib.rc_context(_PLAIN_TEXT):
        if kind == "references":
            figure = _references(cells, rows, columns)
        else:
            figure = _errors(cells, rows, columns, kind)
        figure.suptitle(title)
        figure.supxlabel("\n".join(f"Data: {c}" for c in caveats if c), fontsize="small")
        with atomic(path) as file:
            figure.savefig(file, format="png", dpi=100, metadata={"Software": SIGNATURE})


def _errors(cells: Sequence[Cell], rows: list[str], columns: list[str], kind: str) -> Figure:
    figure = Figure(figsize=(max(8, len(columns)), 5), layout="constrained")
    axes = figure.subplots()
    for number, row in enumerate(rows):
        own = [cell for cell in cells if cell.row == row and cell.values("error_percent")]
        places = np.array([columns.index(cell.column) for cell in own])
        errors = [cell.mean("error_percent") or 0 for cell in own]
        if kind == "lines":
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


def _references(cells: Sequence[Cell], rows: list[str], columns: list[str]) -> Figure:
    """For each cell, the first class's mean image before and after training."""
    figure = Figure(figsize=(2.6 * len(columns), 4.6 * len(rows) + 0.8), layout="constrained")
    grid = figure.subplots(2 * len(rows), len(columns), squeeze=False)
    for cell in cells:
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


def precision_recall_plot(curves: dict[str, list[float]], point: tuple[Any, Any]) -> str:
    """Base64 SVG: each class's precision by recall, their mean, and the threshold's `point`."""
    recalls = np.linspace(0, 100, len(next(iter(curves.values()))))
    with matplotlib.rc_context(_PLAIN_TEXT):
        figure = Figure(figsize=(8, 4.4), layout="constrained")
        axes = figure.subplots()
        named = len(curves) <= _MOST_NAMED
        lines = [
            axes.plot(recalls, 100 * np.array(curve), lw=1, color=None if named else "0.75")[0]
            for curve in curves.values()
        ]
        legend = list(zip(lines, curves, strict=True)) if named else [(lines[0], "Each class")]
        mean = 100 * np.mean(list(curves.values()), axis=0)
        legend.append((axes.plot(recalls, mean, "k", lw=2.5)[0], "Their mean"))
        if None not in point:
            legend.append((axes.plot(*point, "ko", mfc="w", ms=9)[0], "All, at the threshold"))
        axes.legend(*zip(*legend, strict=True), loc="upper left", bbox_to_anchor=(1, 1))
        axes.set(xlabel="Recall (%)", ylabel="Precision (%)", xlim=(-2, 102), ylim=(-2, 102))
        axes.grid(alpha=0.3)
        return _svg(figure)


def _svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure.savefig(buffer, format="svg")
    return base64.b64encode(buffer.getvalue()).decode()
