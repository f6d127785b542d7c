"""Drawing a table of values as curves or bars, and the figures of `reproduce`'s tables."""

import base64
import io
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from coilbench.reports.plot_files import PLAIN_TEXT
from coilbench.reports.summary import data_notes
from coilbench.runs.run import Run

MIN_WIDTH, PANEL_HEIGHT = 8, 5  # inches; a bar chart widens to an inch for each group of bars
_BAR_GROUP_WIDTH = 0.8  # as a share of the distance between groups


def new_plot(width: float, height: float, runs: Sequence[Run], **layout: Any) -> tuple[Figure, Any]:
    """Create a figure with the runs' data notes under it. Return the figure and its axes.

    width, height : in inches
    layout : arguments for `Figure.subplots`. By default there is one panel.
    """
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.supxlabel("\n".join(data_notes(runs)), fontsize="small")
    return figure, figure.subplots(**layout)


def draw_series(
    axes: Axes,
    grids: Sequence[pd.DataFrame],
    as_curves: bool,
    positions: np.ndarray | None = None,
    legend_title: str | None = "",
) -> None:
    """Draw each row of a table as a curve with a band, or as bars with whiskers.

    grids : three (series, points) tables: the means, and the low and high ends of their ranges.
        A point whose mean is NaN is left out.
    positions : (points,) x coordinates. By default the columns are evenly spaced, and named.
    legend_title : None draws no legend
    """
    names, columns = grids[0].index, grids[0].columns
    bar_width = _BAR_GROUP_WIDTH / len(names)
    handles: list[Any] = []
    if positions is None:
        positions = np.arange(len(columns))
        axes.set_xticks(positions, [name.replace(" ", "\n", 1) for name in columns])
    for row, marker in zip(range(len(names)), itertools.cycle("osD^v")):
        values = np.array([positions, *(grid.iloc[row] for grid in grids)], float)
        x, mean, low, high = values[:, ~np.isnan(values[1])]
        if as_curves:
            # Markers on the frame are drawn whole. But an empty, unclipped line ruins the layout.
            handles += axes.plot(x, mean, marker=marker, clip_on=not x.size)
            colour, has_range = handles[-1].get_color(), np.pad(high >= low, 1)
            axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
            # A band needs two neighbouring points, so a lone point gets a whisker.
            if (lone := (high > low) & ~has_range[:-2] & ~has_range[2:]).any():
                axes.vlines(x[lone], low[lone], high[lone], color=colour)
        else:
            whiskers = np.abs([low - mean, high - mean]) if (high > low).any() else None
            centres = x - _BAR_GROUP_WIDTH / 2 + (row + 0.5) * bar_width
            handles.append(axes.bar(centres, mean, bar_width, yerr=whiskers))
    axes.set_axisbelow(True)
    axes.grid(axis="y", alpha=0.3)
    if legend_title is not None:
        add_legend(axes, handles, names, title=legend_title, fontsize="small")


def add_legend(axes: Axes, handles: Sequence[Any], labels: Any, **style: Any) -> None:
    """Put a legend to the right of the panel, where it hides no data."""
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), **style)


@rc_context(PLAIN_TEXT)
def errors_plot(
    title: str, grids: Sequence[pd.DataFrame], as_curves: bool, runs: Sequence[Run]
) -> Figure:
    """Plot a table's errors on a logarithmic axis that includes 0.

    grids : three (rows, columns) tables: the mean, minimum and maximum error over the seeds
    runs : those of the table, for their data notes
    """
    figure, axes = new_plot(max(MIN_WIDTH, len(grids[0].columns)), PANEL_HEIGHT, runs)
    figure.suptitle(title)
    draw_series(axes, grids, as_curves)
    axes.set_yscale("symlog", linthresh=0.1)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(ylabel="Error (%)", ylim=(0, 100))
    return figure


@rc_context(PLAIN_TEXT)
def references_plot(title: str, grid: pd.DataFrame, runs: Sequence[Run]) -> Figure:
    """Show the mean image of the first class before and after training, for each cell of a table.

    grid : (rows, columns) a run for each cell, or NaN
    runs : those of the table, for their data notes
    """
    rows, columns = grid.shape
    width, height = 2.6 * columns, 4.6 * rows + 0.8
    figure, panels = new_plot(width, height, runs, nrows=2 * rows, ncols=columns, squeeze=False)
    figure.suptitle(title)
    for row, column in np.argwhere(grid.notna()):
        details = grid.iat[row, column].details
        learnt = Image.open(io.BytesIO(base64.b64decode(details["references"][0]["pictures"][0])))
        images = {"initial": np.array(details["initial_mean"]), "learnt": np.asarray(learnt)}
        for offset, (stage, image) in enumerate(images.items()):
            axes = panels[2 * row + offset, column]
            axes.imshow(image, cmap="gray", vmin=0, vmax=255)
            axes.set(xticks=[], yticks=[], ylabel=f"{grid.index[row]}, {stage}")
            axes.set_title("" if offset else grid.columns[column])
    return figure
