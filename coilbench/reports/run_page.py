"""A run's report.html. The layout is in templates/run.html."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from natsort import natsorted

from coilbench.io.files import flatten_keys
from coilbench.reports import summary
from coilbench.reports.metrics import SUMMARY_TITLES, is_detection
from coilbench.reports.pages import write_page
from coilbench.runs.run import Run

_MAX_CONFUSIONS = 15  # rows in the table of the most confused classes


def write_run_page(run: Run) -> None:
    """Write report.html into a run's folder, from the files that are already there."""
    result, rows = run.result, run.cells("label", "predicted")
    mistakes = [(label, predicted) for label, predicted in rows if label != predicted]
    totals = Counter(label for label, _ in rows if label)
    errors = Counter(label for label, _ in mistakes)
    confused = map(tuple, run.details["confused"]) if is_detection(run) else mistakes
    # Sorting first puts equal counts in the natural order of their names.
    confusions = Counter(natsorted(confused)).most_common(_MAX_CONFUSIONS)
    write_page(
        run.folder / "report.html",
        "run.html",
        run=run,
        result=result,
        details=run.details,
        summary=summary,
        precision_recall_svg=_precision_recall_svg(run) if is_detection(run) else None,
        metrics=[(title, run.figure(name)) for name, title in SUMMARY_TITLES.items()],
        parameters=list(flatten_keys(result.get("refit", result)["parameters"])),
        provenance=list(flatten_keys({"seconds": result["seconds"], **result["provenance"]})),
        confusions=[(*pair, count, totals[pair[0]]) for pair, count in confusions],
        classes=[(label, errors[label], totals[label]) for label in natsorted(totals)],
        references=natsorted(run.details["references"], key=lambda entry: entry["label"]),
        heatmaps=list(search_heatmaps(run)),
        config=(run.folder / "config.yaml").read_text(encoding="utf-8"),
    )


def _precision_recall_svg(run: Run) -> str:
    from coilbench.reports import plot_files, run_plots  # Matplotlib is slow to import

    return plot_files.base64_svg(run_plots.precision_recall_plot(run))


def search_heatmaps(run: Run) -> Iterator[dict[str, Any]]:
    """Yield 2-D views of the training error in the grid searches that chose the model's parameters.

    Each view shows the first parameter that was varied against one other, with the minimum taken
    over the rest. It is a dict of:

    title : that of the search
    rows, columns : a parameter's name and its values
    rest : the names of the varied parameters that were minimised over
    cells : (rows, columns, 2) the error in percent, and a shade from 0 (lowest) to 1 (highest)
    """
    for surface in run.details.get("surfaces", []):
        errors, axes = np.array(surface["error_percent"]), list(surface["axes"].items())
        varied = [n for n, (_, values) in enumerate(axes) if len(values) > 1]
        first, *others = varied if len(varied) > 1 else (0, max([1, *varied]))
        for other in others:
            rest = tuple(n for n in range(errors.ndim) if n not in (first, other))
            plane = errors.min(axis=rest)
            shades = np.log1p(plane - plane.min())  # spreads out the errors near the minimum
            yield {
                "title": surface["title"],
                "rows": axes[first],
                "columns": axes[other],
                "rest": [axes[n][0] for n in rest if n in varied],
                "cells": np.dstack([plane, shades / (shades.max() or 1)]).tolist(),
            }
