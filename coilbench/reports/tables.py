"""Tables of error rates, ours beside the published, as Markdown, CSV and LaTeX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from coilbench.files import csv_text, write_text
from coilbench.reports.cells import Cell
from coilbench.reports.markup import latex_table, markdown_table, markdown_text
from coilbench.reports.summary import TABLE_FIGURES
from coilbench.runs.run import BOX_FIGURES, Run


@dataclass(frozen=True)
class Table:
    """Cells with their title.

    changes : the user's arguments that make this differ from the table as defined
    skipped : a sentence for each cell that was refused
    show : the `TABLE_FIGURES` to tabulate, after the error if `errors`
    figure : "lines" or "bars" to plot the errors, "references" to show what was learnt
    """

    name: str
    title: str
    cells: list[Cell]
    changes: Sequence[str] = ()
    skipped: Sequence[str] = ()
    note: str = ""
    show: Sequence[str] = ()
    errors: bool = True
    figure: str | None = None

    def write(self, folder: Path) -> str:
        """Write NAME.md, .csv and .tex, and any figure; return the Markdown."""
        parts = self._parts()
        blocks = [f"# {markdown_text(self.title)}", *map(markdown_text, self._notes())]
        for caption, rows in parts:
            blocks += [f"{caption}:", markdown_table(rows)]
        latex = [
            latex_table(rows, " ".join([f"{self.title}.", f"{caption}.", *self._notes()]))
            for caption, rows in parts
        ]
        if self.figure:
            from coilbench.reports.plots import draw_table  # late: Matplotlib is slow to import

            draw_table(self.title, self.figure, self.cells, folder / f"{self.name}.png")
            blocks.append(f"![{markdown_text(self.title)}]({self.name}.png)")
            latex.append(rf"\includegraphics[width=\linewidth]{{{self.name}.png}} % needs graphicx")
        markdown = "\n\n".join(blocks) + "\n"
        write_text(folder / f"{self.name}.md", markdown)
        write_text(folder / f"{self.name}.tex", "\n\n".join(latex) + "\n")
        write_text(folder / f"{self.name}.csv", csv_text(self._records()))
        return markdown

    def _notes(self) -> list[str]:
        caveats = dict.fromkeys(run.result["caveat"] for cell in self.cells for run in cell.runs)
        notes = [self.note, *(f"Data: {caveat}." for caveat in caveats if caveat)]
        if any("seconds" in name for name in self.show):
            origins = (run.result["provenance"] for cell in self.cells for run in cell.runs)
            machines = dict.fromkeys(f"n_jobs={p['n_jobs']} on {p['cpu']}" for p in origins)
            notes.append(f"Timed with {', and '.join(machines)}.")
        if self.changes:
            notes.append(f"Run with {' '.join(self.changes)}.")
        return [note for note in (*notes, *self.skipped) if note]

    def _parts(self) -> list[tuple[str, list[list[str]]]]:
        error = "Error in %"
        if len(self.cells[0].runs) > 1:
            error += f", as mean and range over {len(self.cells[0].runs)} seeds"
        if any(cell.published is not None for cell in self.cells):
            error += ", with the published figure in brackets"
        titles = {"error_percent": error} if self.errors else {}
        titles |= {name: TABLE_FIGURES[name] for name in self.show}
        return [
            (title, self._pivot(partial(Cell.text, figure=name))) for name, title in titles.items()
        ]

    def _pivot(self, text: Callable[[Cell], str]) -> list[list[str]]:
        texts = {(cell.row, cell.column): words for cell in self.cells if (words := text(cell))}
        rows, columns = (list(dict.fromkeys(key[axis] for key in texts)) for axis in (0, 1))
        return [
            ["", *columns],
            *([row, *(texts.get((row, c), "") for c in columns)] for row in rows),
        ]

    def _records(self) -> list[Sequence[object]]:
        records = []
        for cell in self.cells:
            first = cell.runs[0].result
            errors = cell.values("error_percent") if self.errors else []
            interval = first["interval_95"] if len(errors) == 1 else None
            record: dict[str, Any] = {
                "row": cell.row,
                "column": cell.column,
                "error_percent": cell.mean("error_percent") if errors else None,
                "published_percent": cell.published,
                "n_test": first["n_test"],
                "interval_low": interval and round(interval[0], 4),
                "interval_high": interval and round(interval[1], 4),
                "seeds": len(cell.runs),
                "error_min": round(min(errors), 4) if errors else None,
                "error_max": round(max(errors), 4) if errors else None,
                **{name: cell.mean(name) for name in self.show},
                "data": first["caveat"],
            }
            records.append(record)
        return [list(records[0]), *(list(record.values()) for record in records)]


def write_sweep_table(
    folder: Path, jobs: Sequence[tuple[dict[str, str], Run | None, str | None]]
) -> str:
    """Write sweep.md and sweep.csv from each job's swept values and run or failure."""
    by_box = any(run and run.result.get("objective") == "detection" for _, run, _ in jobs)
    figures = ("error_percent", "errors", "n_test")
    last = BOX_FIGURES if by_box else ()
    rows: list[list[Any]] = [[*jobs[0][0], *figures, *last, "data", "status", "run"]]
    for swept, run, failure in jobs:
        values = [run.result.get(name) if run else None for name in (*figures, *last, "caveat")]
        status = "finished" if run else f"failed: {str(failure).splitlines()[0]}"
        rounded = [round(value, 4) if isinstance(value, float) else value for value in values]
        rows.append([*swept.values(), *rounded, status, run.folder.name if run else None])
    markdown = (
        markdown_table([["" if c is None else str(c) for c in row[:-1]] for row in rows]) + "\n"
    )
    write_text(folder / "sweep.md", markdown)
    write_text(folder / "sweep.csv", csv_text(rows))
    return markdown
