"""The plots that compare runs."""

import base64
import io
import itertools
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from coilbench.reports.keys import as_numbers
from coilbench.reports.pivot import Pivot
from coilbench.reports.plot_files import PLAIN_TEXT
from coilbench.reports.summary import data_notes, title_of
from coilbench.runs.run import Run

_LOG_RATIO = 16  # of the largest value of a key to its least, from which its axis is logarithmic
_LEAST_WIDTH, _PANEL_HEIGHT = 8, 5  # inches
_NOTE_COLUMNS = 120  # characters of small print that fit the least width


@rc_context(PLAIN_TEXT)
def pivot_plot(*pivots: Pivot) -> Figure:
    """A panel for each: curves with bands along a key that is a number, or bars with whiskers."""
    figure = Figure(layout="constrained")
    bands = [
        _draw_pivot(pivot, figure.add_subplot(len(pivots), 1, n))
        for n, pivot in enumerate(pivots, 1)
    ]
    widest = max(len(axes.get_xticks()) * bool(axes.containers) for axes in figure.axes)
    figure.set_size_inches(max(_LEAST_WIDTH, widest), _PANEL_HEIGHT * len(pivots))
    notes = dict.fromkeys([*filter(None, bands), *(note for p in pivots for note in p.notes())])
    figure.supxlabel(
        "\n".join(textwrap.fill(note, _NOTE_COLUMNS) for note in notes), fontsize="small"
    )
    return figure


def _draw_pivot(pivot: Pivot, axes: Axes) -> str:
    """Draw one panel, and return a sentence on what its bands show."""
    band, ends = pivot.spread(), ("low", "high")
    if not band and pivot.cells["interval_low"].notna().any():
        band, ends = "with the 95 % interval", ("interval_low", "interval_high")
    grids = [pivot.grid(name).astype(float) for name in ("mean", *ends)]
    names = [", ".join(each) for each in grids[0].index.to_frame().to_numpy()]
    grids, across, lines = [g.set_axis(names) for g in grids], pivot.columns, pivot.rows
    if not across or (not _is_number(grids[0].columns) and _is_number(grids[0].index)):
        grids, across, lines = [grid.T for grid in grids], lines, across
    numbers = as_numbers(grids[0].columns).to_numpy() if _is_number(grids[0].columns) else None
    _draw_grid(axes, grids, numbers is not None, numbers, ", ".join(lines) or None)
    if numbers is not None and 0 < _LOG_RATIO * numbers.min() <= numbers.max():
        axes.set_xscale("log")
        axes.set_xticks(numbers, grids[0].columns)
        axes.minorticks_off()
    if pivot.cells["mean"].min() >= 0 > axes.get_ylim()[0]:
        axes.set_ylim(bottom=0)
    axes.set(xlabel=", ".join(across), ylabel=pivot.title)
    return f"{pivot.title}, {band}." if band else ""


@rc_context(PLAIN_TEXT)
def errors_plot(grids: Sequence[pd.DataFrame], curves: bool) -> Figure:
    """A table's errors: their means, least and greatest."""
    size = max(_LEAST_WIDTH, len(grids[0].columns)), _PANEL_HEIGHT
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    _draw_grid(axes, grids, curves, None, "")
    axes.set_yscale("symlog", linthresh=0.1)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(ylabel="Error (%)", ylim=(0, 100))
    return figure


