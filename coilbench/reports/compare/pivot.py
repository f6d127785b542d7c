"""Pivot tables: one metric of many runs, aggregated into cells by config keys."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from coilbench.checks.errors import UserError, short_list
from coilbench.reports.compare.config_keys import (
    config_table,
    distinguishing_keys,
    hidden_data_keys,
    parse_keys,
    sorted_values,
)
from coilbench.reports.metrics import by_objective, main_metric, metric_title, parse_metrics
from coilbench.reports.summary import counted, data_notes
from coilbench.runs.run import Run

# The metrics that mean the same for a classifier and a detector, which may then share a column.
_OBJECTIVE_INDEPENDENT = re.compile(r"fit_seconds$|seconds\.|seed$|n_classes$|parameters\.")
_MAX_CELLS_IN_NOTE = 12  # a note names this many cells, and counts the rest


def make_pivots(
    runs: Sequence[Run],
    metrics: Sequence[str],
    rows: Sequence[str],
    columns: Sequence[str],
    over: Sequence[str],
) -> list["Pivot"]:
    """Return the pivots of `coilbench report`: one for each metric and objective.

    The objectives are kept apart, as a classifier's error on crops and a detector's error on scenes
    are different things.

    metrics : if empty, each objective gets its main metric
    rows, columns, over : the arguments of those options, as typed. The rows default to all the
        other keys that are needed to tell the settings apart.
    """
    configs, objectives = config_table(runs), by_objective(runs)
    rows, columns, over = (parse_keys(configs, keys) for keys in (rows, columns, over))
    rows = rows or distinguishing_keys(configs, columns + over)
    rows = rows or [key for key in ("model", *configs) if key not in columns + over][:1]
    pivots = []
    for metric in metrics or parse_metrics(runs, [main_metric(*runs)]):
        if len(objectives) < 2 or _OBJECTIVE_INDEPENDENT.match(metric):
            pivots.append(Pivot(runs, rows, columns, metric, over))
            continue
        for name, part in objectives.items():
            shown = metric if metrics else main_metric(*part)
            pivot = Pivot(runs, rows, columns, shown, over, name)
            if pivot.cells["n"].any():
                pivots.append(pivot)
    return pivots


@dataclass(frozen=True)
class Pivot:
    """One metric of some runs, with a cell for each combination of the row and column keys.

    The runs in a cell may differ only in their seed and in the keys `over`. Any other difference
    raises a `UserError` when the cells are first read.

    rows, columns, over : keys of `config_table`
    objective : if given, only the runs of this objective fill cells
    """

    runs: Sequence[Run]
    rows: Sequence[str]
    columns: Sequence[str]
    metric: str
    over: Sequence[str] = ()
    objective: str | None = None

    @property
    def title(self) -> str:
        """The metric's title, followed by the objective if the pivot is limited to one."""
        if self.objective:
            return f"{metric_title(self.metric, self.objective)}, {self.objective}"
        first, *others = by_objective(self.runs)
        return metric_title(self.metric, None if others else first)

    @property
    def axes(self) -> list[str]:
        """The row keys, and then the column keys."""
        return [*self.rows, *self.columns]

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell, indexed by the `axes`, with these columns:

        mean : the mean of the values that the cell's runs report
        std : the sample standard deviation between those runs and, with folds, between the folds
        n : the number of folds after cross-validation, and otherwise of runs
        repeats : what the cell is made of, in words, such as "3 folds and 2 seeds"
        low, high : the mean minus and plus `std`
        interval_low, interval_high : the 95 % interval of the cell's first run
        test_images : a text that is equal for cells that were tested on the same images
        hidden_data : a text that is equal for cells whose data differs only as the table shows
        """
        groups = self._configs.groupby(self.axes, observed=True)
        return groups.apply(self._aggregate, include_groups=False)

    def grid(self, statistic: str) -> pd.DataFrame:
        """Lay out one column of `cells` as a (rows, columns) table, with NaN for a missing cell."""
        values = self.cells[statistic]
        if not self.columns:
            return values.to_frame(self.title)
        order = values.index.droplevel(list(self.rows)).unique().sort_values()
        grid = values.unstack(list(self.columns)).reindex(columns=order)
        return grid.set_axis([", ".join(each) for each in order.to_frame().to_numpy()], axis=1)

    def records(self) -> list[dict[str, Any]]:
        """Return the cells that have a value, as the `cells` of a report's JSON."""
        all_keys = self.cells.index.to_frame().to_dict("records")
        return [
            {
                "keys": keys,
                "metric": self.metric,
                "objective": self.objective,
                "mean": cell["mean"],
                "std": None if pd.isna(cell["std"]) else cell["std"],
                "n": cell["n"],
                "repeats": cell["repeats"],
            }
            for keys, cell in zip(all_keys, self.cells.to_dict("records"), strict=True)
            if cell["n"]
        ]

    def spread_text(self) -> str:
        """Say what the ± in the cells means, or return "" if no cell has repeats."""
        if self.cells["std"].isna().all():
            return ""
        first, *others = self._repeats.unique()
        return "mean ± standard deviation over " + ("each cell's own repeats" if others else first)

    def notes(self) -> list[str]:
        """Return sentences on the differences between runs that the axes do not show."""
        configs, notes = self._configs, []
        if averaged := [f"{key} ({_list_values(configs[key])})" for key in self.over]:
            notes.append(f"Averaged over {' and '.join(averaged)}.")
        if self._repeats.nunique() > 1:
            notes.append(f"The cells have {_cells_by_value(self._repeats)}.")
        others = [key for key in ("features", "code") if key not in (*self.axes, *self.over)]
        for key in self._hidden_data_keys + [key for key in others if configs[key].nunique() > 1]:
            values = configs.groupby(self.axes, observed=True)[key].agg(_list_values)
            notes.append(f"The runs also differ in {key}: {_cells_by_value(values)}.")
        return notes + data_notes(self.runs)

    @property
    def _repeats(self) -> pd.Series:
        """The `repeats` of the cells that have a value."""
        return self.cells["repeats"][self.cells["n"] > 0]

    @cached_property
    def _configs(self) -> pd.DataFrame:
        """The `config_table` without copies of a run, and with the axes' values in order."""
        configs = config_table(self.runs)
        identities = configs.assign(fingerprint=[r.result.get("fingerprint") for r in self.runs])
        configs = configs[~identities.duplicated()]
        self._check_cells(configs)
        orders = {key: pd.CategoricalDtype(sorted_values(configs[key]), True) for key in self.axes}
        return configs.astype(orders)

    @cached_property
    def _hidden_data_keys(self) -> list[str]:
        return hidden_data_keys(self._configs, [*self.axes, *self.over])

    def _check_cells(self, configs: pd.DataFrame) -> None:
        """Refuse to average runs that differ in more than their seed and the keys `over`."""
        given = [*self.axes, *self.over]
        if len(set(given)) < len(given):
            raise UserError("Give each key once: to --rows, to --columns or to --over.")
        hidden = distinguishing_keys(configs, given)
        reruns = configs.index[configs.duplicated([*given, "seed"], keep=False)]
        if len(reruns) and set(hidden) <= {"images"}:
            raise UserError(
                "These runs have the same settings and seed, but your images or code changed "
                f"between them: {short_list(self.runs[i].folder for i in reruns)}.\n"
                "Delete or leave out the stale ones."
            )
        if hidden:
            listed = short_list(f"{key} ({_list_values(configs[key])})" for key in hidden)
            raise UserError(
                f"Runs that would share a cell differ in {listed}.\nAdd that to --rows or "
                f"--columns, pick a value as in --where {hidden[0]}=VALUE, or average with "
                f"--over {hidden[0]}."
            )

    def _aggregate(self, configs: pd.DataFrame) -> pd.Series:
        """Compute one row of `cells`, from the rows of `_configs` that fall into that cell."""
        runs = [self.runs[index] for index in configs.index]
        runs = [run for run in runs if self.objective in (None, run.objective)]
        runs = [run for run in runs if run.figure(self.metric) is not None]
        values = pd.Series([run.figure(self.metric) for run in runs], dtype=float)
        mean, std, count = values.mean(), values.std(), len(runs)
        repeats = counted(count, "run" if self.over else "seed")
        folds = [pd.Series(run.fold_figures(self.metric), dtype=float).dropna() for run in runs]
        if folds := [each for each in folds if len(each) > 1]:
            # Further seeds test the same folds again. So they do not raise n, and their variance
            # is added to the mean variance between folds.
            between_runs = values.var() if count > 1 else 0
            std = math.sqrt(between_runs + sum(each.var() for each in folds) / len(folds))
            fewest, most = min(map(len, folds)), max(map(len, folds))
            n_folds = f"{fewest} to {most} folds" if most > fewest else f"{fewest} folds"
            repeats, count = f"{n_folds} and {repeats}" if count > 1 else n_folds, fewest
        low, high = (runs[0].interval(self.metric) if runs else None) or (None, None)
        cell: dict[str, Any] = {"mean": mean, "std": std, "n": count, "repeats": repeats}
        cell |= {"low": mean - std, "high": mean + std, "interval_low": low, "interval_high": high}
        cell["test_images"] = str(sorted({run.provenance["test_digest"] for run in runs}))
        cell["hidden_data"] = str([sorted_values(configs[key]) for key in self._hidden_data_keys])
        return pd.Series(cell)


def _list_values(values: pd.Series) -> str:
    return short_list(sorted_values(values))


def _cells_by_value(values: pd.Series) -> str:
    """Say which cells have which value: "1 seed for sgmrf / 12; 2 seeds for all the others"."""
    counts, parts = values.value_counts(ascending=True), []
    for value, count in counts.items():
        cells = values.index[values == value].to_frame().to_numpy()
        names = short_list(map(" / ".join, cells), _MAX_CELLS_IN_NOTE)
        is_commonest = value == counts.index[-1] and count > 2
        parts.append(f"{value} for {'all the others' if is_commonest else names}")
    return "; ".join(parts)
