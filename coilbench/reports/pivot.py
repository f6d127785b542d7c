"""One figure of many runs, laid out by some of their keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from coilbench.errors import UserError, some, unknown
from coilbench.reports.keys import ABSENT, in_order, settings_table, telling_keys
from coilbench.reports.markup import csv_table, latex_table, markdown_table, markdown_text
from coilbench.reports.summary import TABLE_FIGURES, data_notes, is_detection
from coilbench.runs.run import Run, numbers_in

_LOWER_IS_BETTER = re.compile(r"error|seconds|n_invented")
_HIGHER_IS_BETTER = re.compile(
    r"(^|\.)(ap50|ap|precision|recall|score|n_found|empty_rejected|located_percent)$"
)
_METHODS = {"model", "features", "experiment"}


def main_metric(runs: Sequence[Run]) -> str:
    return "ap50" if all(map(is_detection, runs)) else "error_percent"


def check_metric(runs: Sequence[Run], metric: str) -> None:
    """Refuse one that no run has."""

    def is_had(name: str) -> bool:
        return any(run.figure(name) is not None for run in runs)

    if not is_had(metric):
        others = sorted({key for run in runs for key in numbers_in(run.result)})
        general = [key for key in others if not key.startswith(("classes.", "spread."))]
        raise unknown("metric", metric, [*filter(is_had, TABLE_FIGURES), *general])


@dataclass(frozen=True)
class Pivot:
    """A cell holds runs that differ only in their seed, and in the keys `over`.

    Its spread is the sample standard deviation over them, or over the folds of a single run.

    rows, columns : keys of `settings_table`
    best : "column" or "row", in each of which the best is bold, or "none". By default it is
        the one along which the methods differ.
    """

    runs: Sequence[Run]
    rows: Sequence[str]
    columns: Sequence[str]
    metric: str
    over: Sequence[str] = ()
    best: str | None = None
    digits: int = 2

    @property
    def title(self) -> str:
        return TABLE_FIGURES.get(self.metric, self.metric)

    def grid(self, statistic: str) -> pd.DataFrame:
        """A column of `cells`, with a row for each of the rows' values; NaN where there is none."""
        values = self.cells[statistic]
        if not self.columns:
            return values.to_frame(self.title)
        order = values.index.droplevel(list(self.rows)).unique().sort_values()
        grid = values.unstack(list(self.columns)).reindex(columns=order)
        return grid.set_axis([", ".join(each) for each in order.to_frame().to_numpy()], axis=1)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """mean, std, n, what n counts (`unit`), and the ends of two bands.

        `low` and `high` lie a deviation from the mean. `wilson_low` and `wilson_high` are those of
        the first run's error.
        """
        groups = self._settings.groupby([*self.rows, *self.columns], observed=True)
        return groups.apply(
            lambda group: self._cell([self.runs[i] for i in group.index]), include_groups=False
        )

    def markdown(self) -> str:
        title, *notes = map(markdown_text, self._sentences())
        return "\n\n".join([title, markdown_table(*self._texts()), *notes]) + "\n"

    def latex(self) -> str:
        texts, bold = self._texts()
        return latex_table(texts, " ".join(self._sentences()), bold)

    def csv(self) -> str:
        """Each column's means, then its deviations and counts; and what is to be said of it."""
        mean, std, n = (self.grid(name) for name in ("mean", "std", "n"))
        parts = [
            mean.round(6),
            std.round(6).add_suffix(" std"),
            n.fillna(0).astype(int).add_suffix(" n"),
        ]
        return csv_table(pd.concat(parts, axis=1).assign(note=" ".join(self._sentences(False))))

    def spread(self) -> str:
        """In words, or nothing where each cell is one number."""
        spread = self.cells[self.cells["n"] > 1].groupby("unit")["n"]
        counts = [
            f"{n.min()}{f' to {n.max()}' * int(n.nunique() > 1)} {unit}" for unit, n in spread
        ]
        return f"mean ± standard deviation over {', or '.join(counts)}" if counts else ""

    def notes(self) -> list[str]:
        averaged = [f"{key} ({some(in_order(self._settings[key]))})" for key in self.over]
        return [f"Averaged over {' and '.join(averaged)}."] * bool(averaged) + data_notes(self.runs)

    @cached_property
    def _settings(self) -> pd.DataFrame:
        settings = settings_table(self.runs)
        copies = settings.assign(fingerprint=[run.result.get("fingerprint") for run in self.runs])
        settings, axes = settings[~copies.duplicated()], [*self.rows, *self.columns]
        if len({*axes, *self.over}) < len(axes) + len(self.over):
            raise UserError("Give each key once: to --rows, to --columns or to --over.")
        if hidden := telling_keys(settings, [*axes, *self.over]):
            listed = some(f"{key} ({some(in_order(settings[key]))})" for key in hidden)
            raise UserError(
                f"Runs that would share a cell differ in {listed}.\nAdd that to --rows or "
                f"--columns, pick a value as in --where {hidden[0]}=VALUE, or average with "
                f"--over {hidden[0]}."
            )
        twins = settings.index[settings.duplicated([*axes, *self.over, "seed"], keep=False)]
        if len(twins):
            raise UserError(
                f"These runs have the same settings and seed, but other images or code of yours: "
                f"{some(self.runs[i].folder for i in twins)}.\nDelete or leave out the stale ones."
            )
        return settings.astype(
            {key: pd.CategoricalDtype(in_order(settings[key]), True) for key in axes}
        )

    def _cell(self, runs: Sequence[Run]) -> pd.Series:
        figures, unit = [run.figure(self.metric) for run in runs], "runs" if self.over else "seeds"
        of_folds = [numbers_in(fold).get(self.metric) for fold in runs[0].result.get("folds", ())]
        if len(runs) == 1 and any(each is not None for each in of_folds):
            figures, unit = of_folds, "folds"
        values = pd.Series(figures, dtype=float)
        mean, std = values.mean(), values.std()
        low, high = mean - std, mean + std
        cell = {
            "mean": mean,
            "std": std,
            "n": values.count(),
            "unit": unit,
            "low": low,
            "high": high,
        }
        interval = runs[0].result["interval_95"] if self.metric == "error_percent" else None
        return pd.Series(
            cell | dict(zip(("wilson_low", "wilson_high"), interval or (None, None), strict=True))
        )

    def _texts(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """And which are the best. Those that read the same are equally so."""
        mean, std = (
            self.grid(name).map(f"{{:.{self.digits}f}}".format, "ignore")
            for name in ("mean", "std")
        )
        texts = (
            mean.where(std.isna(), mean.astype(str) + " ± " + std.astype(str))
            .astype(object)
            .fillna(ABSENT)
        )
        merit, axis = self._sign() * mean.astype(float), int(self._within() == "row")
        best = merit.eq(merit.max(axis=axis), axis=1 - axis)
        return texts, best & self._has_best()

    def _sign(self) -> int:
        higher, lower = (
            bool(kind.search(self.metric)) for kind in (_HIGHER_IS_BETTER, _LOWER_IS_BETTER)
        )
        return 1 if higher else -lower

    def _within(self) -> str:
        across = _METHODS & {*self.columns} and not _METHODS & {*self.rows}
        return self.best or ("row" if across or len(self.grid("n")) == 1 else "column")

    def _has_best(self) -> bool:
        return bool(self._sign()) and self._within() != "none" and len(self.cells) > 1

    def _sentences(self, bold: bool = True) -> list[str]:
        keys = " and ".join([*self.rows, *self.columns])
        title = f"{self.title} by {keys}{self.spread() and ', as '}{self.spread()}."
        if bold and self._has_best():
            title += f" The best of each {self._within()} is bold."
        return [title, *self.notes()]
