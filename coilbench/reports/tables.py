"""Writing a table of `reproduce` as Markdown, CSV and LaTeX, with the published errors in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from coilbench.checks.errors import short_list
from coilbench.io.files import write_text
from coilbench.reports.markup import csv_table, latex_table, markdown_table, markdown_text
from coilbench.reports.metrics import METRIC_TITLES, by_objective
from coilbench.reports.summary import data_notes
from coilbench.runs.run import Run

_ERROR = "error_percent"


class Cell(NamedTuple):
    """One cell of a table, with its published error in percent and a run for each seed."""

    row: str
    column: str
    published: float | None
    runs: list[Run]


@dataclass(frozen=True)
class Table:
    """A finished table of `reproduce`. The fields from `note` on come from its YAML file.

    name : the stem of the files that are written
    code_digest : a digest of the code and the configs that the results depend on
    changes : the user's arguments that override the table's definition
    skipped : a sentence for each cell whose run was refused
    note : text to put under the title
    difference : why our errors differ from the published ones; shown only beside those
    show : further metrics, as keys of `METRIC_TITLES`, each of which gets a grid of its own
    errors : whether the first grid is that of the errors
    figure : "lines" or "bars" to plot the errors, or "references" to show the learnt references
    """

    name: str
    title: str
    cells: list[Cell]
    code_digest: str
    changes: Sequence[str] = ()
    skipped: Sequence[str] = ()
    note: str = ""
    difference: str = ""
    show: Sequence[str] = ()
    errors: bool = True
    figure: str | None = None

    def write(self, folder: Path) -> str:
        """Write NAME.md, .csv and .tex into `folder`, with any figure. Return the Markdown."""
        notes, latex = self._notes(), ["% needs booktabs"]
        blocks = [f"# {markdown_text(self.title)}", *map(markdown_text, notes)]
        for metric in [_ERROR, *self.show] if self.errors else self.show:
            caption, texts = self._caption(metric), self._grid(self._cell_texts(metric))
            blocks += [f"{caption}:", markdown_table(texts)]
            latex.append(latex_table(texts, " ".join([f"{self.title}.", f"{caption}.", *notes])))
        if self.figure:
            self._save_figure(folder)
            blocks.append(f"![{markdown_text(self.title)}]({self.name}.png)")
            latex.append(f"\\includegraphics[width=\\linewidth]{{{self.name}}} % needs graphicx\n")
        markdown = "\n\n".join(blocks) + "\n"
        write_text(folder / f"{self.name}.md", markdown)
        write_text(folder / f"{self.name}.tex", "\n".join(latex))
        write_text(folder / f"{self.name}.csv", csv_table(self._csv_rows()))
        return markdown

    @cached_property
    def _cells(self) -> pd.DataFrame:
        return pd.DataFrame(self.cells).set_index(["row", "column"])

    @property
    def _runs(self) -> list[Run]:
        return [run for cell in self.cells for run in cell.runs]

    @property
    def _has_published(self) -> bool:
        return any(cell.published is not None for cell in self.cells)

    def _statistics(self, metric: str) -> pd.DataFrame:
        """Each cell's mean, min, max and count of a metric, over its seeds."""
        values = self._cells["runs"].explode().map(lambda run: run.figure(metric)).astype(float)
        return values.groupby(level=[0, 1], sort=False).agg(["mean", "min", "max", "count"])

    def _grid(self, values: pd.Series) -> pd.DataFrame:
        """Lay out a value for each cell as (rows, columns), without empty rows or columns."""
        values = values.dropna()
        rows, columns = (values.index.unique(level) for level in (0, 1))
        return values.unstack().reindex(index=rows, columns=columns).rename_axis(index="")

    def _cell_texts(self, metric: str) -> pd.Series:
        """Format each cell as "mean, min–max (published)", with the parts that it has."""

        def text(cell: Any) -> str | None:
            digits = 0 if metric.startswith("n_") and cell["count"] == 1 else 2
            words = f"{cell['mean']:.{digits}f}" if cell["count"] else ""
            if cell["count"] > 1:
                words += f", {cell['min']:.2f}–{cell['max']:.2f}"
            if metric == _ERROR and pd.notna(cell["published"]):
                words += f" ({cell['published']:.2f})"
            return words or None

        return self._statistics(metric).join(self._cells["published"]).apply(text, axis=1)

    def _caption(self, metric: str) -> str:
        if metric != _ERROR:
            return METRIC_TITLES[metric]
        seeds = len(self.cells[0].runs)
        spread = f", as mean and range over {seeds} seeds" if seeds > 1 else ""
        published = ", with the published figure in brackets" if self._has_published else ""
        return f"Error in %{spread}{published}"

    def _notes(self) -> list[str]:
        notes = [self.note, self.difference if self._has_published else "", *data_notes(self._runs)]
        if self.errors and len(by_objective(self._runs)) > 1:
            detection = (c for c in self.cells if c.runs[0].objective == "detection")
            names = short_list((f"{cell.row} / {cell.column}" for cell in detection), 12)
            notes.append(
                f"Where the ground truth has boxes ({names}), the error is the share of images "
                "with any mistake. It is not comparable with the other cells' classification error."
            )
        if any("seconds" in name for name in self.show):
            provenances = (run.provenance for run in self._runs)
            machines = dict.fromkeys(f"n_jobs={p['n_jobs']} on {p['cpu']}" for p in provenances)
            notes.append(f"Timed with {', and '.join(machines)}.")
        if self.changes:
            notes.append(f"Run with {' '.join(self.changes)}.")
        return [note for note in (*notes, *self.skipped) if note]

    def _csv_rows(self) -> pd.DataFrame:
        """A row for each cell. Only a cell with a single run has confidence intervals."""
        runs = self._cells["runs"]
        errors = self._statistics(_ERROR if self.errors else "")  # no run has the metric ""
        firsts = pd.DataFrame([each[0].result for each in runs], runs.index)
        columns = {
            _ERROR: errors["mean"],
            "published_percent": self._cells["published"],
            "n_test": firsts["n_test"],
            **_interval_columns("interval", firsts["interval_95"], errors["count"]),
            "seeds": runs.map(len),
            "error_min": errors["min"],
            "error_max": errors["max"],
            **{name: self._statistics(name)["mean"] for name in self.show},
            "data": firsts["caveat"],
            "commit": firsts["provenance"].str.get("commit"),
            "code_digest": self.code_digest,
        }
        if "ap50_interval_95" in firsts:
            columns |= _interval_columns("ap50", firsts["ap50_interval_95"], runs.map(len))
        return pd.DataFrame(columns, runs.index).round(4)

    def _save_figure(self, folder: Path) -> None:
        from coilbench.reports import plot_files, plots  # Matplotlib is slow to import

        if self.figure == "references":
            first_runs = self._grid(self._cells["runs"].str.get(0))
            figure = plots.references_plot(self.title, first_runs, self._runs)
        else:
            errors = self._statistics(_ERROR)
            grids = [self._grid(errors[name]) for name in ("mean", "min", "max")]
            figure = plots.errors_plot(self.title, grids, self.figure == "lines", self._runs)
        for suffix in plot_files.SUFFIXES:
            plot_files.save_plot(figure, folder / f"{self.name}{suffix}")


def _interval_columns(prefix: str, intervals: pd.Series, n_runs: pd.Series) -> dict[str, pd.Series]:
    """Split [low, high] pairs into PREFIX_low and PREFIX_high, with NaN unless `n_runs` is 1."""
    ends = intervals.astype(object).where(n_runs == 1, None)
    low, high = (ends.map(end, "ignore").astype(float) for end in (min, max))
    return {f"{prefix}_low": low, f"{prefix}_high": high}
