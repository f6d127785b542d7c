"""The plots of one run."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from coilbench.reports.plot_files import PLAIN_TEXT
from coilbench.reports.summary import data_notes
from coilbench.runs.run import Run

_MOST_NAMED = 10  # classes, which is as many as there are colours


@rc_context(PLAIN_TEXT)
def precision_recall_plot(run: Run) -> Figure:
    """Each class's precision by recall, their mean, and the point of the threshold."""
    curves, point = run.details["curves"], (run.recall, run.precision)
    recalls = np.linspace(0, 100, len(next(iter(curves.values()))))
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
    figure.supxlabel("\n".join(data_notes([run])), fontsize="small")
    return figure


@rc_context(PLAIN_TEXT)
def search_plot(run: Run, heatmap: dict[str, Any]) -> Figure:
    """One of `heatmaps_of`."""
    errors, shades = np.moveaxis(heatmap["cells"], -1, 0)
    size = 2.5 + 0.55 * errors.shape[1], 1.8 + 0.3 * len(errors)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    axes.pcolormesh(shades, cmap="coolwarm", vmin=-0.4, vmax=1.4)
    for (row, column), error in np.ndenumerate(errors):
        axes.text(column + 0.5, row + 0.5, f"{error:.1f}", ha="center", va="center", size="small")
    for axis, (name, values) in ((axes.yaxis, heatmap["rows"]), (axes.xaxis, heatmap["columns"])):
        labels = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in values]
        axis.set_ticks(np.arange(len(values)) + 0.5, labels)
        axis.set_label_text(name)
    axes.invert_yaxis()
    axes.set_title(f"{heatmap['title']}\nError on the training set (%)", size="medium")
    figure.supxlabel("\n".join(data_notes([run])), fontsize="small")
    return figure
