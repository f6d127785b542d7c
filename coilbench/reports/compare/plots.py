"""The plots that compare runs."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coilbench.reports.compare.config_keys import as_numbers
from coilbench.reports.compare.pivot import Pivot
from coilbench.reports.metrics import metric_title
from coilbench.reports.plot_files import PLAIN_TEXT
from coilbench.reports.plots import MIN_WIDTH, PANEL_HEIGHT, draw_series, new_plot
from coilbench.runs.run import Run

_MIN_LOG_AXIS_RATIO = 16  # the x axis is logarithmic if its values span at least this factor
_NOTE_CHARACTERS = 120  # a line of small print that fits `MIN_WIDTH`
_MAX_NAME_CHARACTERS = 44  # a longer run name loses its beginning


@rc_context(PLAIN_TEXT)
def pivot_plot(*pivots: Pivot) -> Figure:
    """Plot each pivot in a panel of its own: as curves along a numeric key, or else as bars."""
    figure = Figure(layout="constrained")
    panels = figure.subplots(len(pivots), squeeze=False)[:, 0]
    band_notes = list(map(_draw_pivot, pivots, panels))
    bar_groups = [len(axes.get_xticks()) for axes in panels if axes.containers]
    figure.set_size_inches(max([MIN_WIDTH, *bar_groups]), PANEL_HEIGHT * len(pivots))
    notes = dict.fromkeys([*band_notes, *(note for pivot in pivots for note in pivot.notes())])
    lines = (textwrap.fill(note, _NOTE_CHARACTERS) for note in notes if note)
    figure.supxlabel("\n".join(lines), fontsize="small")
    return figure


def _draw_pivot(pivot: Pivot, axes: Axes) -> str:
    """Draw one panel. Return a sentence on what its bands or whiskers show, or ""."""
    band, ends = pivot.spread_text(), ("low", "high")
    if not band and pivot.cells["interval_low"].notna().any():
        band, ends = "with the 95 % interval", ("interval_low", "interval_high")
    grids = [pivot.grid(name).astype(float) for name in ("mean", *ends)]
    names = [", ".join(values) for values in grids[0].index.to_frame().to_numpy()]
    grids, x_keys, series_keys = [g.set_axis(names) for g in grids], pivot.columns, pivot.rows
    # The columns lie along x, unless there are none or only the rows are numeric.
    if not x_keys or (not _is_numeric(grids[0].columns) and _is_numeric(grids[0].index)):
        grids, x_keys, series_keys = [grid.T for grid in grids], series_keys, x_keys
    x = as_numbers(grids[0].columns).to_numpy() if _is_numeric(grids[0].columns) else None
    draw_series(axes, grids, x is not None, x, ", ".join(series_keys) or None)
    if x is not None and 0 < _MIN_LOG_AXIS_RATIO * x.min() <= x.max():
        axes.set_xscale("log")
        axes.set_xticks(x, grids[0].columns)
        axes.minorticks_off()
    if pivot.cells["mean"].min() >= 0 > axes.get_ylim()[0]:
        axes.set_ylim(bottom=0)
    axes.set(xlabel=", ".join(x_keys), ylabel=pivot.title)
    return f"{pivot.title}, {band}." if band else ""


def _is_numeric(values: pd.Index) -> bool:
    return len(values) > 1 and bool(np.isfinite(as_numbers(values)).all())


@rc_context(PLAIN_TEXT)
def intervals_plot(runs: Sequence[Run], names: Sequence[str], metric: str) -> Figure:
    """Plot a metric with its 95 % interval, on a named line for each run of one objective."""
    values = np.array([run.figure(metric) for run in runs])
    ends = [run.interval(metric) or [value] * 2 for run, value in zip(runs, values, strict=True)]
    figure, axes = new_plot(9, 1.5 + 0.28 * len(runs), runs)
    whiskers = np.abs(np.transpose(ends) - values)
    axes.errorbar(values, range(len(runs)), xerr=whiskers, fmt="o", capsize=3)
    labels = [f"{n}. {name[-_MAX_NAME_CHARACTERS:]}" for n, name in enumerate(names, 1)]
    axes.set_yticks(range(len(runs)), labels)
    axes.set(xlabel=metric_title(metric, runs[0].objective), ylim=(len(runs) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    return figure


@rc_context(PLAIN_TEXT)
def times_plot(runs: Sequence[Run]) -> Figure:
    """Plot error against total time for runs of one objective, numbered as in `intervals_plot`."""
    points = [(sum(run.seconds.values()), run.error_percent) for run in runs]
    figure, axes = new_plot(9, 4, runs)
    axes.scatter(*np.transpose(points))
    for number, point in enumerate(points, 1):
        axes.annotate(str(number), point, xytext=(4, 4), textcoords="offset points")
    axes.set_xlabel("Seconds for the whole run")
    axes.set_ylabel(metric_title("error_percent", runs[0].objective))
    axes.grid(alpha=0.3)
    return figure
