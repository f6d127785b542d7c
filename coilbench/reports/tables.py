"""The tables of `reproduce`, ours beside the published, as Markdown, CSV and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from coilbench.checks.errors import short_list
from coilbench.io.files import write_text
from coilbench.reports.markup import csv_table, latex_table, markdown_table, markdown_text
from coilbench.reports.summary import TABLE_FIGURES, by_objective, data_notes
from coilbench.runs.run import Run

_ERROR = "error_percent"


class Cell(NamedTuple):
    """One place in a table, with a run for each seed."""

    row: str
    column: str
    published: float | None
    runs: list[Run]


@dataclass(frozen=True)
class Table:
    """Cells with their title.

    code_digest : of the code and the configs that the figures depend on
    changes : the user's arguments that make this differ from the table as defined
    skipped : a sentence for each cell that was refused
    difference : why our figures differ from the published ones, said where those are shown
    show : the `TABLE_FIGURES` to tabulate, after the error if `errors`
    figure : "lines" or "bars" to plot the errors, "references" to show what was learnt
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
        """Write NAME.md, .csv and .tex, and any figure; return the Markdown."""
        notes, latex = self._notes(), ["% needs booktabs"]
        blocks = [f"# {markdown_text(self.title)}", *map(markdown_text, notes)]
        for name in [_ERROR] * self.errors + list(self.show):
            caption, texts = self._caption(name), self._grid(self._texts(name))
            blocks += [f"{caption}:", markdown_table(texts)]
            latex.append(latex_table(texts, " ".join([f"{self.title}.", f"{caption}.", *notes])))
        if self.figure:
            self._draw(folder)
            blocks.append(f"![{markdown_text(self.title)}]({self.name}.png)")
            latex.append(f"\\includegraphics[width=\\linewidth]{{{self.name}}} % needs graphicx\n")
        markdown = "\n\n".join(blocks) + "\n"
        write_text(folder / f"{self.name}.md", markdown)
        write_text(folder / f"{self.name}.tex", "\n".join(latex))
        write_text(folder / f"{self.name}.csv", csv_table(self._records()))
        return markdown

    @cached_property
    def _cells(self) -> pd.DataFrame:
        return pd.DataFrame(self.cells).set_index(["row", "column"])

    @property
    def _runs(self) -> list[Run]:
        return [run for cell in self.cells for run in cell.runs]

    def _statistics(self, name: str) -> pd.DataFrame:
        """Each cell's mean, min, max and count of a figure, over its seeds."""
        values = self._cells["runs"].explode().map(lambda run: run.figure(name)).astype(float)
        return values.groupby(level=[0, 1], sort=False).agg(["mean", "min", "max", "count"])

    def _grid(self, values: pd.Series) -> pd.DataFrame:
        """Of the rows and the columns that have a value, in the order of the cells."""
        values = values.dropna()
        rows, columns = (values.index.unique(level) for level in (0, 1))
        return values.unstack().reindex(index=rows, columns=columns).rename_axis(index="")

    def _texts(self, name: str) -> pd.Series:
        """The mean, with the range over several seeds, and for the error the published figure."""

        def text(cell: Any) -> str | None:
            digits = 0 if name.startswith("n_") and cell["count"] == 1 else 2
            words = f"{cell['mean']:.{digits}f}" if cell["count"] else ""
            if cell["count"] > 1:
                words += f", {cell['min']:.2f}–{cell['max']:.2f}"
            if name == _ERROR and pd.notna(cell["published"]):
                words += f" ({cell['published']:.2f})"
            return words or None

        return self._statistics(name).join(self._cells["published"]).apply(text, axis=1)

    def _caption(self, name: str) -> str:
        if name != _ERROR:
            return TABLE_FIGURES[name]
        seeds, published = len(self.cells[0].runs), bool(self._cells["published"].notna().any())
        return (
            "Error in %"
            + f", as mean and range over {seeds} seeds" * (seeds > 1)
            + ", with the published figure in brackets" * published
        )

    def _notes(self) -> list[str]:
        is_compared = bool(self._cells["published"].notna().any())
        notes = [self.note, self.difference * is_compared, *data_notes(self._runs)]
        if self.errors and len(by_objective(self._runs)) > 1:
            detection = (c for c in self.cells if c.runs[0].objective == "detection")
            names = short_list((f"{cell.row} / {cell.column}" for cell in detection), 12)
            notes.append(
                f"Where the truth has boxes ({names}), the error is the share of images with any "
                "mistake. It does not compare with the classification error of the other cells."
            )
        if any("seconds" in name for name in self.show):
            origins = (run.provenance for run in self._runs)
            machines = dict.fromkeys(f"n_jobs={p['n_jobs']} on {p['cpu']}" for p in origins)
            notes.append(f"Timed with {', and '.join(machines)}.")
        if self.changes:
            notes.append(f"Run with {' '.join(self.changes)}.")
        return [note for note in (*notes, *self.skipped) if note]

    def _records(self) -> pd.DataFrame:
        runs, errors = self._cells["runs"], self._statistics(_ERROR if self.errors else "")
        firsts = pd.DataFrame([each[0].result for each in runs], runs.index)
        intervals = firsts["interval_95"].astype(object).where(errors["count"] == 1, None)
        columns = {
            _ERROR: errors["mean"],
            "published_percent": self._cells["published"],
            "n_test": firsts["n_test"],
            "interval_low": intervals.map(min, "ignore").astype(float),
            "interval_high": intervals.map(max, "ignore").astype(float),
            "seeds": runs.map(len),
            "error_min": errors["min"],
            "error_max": errors["max"],
            **{name: self._statistics(name)["mean"] for name in self.show},
            "data": firsts["caveat"],
            "commit": firsts["provenance"].str.get("commit"),
            "code_digest": self.code_digest,
        }
        if "ap50_interval_95" in firsts:
            intervals = firsts["ap50_interval_95"].astype(object).where(runs.map(len) == 1, None)
            for name, end in (("ap50_low", min), ("ap50_high", max)):
                columns[name] = intervals.map(end, "ignore").astype(float)
        return pd.DataFrame(columns, runs.index).round(4)

    def _draw(self, folder: Path) -> None:
        from coilbench.reports import plot_files, plots  # late: Matplotlib is slow to import

        if self.figure == "references":
            figure = plots.references_plot(self._grid(self._cells["runs"].str.get(0)))
        else:
            errors = self._statistics(_ERROR)
            grids = [self._grid(errors[name]) for name in ("mean", "min", "max")]
            figure = plots.errors_plot(grids, curves=self.figure == "lines")
        plots.titled(figure, self.title, self._runs)
        for suffix in plot_files.SUFFIXES:
            plot_files.save_plot(figure, folder / f"{self.name}{suffix}")
