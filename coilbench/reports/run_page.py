"""report.html of one run."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from natsort import natsorted

from coilbench.io.files import flattened
from coilbench.reports.pages import write_page
from coilbench.reports.summary import (
    FIGURES,
    absent_classes_text,
    decision_text,
    groups_text,
    is_detection,
    published_text,
    spread_lines,
)
from coilbench.runs.run import Run

MOST_CONFUSIONS = 15


def write_run_page(run: Run) -> None:
    """Write the page from the run's result and its other files."""
    result, folder, pairs = run.result, run.folder, run.cells("label", "predicted")
    totals = Counter(true for true, _ in pairs if true)
    mistaken = run.details["confused"] if is_detection(run) else (p for p in pairs if p[0] != p[1])
    ranked = sorted(natsorted(Counter(map(tuple, mistaken)).items()), key=lambda item: -item[1])
    errors = Counter(true for true, found in pairs if true != found)
    write_page(
        folder / "report.html",
        "run.html",
        result=result,
        details=run.details,
        detection=_detection(run) if is_detection(run) else None,
        answers=decision_text(run),
        groups=groups_text(run),
        absent_classes=absent_classes_text(run),
        published=published_text(run),
        spread=spread_lines(run),
        figures={
            title: v for name, title in FIGURES.items() if (v := run.figure(name)) is not None
        },
        parameters=list(flattened(result.get("refit", result)["parameters"])),
        provenance=list(flattened({"seconds": result["seconds"], **result["provenance"]})),
        confusions=[(*pair, count, totals[pair[0]]) for pair, count in ranked[:MOST_CONFUSIONS]],
        classes=[(label, errors[label], totals[label]) for label in natsorted(totals)],
        references=natsorted(run.details["references"], key=lambda entry: entry["label"]),
        heatmaps=heatmaps_of(run),
        config=(folder / "config.yaml").read_text(encoding="utf-8"),
    )


def _detection(run: Run) -> dict[str, Any]:
    from coilbench.reports import plot_files, run_plots  # late: Matplotlib is slow to import

    return {"plot": plot_files.inline_svg(run_plots.precision_recall_plot(run))}


def heatmaps_of(run: Run) -> list[dict[str, Any]]:
    """Those of the searches that chose the model's parameters."""
    return [each for surface in run.details.get("surfaces", []) for each in _heatmaps(surface)]


def _heatmaps(surface: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The first axis against each other one, at the best value of the rest."""
    errors = np.array(surface["error_percent"])
    axes = list(surface["axes"].items())
    varied = [n for n, (_, values) in enumerate(axes) if len(values) > 1]
    first, *others = varied if len(varied) > 1 else (0, max([1, *varied]))
    for other in others:
        rest = tuple(n for n in range(errors.ndim) if n not in (first, other))
        plane = errors.min(axis=rest)
        shades = np.log1p(plane - plane.min())
        yield {
            "title": surface["title"],
            "rows": axes[first],
            "columns": axes[other],
            "rest": [axes[n][0] for n in rest if n in varied],
            "cells": np.dstack([plane, shades / (shades.max() or 1)]).tolist(),
        }
