"""Formatting pivots side by side as one table, in Markdown, LaTeX or CSV."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from coilbench.reports.compare.config_keys import ABSENT
from coilbench.reports.compare.pivot import Pivot
from coilbench.reports.markup import csv_table, latex_table, markdown_table, markdown_text

_LOWER_IS_BETTER = re.compile(r"error|seconds|n_invented")
_HIGHER_IS_BETTER = re.compile(
    r"(^|\.)(ap50|ap|precision|recall|score|n_found|empty_rejected|located_percent)$"
)
_METHOD_KEYS = {"model", "features", "experiment"}


@dataclass(frozen=True)
class PivotTable:
    """A table with its caption and notes, and with its best cells in bold.

    pivots : one for each metric or objective, all with the same runs, rows and columns
    best : "column" or "row" to set the best cell of each in bold, or "none". By default the
        methods compete, along whichever axis they lie, and only on the same test images.
    digits : the number of decimals in Markdown and LaTeX
    """

    pivots: Sequence[Pivot]
    best: str | None = None
    digits: int = 2

    def markdown(self) -> str:
        """Return the caption, the table and the notes as Markdown."""
        caption, *notes = map(markdown_text, [self._caption() + self._bold_text(), *self._notes()])
        table = markdown_table(self._join(self._cell_texts), self._join(self._is_best))
        return "\n\n".join([caption, table, *notes]) + "\n"

    def latex(self) -> str:
        """Return a LaTeX `table` environment, whose caption includes the notes."""
        caption = " ".join([self._caption() + self._bold_text(), *self._notes()])
        return latex_table(self._join(self._cell_texts), caption, self._join(self._is_best))

    def csv(self) -> str:
        """Return CSV with the means, the standard deviations, the counts, and a `note` column."""
        parts = [
            self._join(lambda pivot: pivot.grid("mean").astype(float).round(6)),
            self._join(lambda pivot: pivot.grid("std").astype(float).round(6)).add_suffix(" std"),
            self._join(lambda pivot: pivot.grid("n").fillna(0).astype(int)).add_suffix(" n"),
        ]
        note = " ".join([self._caption(), *self._notes()])
        return csv_table(pd.concat(parts, axis=1).assign(note=note))

    def _join(self, make_grid: Callable[[Pivot], pd.DataFrame]) -> pd.DataFrame:
        """Put a grid of each pivot side by side. With several pivots, empty columns are dropped."""
        if len(self.pivots) == 1:
            return make_grid(self.pivots[0])
        grids = []
        for pivot in self.pivots:
            grid = make_grid(pivot).loc[:, pivot.grid("mean").notna().any()]
            grids.append(grid.add_prefix(f"{pivot.title}: ") if pivot.columns else grid)
        return pd.concat(grids, axis=1)

    def _formatted(self, pivot: Pivot, statistic: str) -> pd.DataFrame:
        return pivot.grid(statistic).astype(float).map(f"{{:.{self.digits}f}}".format, "ignore")

    def _cell_texts(self, pivot: Pivot) -> pd.DataFrame:
        mean, std = self._formatted(pivot, "mean").astype(object), self._formatted(pivot, "std")
        return mean.where(std.isna(), mean.astype(str) + " ± " + std.astype(str)).fillna(ABSENT)

    def _is_best(self, pivot: Pivot) -> pd.DataFrame:
        """Mark the best among two or more comparable cells. Means that print alike are tied."""
        sign, within = _better_sign(pivot.metric), self._best_within
        scores = sign * self._formatted(pivot, "mean").astype(float)
        groups = self._comparable(pivot)
        if within == "none" or not sign:
            return pd.DataFrame(False, scores.index, scores.columns)

        def best_in(line: pd.Series) -> pd.Series:
            labels = groups.loc[line.name] if within == "row" else groups[line.name]
            rivals = line.groupby(labels.to_numpy())
            return (line == rivals.transform("max")) & (rivals.transform("count") > 1)

        return scores.apply(best_in, axis="columns" if within == "row" else "index")

    def _comparable(self, pivot: Pivot) -> pd.DataFrame:
        """Label each cell with a text that is equal for cells that may be compared.

        An explicit `best` also compares across test sets, if the table shows how they differ.
        """
        labels = pivot.grid("hidden_data").astype(object).fillna("")
        return labels if self.best else labels + pivot.grid("test_images").astype(object).fillna("")

    @property
    def _best_within(self) -> str:
        pivot = self.pivots[0]
        methods_across = _METHOD_KEYS & {*pivot.columns} and not _METHOD_KEYS & {*pivot.rows}
        return self.best or ("row" if methods_across or len(pivot.grid("n")) == 1 else "column")

    def _caption(self) -> str:
        spreads = {pivot.title: pivot.spread_text() for pivot in self.pivots}
        subject = f"{'; '.join(spreads)} by {' and '.join(self.pivots[0].axes)}"
        spread, *others = set(spreads.values())
        if others:
            return f"{subject}." + "".join(f" {t} is the {s}." for t, s in spreads.items() if s)
        return f"{subject}, as {spread}." if spread else f"{subject}."

    def _bold_text(self) -> str:
        """The end of the caption, which explains the bold cells if there are any."""
        if not self._join(self._is_best).any(axis=None):
            return ""
        by_row = self._best_within == "row"
        groups = (self._comparable(p).where(p.grid("mean").notna()) for p in self.pivots)
        is_mixed = any(each.nunique(axis=int(by_row)).max() > 1 for each in groups)
        among = ", among cells with the same data," if is_mixed else ""
        per_metric = " for each metric" if by_row and len(self.pivots) > 1 else ""
        return f" The best of each {self._best_within}{among} is bold{per_metric}."

    def _notes(self) -> list[str]:
        return list(dict.fromkeys(note for pivot in self.pivots for note in pivot.notes()))


def _better_sign(metric: str) -> int:
    """1 if a higher value is better, -1 if a lower one is, and 0 if neither is."""
    return 1 if _HIGHER_IS_BETTER.search(metric) else -1 if _LOWER_IS_BETTER.search(metric) else 0