def _draw_grid(
    axes: Axes,
    grids: Sequence[pd.DataFrame],
    curves: bool,
    places: np.ndarray | None,
    legend: str | None,
) -> None:
    """A curve or a set of bars for each row of the means, from the low ends to the high ones.

    places : of the columns, if they are numbers
    legend : its title, or None for none
    """
    rows, columns = grids[0].index, grids[0].columns
    width = 0.8 / len(rows)
    drawn: list[Any] = []
    if places is None:
        places = np.arange(len(columns))
        axes.set_xticks(places, [name.replace(" ", "\n", 1) for name in columns])
    for number, marker in zip(range(len(rows)), itertools.cycle("osD^v")):
        values = np.array([places, *(grid.iloc[number] for grid in grids)], float)
        x, mean, low, high = values[:, ~np.isnan(values[1])]
        if curves:
            drawn += axes.plot(x, mean, marker=marker, clip_on=False)
            axes.fill_between(x, low, high, color=drawn[-1].get_color(), alpha=0.2, lw=0)
        else:
            reach = np.abs([low - mean, high - mean]) if (high > low).any() else None
            drawn.append(axes.bar(x - 0.4 + (number + 0.5) * width, mean, width, yerr=reach))
    axes.set_axisbelow(True)
    axes.grid(axis="y", alpha=0.3)
    if legend is not None:
        axes.legend(
            drawn, rows, title=legend, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small"
        )


def _is_number(values: pd.Index) -> bool:
    return len(values) > 1 and bool(np.isfinite(as_numbers(values)).all())


@rc_context(PLAIN_TEXT)
def references_plot(runs: pd.DataFrame) -> Figure:
    """For each run of a grid, the first class's mean image before and after training."""
    rows, columns = runs.shape
    figure = Figure(figsize=(2.6 * columns, 4.6 * rows + 0.8), layout="constrained")
    grid = figure.subplots(2 * rows, columns, squeeze=False)
    for row, column in np.argwhere(runs.notna()):
        details = runs.iat[row, column].details
        learnt = Image.open(io.BytesIO(base64.b64decode(details["references"][0]["pictures"][0])))
        images = {"initial": np.array(details["initial_mean"]), "learnt": np.asarray(learnt)}
        for offset, (stage, image) in enumerate(images.items()):
            axes = grid[2 * row + offset, column]
            axes.imshow(image, cmap="gray", vmin=0, vmax=255)
            axes.set(xticks=[], yticks=[], ylabel=f"{runs.index[row]}, {stage}")
            axes.set_title("" if offset else runs.columns[column])
    return figure


@rc_context(PLAIN_TEXT)
def titled(figure: Figure, title: str, runs: Sequence[Run]) -> Figure:
    """The figure with a title, and with what is to be said of the runs' data."""
    figure.suptitle(title)
    figure.supxlabel("\n".join(data_notes(runs)), fontsize="small")
    return figure


@rc_context(PLAIN_TEXT)
def intervals_plot(runs: Sequence[Run], names: Sequence[str], metric: str) -> Figure:
    """The `metric` of runs of one objective, each with its interval."""
    values = np.array([run.figure(metric) for run in runs])
    ends = [run.interval(metric) or [value] * 2 for run, value in zip(runs, values, strict=True)]
    figure = Figure(figsize=(9, 1.5 + 0.28 * len(runs)), layout="constrained")
    axes = figure.subplots()
    reach = np.abs(np.transpose(ends) - values)
    axes.errorbar(values, range(len(runs)), xerr=reach, fmt="o", capsize=3)
    axes.set_yticks(range(len(runs)), [f"{n}. {name[-44:]}" for n, name in enumerate(names, 1)])
    axes.set(xlabel=title_of(metric, runs[0].objective), ylim=(len(runs) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    return titled(figure, "", runs)


@rc_context(PLAIN_TEXT)
def times_plot(runs: Sequence[Run]) -> Figure:
    """The errors of runs of one objective against their times, each by its number."""
    points = [(sum(run.seconds.values()), run.error_percent) for run in runs]
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(*np.transpose(points))
    for number, point in enumerate(points, 1):
        axes.annotate(str(number), point, xytext=(4, 4), textcoords="offset points")
    axes.set(
        xlabel="Seconds for the whole run", ylabel=title_of("error_percent", runs[0].objective)
    )
    axes.grid(alpha=0.3)
    return titled(figure, "", runs)
