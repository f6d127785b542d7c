"""Pivots side by side as one table, in Markdown, LaTeX or CSV."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from coilbench.reports.keys import ABSENT
from coilbench.reports.markup import csv_table, latex_table, markdown_table, markdown_text
from coilbench.reports.pivot import Pivot

_LOWER_IS_BETTER = re.compile(r"error|seconds|n_invented")
_HIGHER_IS_BETTER = re.compile(
    r"(^|\.)(ap50|ap|precision|recall|score|n_found|empty_rejected|located_percent)$"
)
_METHODS = {"model", "features", "experiment"}


@dataclass(frozen=True)
class PivotTable:
    """pivots : one for each metric or objective, all of the same runs, rows and columns
    best : "column" or "row", in each of which the best is bold, or "none". By default it is the
        one along which the methods differ, and only cells with the same test images compete.
    digits : the decimals that are shown
    """

    pivots: Sequence[Pivot]
    best: str | None = None
    digits: int = 2

    def markdown(self) -> str:
        title, *notes = map(markdown_text, self._sentences())
        return "\n\n".join([title, markdown_table(*self._texts_and_bold()), *notes]) + "\n"

    def latex(self) -> str:
        texts, bold = self._texts_and_bold()
        return latex_table(texts, " ".join(self._sentences()), bold)

    def csv(self) -> str:
        """Each column's means, then its deviations and counts; and what is to be said of it."""
        parts = [
            self._joined(lambda pivot: pivot.grid("mean").astype(float).round(6)),
            self._joined(lambda pivot: pivot.grid("std").astype(float).round(6)).add_suffix(" std"),
            self._joined(lambda pivot: pivot.grid("n").fillna(0).astype(int)).add_suffix(" n"),
        ]
        return csv_table(pd.concat(parts, axis=1).assign(note=" ".join(self._sentences(False))))

    def _joined(self, grid_of: Callable[[Pivot], pd.DataFrame]) -> pd.DataFrame:
        """The pivots' grids side by side. Of several, each leaves out its empty columns."""
        if len(self.pivots) == 1:
            return grid_of(self.pivots[0])
        grids = []
        for pivot in self.pivots:
            grid = grid_of(pivot).loc[:, pivot.grid("mean").notna().any()]
            grids.append(grid.add_prefix(f"{pivot.title}: ") if pivot.columns else grid)
        return pd.concat(grids, axis=1)

    def _texts_and_bold(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self._joined(self._texts), self._joined(self._bold)

    def _rounded(self, pivot: Pivot, statistic: str) -> pd.DataFrame:
        return pivot.grid(statistic).astype(float).map(f"{{:.{self.digits}f}}".format, "ignore")

    def _texts(self, pivot: Pivot) -> pd.DataFrame:
        mean, std = self._rounded(pivot, "mean").astype(object), self._rounded(pivot, "std")
        return mean.where(std.isna(), mean.astype(str) + " ± " + std.astype(str)).fillna(ABSENT)

    def _bold(self, pivot: Pivot) -> pd.DataFrame:
        """The best among two or more like cells. Those that read the same are equally good."""
        merit = _sign(pivot.metric) * self._rounded(pivot, "mean").astype(float)
        within = self._within()
        if within == "none" or not _sign(pivot.metric):
            return pd.DataFrame(False, merit.index, merit.columns)
        kinds = self._kinds(pivot)
        merit, kinds = (merit.T, kinds.T) if within == "row" else (merit, kinds)

        def best_of(line: pd.Series) -> pd.Series:
            rivals = line.groupby(kinds[line.name].to_numpy())
            return (line == rivals.transform("max")) & (rivals.transform("count") > 1)

        bold = merit.apply(best_of)
        return bold.T if within == "row" else bold

    def _kinds(self, pivot: Pivot) -> pd.DataFrame:
        """A text for each cell, which is the same for cells that can be compared.

        A user who asks for `best` may compare across the data keys that the table shows.
        """
        kinds = pivot.grid("unstated_data").astype(object).fillna("")
        return kinds if self.best else kinds + pivot.grid("test_images").astype(object).fillna("")

    def _within(self) -> str:
        pivot = self.pivots[0]
        across = _METHODS & {*pivot.columns} and not _METHODS & {*pivot.rows}
        return self.best or ("row" if across or len(pivot.grid("n")) == 1 else "column")

    def _sentences(self, bold: bool = True) -> list[str]:
        keys = " and ".join([*self.pivots[0].rows, *self.pivots[0].columns])
        spreads = {pivot.title: pivot.spread() for pivot in self.pivots}
        title = f"{'; '.join(spreads)} by {keys}"
        if len(set(spreads.values())) > 1:
            title += "." + "".join(f" {t} is the {s}." for t, s in spreads.items() if s)
        else:
            title += f", as {spread}." if (spread := self.pivots[0].spread()) else "."
        if bold and self._joined(self._bold).any(axis=None):
            title += f" {self._bold_sentence()}"
        return [title, *dict.fromkeys(note for pivot in self.pivots for note in pivot.notes())]

    def _bold_sentence(self) -> str:
        within = self._within()
        kinds = (self._kinds(pivot).where(pivot.grid("mean").notna()) for pivot in self.pivots)
        is_mixed = any(each.nunique(axis=int(within == "row")).max() > 1 for each in kinds)
        like = ", among cells with the same data," * is_mixed
        several = " for each metric" * (within == "row" and len(self.pivots) > 1)
        return f"The best of each {within}{like} is bold{several}."


def _sign(metric: str) -> int:
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    return 1 if _HIGHER_IS_BETTER.search(metric) else -bool(_LOWER_IS_BETTER.search(metric))
