"""One metric of many runs, laid out in cells by some of their keys."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from coilbench.checks.errors import UserError, short_list, unknown_name
from coilbench.reports.keys import in_order, settings_table, telling_keys, unstated_data_keys
from coilbench.reports.summary import (
    TABLE_FIGURES,
    by_objective,
    data_notes,
    is_detection,
    title_of,
)
from coilbench.runs.run import Run, numbers_in

_SAME_UNDER_ANY_OBJECTIVE = re.compile(r"fit_seconds$|seconds\.|seed$|n_classes$|parameters\.")
_MOST_NAMED_CELLS = 12  # in one note


def check_metric(runs: Sequence[Run], metric: str) -> None:
    """Refuse a metric that no run has."""

    def is_had(name: str) -> bool:
        return any(run.figure(name) is not None for run in runs)

    if not is_had(metric):
        others = sorted({key for run in runs for key in numbers_in(run.result)})
        general = [key for key in others if not key.startswith(("classes.", "spread."))]
        raise unknown_name("metric", metric, [*filter(is_had, TABLE_FIGURES), *general])


def default_metric(runs: Sequence[Run]) -> str:
    """AP50 if all the runs have it as their main figure, and otherwise the error."""
    return "ap50" if all(map(is_detection, runs)) else "error_percent"


@dataclass(frozen=True)
class Pivot:
    """A cell holds runs that differ only in their seed, and in the keys `over`.

    Its value is the mean of the figures that those runs report. Its spread is the sample standard
    deviation between the runs and, after cross-validation, between their folds too.

    rows, columns : keys of `settings_table`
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
        objectives = [self.objective] if self.objective else list(by_objective(self.runs))
        title = title_of(self.metric, objectives[0] if len(objectives) == 1 else None)
        return f"{title}, {self.objective}" if self.objective else title

    def apart(self, default: bool = False) -> list["Pivot"]:
        """One for each objective, as the error on crops and that on scenes are different things.

        default : whether each takes its objective's default metric
        """
        parts = by_objective(self.runs)
        if len(parts) < 2 or _SAME_UNDER_ANY_OBJECTIVE.match(self.metric):
            return [self]
        pivots = (
            replace(self, objective=name, metric=default_metric(runs) if default else self.metric)
            for name, runs in parts.items()
        )
        return [pivot for pivot in pivots if pivot.cells["n"].any()]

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
        """A row for each cell, with these columns:

        mean, std, n : n counts the folds after cross-validation, and otherwise the runs
        repeats : what the cell is made of, in words, such as "2 seeds"
        low, high : a standard deviation below and above the mean
        interval_low, interval_high : the 95 % interval of the cell's first run
        test_images : the same text for cells that were tested on the same images
        unstated_data : the same text for cells whose data differs only as the table's keys say
        """
        groups = self._settings.groupby([*self.rows, *self.columns], observed=True)
        return groups.apply(self._cell, include_groups=False)

    def records(self) -> list[dict[str, Any]]:
        """The cells that have a value, as JSON."""
        return [
            {
                "keys": dict(zip(self.cells.index.names, place, strict=True)),
                "metric": self.metric,
                "objective": self.objective,
                "mean": cell["mean"],
                "std": None if pd.isna(cell["std"]) else cell["std"],
                "n": cell["n"],
                "repeats": cell["repeats"],
            }
            for place, cell in zip(
                self.cells.index.to_frame().to_numpy(), self.cells.to_dict("records"), strict=True
            )
            if cell["n"]
        ]

    def spread(self) -> str:
        """What the ± of the cells means, or nothing where each cell is one number."""
        filled = self.cells[self.cells["n"] > 0]
        if not filled["std"].notna().any():
            return ""
        if filled["repeats"].nunique() > 1:
            return "mean ± standard deviation over each cell's own repeats"
        return f"mean ± standard deviation over {filled['repeats'].iloc[0]}"

    def notes(self) -> list[str]:
        """Sentences on all that the axes do not show."""
        averaged = [f"{key} ({short_list(in_order(self._settings[key]))})" for key in self.over]
        notes = [f"Averaged over {' and '.join(averaged)}."] * bool(averaged)
        repeats = self.cells["repeats"][self.cells["n"] > 0]
        if repeats.nunique() > 1:
            notes.append(f"The cells have {_by_value(repeats)}.")
        for key in self._unstated_keys:
            cells = self._settings.groupby([*self.rows, *self.columns], observed=True)[key]
            values = cells.agg(lambda each: short_list(in_order(each)))
            notes.append(f"The runs also differ in {key}: {_by_value(values)}.")
        return notes + data_notes(self.runs)

    @cached_property
    def _settings(self) -> pd.DataFrame:
        settings = settings_table(self.runs)
        copies = settings.assign(fingerprint=[run.result.get("fingerprint") for run in self.runs])
        settings, axes = settings[~copies.duplicated()], [*self.rows, *self.columns]
        given = [*axes, *self.over]
        if len({*given}) < len(given):
            raise UserError("Give each key once: to --rows, to --columns or to --over.")
        hidden = telling_keys(settings, given)
        twins = settings.index[settings.duplicated([*given, "seed"], keep=False)]
        if len(twins) and set(hidden) <= {"images"}:
            raise UserError(
                f"These runs have the same settings and seed, but other images or code of yours: "
                f"{short_list(self.runs[i].folder for i in twins)}.\nDelete or leave out the "
                "stale ones."
            )
        if hidden:
            listed = short_list(f"{key} ({short_list(in_order(settings[key]))})" for key in hidden)
            raise UserError(
                f"Runs that would share a cell differ in {listed}.\nAdd that to --rows or "
                f"--columns, pick a value as in --where {hidden[0]}=VALUE, or average with "
                f"--over {hidden[0]}."
            )
        return settings.astype(
            {key: pd.CategoricalDtype(in_order(settings[key]), True) for key in axes}
        )

    @cached_property
    def _unstated_data_keys(self) -> list[str]:
        return unstated_data_keys(self._settings, [*self.rows, *self.columns, *self.over])

    @property
    def _unstated_keys(self) -> list[str]:
        given = {*self.rows, *self.columns, *self.over}
        others = [
            k for k in ("features", "code") if k not in given and self._settings[k].nunique() > 1
        ]
        return self._unstated_data_keys + others

    def _cell(self, settings: pd.DataFrame) -> pd.Series:
        of_cell = (self.runs[index] for index in settings.index)
        runs = [run for run in of_cell if self.objective in (None, run.objective)]
        runs = [run for run in runs if run.figure(self.metric) is not None]
        values = pd.Series([run.figure(self.metric) for run in runs], dtype=float)
        folds = [pd.Series(run.fold_figures(self.metric), dtype=float).dropna() for run in runs]
        folds = [each for each in folds if len(each) > 1]
        mean, std, count = values.mean(), values.std(), len(runs)
        repeats = f"{count} {'run' if self.over else 'seed'}{'s' * (count != 1)}"
        if folds:  # which further seeds test again, so those add no n and hide no spread
            between_runs = values.var() if count > 1 else 0
            std = math.sqrt(between_runs + sum(each.var() for each in folds) / len(folds))
            fewest, most = min(map(len, folds)), max(map(len, folds))
            of_folds = f"{fewest}{f' to {most}' * (most > fewest)} folds"
            repeats, count = f"{of_folds} and {repeats}" if count > 1 else of_folds, fewest
        interval = (runs[0].interval(self.metric) if runs else None) or (None, None)
        cell: dict[str, Any] = {"mean": mean, "std": std, "n": count, "repeats": repeats}
        cell |= {"low": mean - std, "high": mean + std}
        cell |= dict(zip(("interval_low", "interval_high"), interval, strict=True))
        cell["test_images"] = str(sorted({run.provenance["test_digest"] for run in runs}))
        cell["unstated_data"] = str([in_order(settings[key]) for key in self._unstated_data_keys])
        return pd.Series(cell)


def _by_value(values: pd.Series) -> str:
    """Which cells have which value, as in "1 seed for sgmrf / 12; 2 seeds for all the others"."""
    counts, parts = values.value_counts(ascending=True), []
    for value, count in counts.items():
        places = values.index[values == value].to_frame().to_numpy()
        is_the_rest = value == counts.index[-1] and count > 2
        names = short_list((" / ".join(place) for place in places), _MOST_NAMED_CELLS)
        parts.append(f"{value} for {'all the others' if is_the_rest else names}")
    return "; ".join(parts)
