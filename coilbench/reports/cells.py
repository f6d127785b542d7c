"""One place in a table."""

import statistics
from dataclasses import dataclass

from coilbench.runs.run import Run


@dataclass(frozen=True)
class Cell:
    """One place in a table, with a run for each seed."""

    row: str
    column: str
    published: float | None
    runs: list[Run]

    def values(self, figure: str) -> list[float]:
        """The figure in each run that has it."""
        return [value for run in self.runs if (value := run.figure(figure)) is not None]

    def mean(self, figure: str) -> float | None:
        """Over the seeds."""
        values = self.values(figure)
        return round(statistics.fmean(values), 4) if values else None

    def text(self, figure: str) -> str:
        """The mean, with the range over several seeds, and for the error the published figure."""
        values = self.values(figure)
        digits = 0 if figure.startswith("n_") and len(values) == 1 else 2
        text = f"{statistics.fmean(values):.{digits}f}" if values else ""
        if len(values) > 1:
            text += f", {min(values):.2f}–{max(values):.2f}"
        if figure == "error_percent" and self.published is not None:
            text += f" ({self.published:.2f})"
        return text
