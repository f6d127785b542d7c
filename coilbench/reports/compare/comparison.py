"""The comparison of runs: as an HTML page, as JSON, and as plots to export."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from matplotlib.figure import Figure

from coilbench.checks.errors import UserError, short_list
from coilbench.evaluation import BOX_FIGURES
from coilbench.io.files import relative_path, shorten_paths
from coilbench.reports.compare import config_keys, paired_runs, plots
from coilbench.reports.compare.pivot import Pivot
from coilbench.reports.metrics import by_objective, has_metric, main_metric, metric_title
from coilbench.reports.pages import write_page
from coilbench.reports.plot_files import base64_svg
from coilbench.reports.run_page import search_heatmaps
from coilbench.reports.run_plots import precision_recall_plot, search_plot
from coilbench.runs.run import Run

# The keys that a report's JSON copies from each run's result.json.
_RESULT_KEYS = (
    *("dataset", "features", "model", "seed", "caveat", "n_test", "n_groups"),
    *("error_percent", "interval_95", *BOX_FIGURES, "ap50_interval_95"),
)


def write_comparison(runs: Sequence[Run], path: Path, metrics: Sequence[str]) -> None:
    """Write the page to `path`: a table of the runs of each objective, the tests and the plots.

    metrics : become further columns of the tables, and replace the main metric in the curves
    """
    # Untested runs go last, so that the rows have the same numbers as the plots, which omit them.
    runs = sorted(runs, key=lambda run: run.error_percent is None)
    write_page(
        path,
        "comparison.html",
        tables=by_objective(runs),
        names=_run_names(runs),
        links={run.folder: _link(run.folder / "report.html", path) for run in runs},
        differences=_config_differences(runs),
        metrics=metrics,
        plots=[(title, base64_svg(plot)) for _, title, plot in _comparison_plots(runs, metrics)],
        tests=paired_runs.compare_settings(runs),
        notes=_old_run_notes(runs),
        metric_title=metric_title,
        max_settings=paired_runs.MAX_SETTINGS_FOR_ALL_PAIRS,
    )


def comparison_data(runs: Sequence[Run], metrics: Sequence[str]) -> dict[str, Any]:
    """Return the page's content for JSON: `runs`, each with the `metrics`, `tests` and `notes`."""
    names = _run_names(runs)
    records = [
        {"run": names[run.folder], "setting": setting, "objective": run.objective}
        | {key: run.result.get(key) for key in _RESULT_KEYS}
        | {metric: run.figure(metric) for metric in metrics}
        for run, setting in zip(runs, paired_runs.setting_names(runs), strict=True)
    ]
    tests = [asdict(test) for test in paired_runs.compare_settings(runs)]
    return {"runs": records, "tests": tests, "notes": _old_run_notes(runs)}


def all_plots(runs: Sequence[Run], metrics: Sequence[str]) -> Iterator[tuple[str, Figure]]:
    """Yield the plots of the comparison and of each run, as (path without a suffix, figure)."""
    yield from ((stem, plot) for stem, _, plot in _comparison_plots(runs, metrics))
    names = _run_names(runs)
    for run in runs:
        if main_metric(run) == "ap50":
            yield f"{names[run.folder]}/precision-recall", precision_recall_plot(run)
        for number, heatmap in enumerate(search_heatmaps(run), 1):
            yield f"{names[run.folder]}/search-{number}", search_plot(run, heatmap)


def _comparison_plots(
    runs: Sequence[Run], metrics: Sequence[str]
) -> Iterator[tuple[str, str, Figure]]:
    """Yield (file stem, title, figure). Each objective has plots of its own."""
    names = _run_names(runs)
    objectives = by_objective(run for run in runs if run.error_percent is not None)
    for number, (objective, part) in enumerate(objectives.items()):
        ending = f"-{objective}" if number else ""
        shown = [metric for metric in metrics if has_metric(part, metric)]
        for key, pivots in _sweep_curves(part, shown or [main_metric(*part)]):
            title = f"{'; '.join(pivot.title for pivot in pivots)} by {key}"
            yield f"curve-{key}{ending}".replace("/", "_"), title, plots.pivot_plot(*pivots)
        labels = [names[run.folder] for run in part]
        if main_metric(*part) == "ap50":
            yield "ap50", "AP50, with 95 % intervals", plots.intervals_plot(part, labels, "ap50")
        error = metric_title("error_percent", objective).removesuffix(" (%)")
        plot = plots.intervals_plot(part, labels, "error_percent")
        yield f"errors{ending}", f"{error}, with 95 % intervals", plot
        yield f"times{ending}", f"{error} against time", plots.times_plot(part)


def _sweep_curves(runs: Sequence[Run], metrics: Sequence[str]) -> Iterator[tuple[str, list[Pivot]]]:
    """Yield each numeric key that was swept, with a pivot of each metric along that key."""
    configs = config_keys.config_table(runs)
    for key in config_keys.distinguishing_keys(configs):
        numeric = configs[config_keys.as_numbers(configs[key]).notna()]
        # A hexadecimal digest can happen to read as a number.
        if key not in ("code", "images") and numeric[key].nunique() > 1:
            rows = config_keys.distinguishing_keys(numeric, [key]) or ["model"]
            pivots = [Pivot([runs[i] for i in numeric.index], rows, [key], m) for m in metrics]
            with suppress(UserError):  # a pivot refuses reruns on changed images: no curve then
                if curves := [p for p in pivots if p.grid("mean").count(axis=1).max() > 1]:
                    yield key, curves


def _old_run_notes(runs: Sequence[Run]) -> list[str]:
    """Name the runs that an earlier release stored without all that the tests need."""
    names, tested = _run_names(runs), [run for run in runs if run.n_test]
    unranked = [run for run in tested if len(runs) > 1 and not paired_runs.is_comparable(run)]
    ungrouped = [run for run in tested if run.dataset == "folder" and "n_groups" not in run.result]
    return [
        f"These runs were stored without their {lack}: "
        f"{short_list(names[run.folder] for run in affected)}. Run them again."
        for affected, lack in (
            (unranked, "candidates, so AP50 cannot be tested"),
            (ungrouped, "groups, so each image counts as independent"),
        )
        if affected
    ]


def _run_names(runs: Sequence[Run]) -> dict[Path, str]:
    """Map each run's folder to its path from the folder that holds all the runs."""
    names = shorten_paths([str(run.folder.resolve()) for run in runs])
    return {run.folder: name for run, name in zip(runs, names, strict=True)}


def _link(target: Path, page: Path) -> str:
    """A relative URL, or a file: URL if the two lie on different Windows drives."""
    path = relative_path(target.resolve(), page.resolve().parent)
    return Path(path).as_uri() if Path(path).is_absolute() else f"./{quote(path)}"


def _config_differences(runs: Sequence[Run]) -> dict[Path, str]:
    """Map each run's folder to its `key=value` pairs for the keys that other runs set otherwise."""
    configs = config_keys.config_table(runs).drop(columns=list(config_keys.COMPONENT_KEYS))
    varied = [key for key in configs if len({*configs[key]} - {config_keys.ABSENT}) > 1]
    return dict(zip((r.folder for r in runs), config_keys.describe(configs[varied]), strict=True))
