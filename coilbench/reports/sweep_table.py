"""The table of a sweep's jobs, with a row for each."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from coilbench.evaluation import BOX_FIGURES
from coilbench.io.files import write_text
from coilbench.reports.markup import csv_table, markdown_table
from coilbench.runs.run import Run


def write_sweep_table(
    folder: Path, jobs: Sequence[tuple[dict[str, str], Run | None, str | None]]
) -> str:
    """Write sweep.md and sweep.csv into `folder`, and return the Markdown.

    jobs : for each, its swept config values by key, its run if it finished, and its error message
        if it failed
    """
    swept, runs, failures = zip(*jobs, strict=True)
    results = pd.DataFrame([run.result if run else {} for run in runs])
    has_detection = any(run and run.objective == "detection" for run in runs)
    names = ["error_percent", "errors", "n_test", *(BOX_FIGURES if has_detection else ())]
    metrics = results.reindex(columns=names).astype(float).round(4)
    table = pd.DataFrame(swept).join(metrics.astype({"errors": "Int64", "n_test": "Int64"}))
    table = table.assign(
        data=results.get("caveat"),
        status=[f"failed: {each.splitlines()[0]}" if each else "finished" for each in failures],
        run=[run and run.folder.name for run in runs],
        objective=results.get("objective"),
    )
    markdown = _markdown(table)
    write_text(folder / "sweep.md", markdown)
    write_text(folder / "sweep.csv", csv_table(table))
    return markdown


def _markdown(table: pd.DataFrame) -> str:
    """Make one table for each objective, as their errors mean different things."""
    shown = table.drop(columns=["run", "objective"])
    if table["objective"].nunique() < 2:
        return markdown_table(shown) + "\n"
    parts = shown.groupby(table["objective"].fillna("failed"))
    return "\n".join(
        f"{str(name).capitalize()}:\n\n{markdown_table(part)}\n" for name, part in parts
    )
