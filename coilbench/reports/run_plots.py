"""The plots of one run: precision-recall curves, and the error over a parameter search."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from coilbench.reports.pages import format_number
from coilbench.reports.plot_files import PLAIN_TEXT
from coilbench.reports.plots import add_legend, new_plot
from coilbench.runs.run import Run

_MAX_LEGEND_CLASSES = 10  # Matplotlib's colours repeat after ten, so more classes are all grey


@rc_context(PLAIN_TEXT)
def precision_recall_plot(run: Run) -> Figure:
    """Plot each class's precision-recall curve, their mean, and the run's operating point."""
    curves = run.details["curves"]
    precisions = np.array(list(curves.values()))  # (classes, recall levels), from 0 to 1
    recalls = np.linspace(0, 100, precisions.shape[1])
    figure, axes = new_plot(8, 4.4, [run])
    named = len(curves) <= _MAX_LEGEND_CLASSES
    lines = axes.plot(recalls, 100 * precisions.T, lw=1, color=None if named else "0.75")
    handles, labels = (lines, list(curves)) if named else (lines[:1], ["Each class"])
    handles += axes.plot(recalls, 100 * precisions.mean(axis=0), "k", lw=2.5)
    labels.append("Mean over classes")
    if None not in (run.recall, run.precision):
        handles += axes.plot(run.recall, run.precision, "ko", mfc="w", ms=9)
        labels.append("All classes, at the threshold")
    add_legend(axes, handles, labels)
    axes.set(xlabel="Recall (%)", ylabel="Precision (%)", xlim=(-2, 102), ylim=(-2, 102))
    axes.grid(alpha=0.3)
    return figure


@rc_context(PLAIN_TEXT)
def search_plot(run: Run, heatmap: dict[str, Any]) -> Figure:
    """Plot one of the run's `search_heatmaps`, with the error written in each cell."""
    errors, shades = np.moveaxis(heatmap["cells"], -1, 0)
    figure, axes = new_plot(2.5 + 0.55 * errors.shape[1], 1.8 + 0.3 * len(errors), [run])
    axes.pcolormesh(shades, cmap="coolwarm", vmin=-0.4, vmax=1.4)  # avoids the darkest colours
    for (row, column), error in np.ndenumerate(errors):
        axes.text(column + 0.5, row + 0.5, f"{error:.1f}", ha="center", va="center", size="small")
    for axis, (name, values) in ((axes.yaxis, heatmap["rows"]), (axes.xaxis, heatmap["columns"])):
        axis.set_ticks(np.arange(len(values)) + 0.5, list(map(format_number, values)))
        axis.set_label_text(name)
    axes.invert_yaxis()
    axes.set_title(f"{heatmap['title']}\nError on the training set (%)", size="medium")
    return figure
