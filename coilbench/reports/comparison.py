"""The comparison of runs: as a page, as JSON, and as plots."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from matplotlib.figure import Figure

from coilbench.checks.errors import UserError, short_list
from coilbench.io.files import relative_path, shortened
from coilbench.reports import plots
from coilbench.reports.keys import ABSENT, as_numbers, settings_table, telling_keys
from coilbench.reports.pages import write_page
from coilbench.reports.paired_runs import ALL_PAIRS_UP_TO, can_be_tested, comparisons, setting_names
from coilbench.reports.pivot import Pivot, default_metric
from coilbench.reports.plot_files import inline_svg
from coilbench.reports.run_page import heatmaps_of
from coilbench.reports.run_plots import precision_recall_plot, search_plot
from coilbench.reports.summary import TABLE_FIGURES, by_objective, is_detection, title_of
from coilbench.runs.run import BOX_FIGURES, Run

_JSON_KEYS = (
    *("dataset", "features", "model", "seed", "caveat", "n_test", "n_groups"),
    *("error_percent", "interval_95", *BOX_FIGURES, "ap50_interval_95"),
)


def write_comparison(runs: Sequence[Run], path: Path, metrics: Sequence[str] = ()) -> None:
    """Write the page: a table for each objective, plots, and the significance tests.

    metrics : those of the curves, and further columns of the tables
    """
    runs, names = _tested_first(runs), _names(runs)
    rows = {
        run.folder: (run, names[run.folder], _link(run.folder / "report.html", path), differences)
        for run, differences in zip(runs, _differences(runs), strict=True)
    }
    write_page(
        path,
        "comparison.html",
        count=len(runs),
        tables={name: [rows[r.folder] for r in part] for name, part in by_objective(runs).items()},
        metrics=metrics,
        plots=[(title, inline_svg(figure)) for _, title, figure in _shared_plots(runs, metrics)],
        tests=comparisons(runs),
        notes=_notes(runs),
        titles=TABLE_FIGURES,
        all_pairs_up_to=ALL_PAIRS_UP_TO,
    )


def comparison_data(runs: Sequence[Run], metrics: Sequence[str] = ()) -> dict[str, Any]:
    """The content of the page as JSON: `runs` with their figures and `metrics`, and `tests`."""
    names = _names(runs)
    records = [
        {"run": names[run.folder], "setting": setting, "objective": run.objective}
        | {key: run.result.get(key) for key in _JSON_KEYS}
        | {metric: run.figure(metric) for metric in metrics}
        for run, setting in zip(runs, setting_names(runs), strict=True)
    ]
    return {"runs": records, "tests": list(map(asdict, comparisons(runs))), "notes": _notes(runs)}


def all_plots(runs: Sequence[Run], metrics: Sequence[str]) -> Iterator[tuple[str, Figure]]:
    """Those of the comparison and of each run's own page, with a path for each but its suffix."""
    runs, names = _tested_first(runs), _names(runs)
    yield from ((stem, figure) for stem, _, figure in _shared_plots(runs, metrics))
    for run in runs:
        if is_detection(run):
            yield f"{names[run.folder]}/precision-recall", precision_recall_plot(run)
        for number, heatmap in enumerate(heatmaps_of(run), 1):
            yield f"{names[run.folder]}/search-{number}", search_plot(run, heatmap)


def _notes(runs: Sequence[Run]) -> list[str]:
    """What the tests cannot know of runs that an earlier release stored."""
    names, scored = _names(runs), [run for run in runs if run.n_test]
    untested = [names[run.folder] for run in scored if len(runs) > 1 and not can_be_tested(run)]
    ungrouped = [
        names[run.folder]
        for run in scored
        if run.dataset == "folder" and "n_groups" not in run.result
    ]
    remarks = (
        (untested, "were stored without their candidates, so AP50 cannot be tested"),
        (ungrouped, "were stored without their groups, so each image counts as independent"),
    )
    return [
        f"These runs {what}: {short_list(which)}. Run them again."
        for which, what in remarks
        if which
    ]


def _shared_plots(runs: Sequence[Run], metrics: Sequence[str]) -> Iterator[tuple[str, str, Figure]]:
    """Each one's stem, its title and itself. Each objective has plots of its own."""
    names = _names(runs)
    parts = by_objective(run for run in runs if run.error_percent is not None)
    for number, (objective, part) in enumerate(parts.items()):
        ending = f"-{objective}" if number else ""
        shown = [m for m in metrics if any(run.figure(m) is not None for run in part)]
        for pivots in _curves(part, shown or [default_metric(part)]):
            (key,), titles = pivots[0].columns, "; ".join(pivot.title for pivot in pivots)
            stem = f"curve-{key}{ending}".replace("/", "_")
            yield stem, f"{titles} by {key}", plots.pivot_plot(*pivots)
        labels = [names[run.folder] for run in part]
        if default_metric(part) == "ap50":
            yield "ap50", "AP50 with its 95 % interval", plots.intervals_plot(part, labels, "ap50")
        error = title_of("error_percent", objective).removesuffix(" (%)")
        plot = plots.intervals_plot(part, labels, "error_percent")
        yield f"errors{ending}", f"{error} with its 95 % interval", plot
        yield f"times{ending}", f"{error} against time", plots.times_plot(part)


def _curves(runs: Sequence[Run], metrics: Sequence[str]) -> Iterator[list[Pivot]]:
    """For each number that was swept, a pivot of each metric with a row for each other setting."""
    settings = settings_table(runs)
    for key in telling_keys(settings):
        having = as_numbers(settings[key]).notna()
        if key not in ("code", "images") and settings[key][having].nunique() > 1:
            rows = telling_keys(settings[having], [key]) or ["model"]
            swept = [runs[index] for index in settings.index[having]]
            pivots = [Pivot(swept, rows, [key], metric) for metric in metrics]
            with suppress(UserError):  # reruns on other images make no curve
                if curves := [p for p in pivots if p.grid("mean").count(axis=1).max() > 1]:
                    yield curves


def _tested_first(runs: Sequence[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: run.error_percent is None)


def _names(runs: Sequence[Run]) -> dict[Path, str]:
    """By its folder, each run's path from the folder that holds them all."""
    names = shortened([str(run.folder.resolve()) for run in runs])
    return {run.folder: name for run, name in zip(runs, names, strict=True)}


def _link(target: Path, page: Path) -> str:
    """A relative URL, or a file: URL where the two lie on different drives."""
    way = relative_path(target.resolve(), page.resolve().parent)
    return Path(way).as_uri() if Path(way).is_absolute() else f"./{quote(way)}"


def _differences(runs: Sequence[Run]) -> list[str]:
    """For each run, the settings that others have too but set otherwise."""
    settings = settings_table(runs).drop(columns=["dataset", "model", "features"])
    varied = [key for key in settings if len({*settings[key]} - {ABSENT}) > 1]
    return [
        " ".join(f"{key}={each[key]}" for key in varied if each[key] != ABSENT)
        for each in settings.to_dict("records")
    ]
