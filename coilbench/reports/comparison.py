"""The page that compares runs, and its plots."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from matplotlib.figure import Figure

from coilbench.errors import UserError
from coilbench.reports import plots
from coilbench.reports.keys import ABSENT, as_numbers, settings_table, telling_keys
from coilbench.reports.pages import write_page
from coilbench.reports.pivot import Pivot, main_metric
from coilbench.reports.plot_files import inline_svg
from coilbench.reports.run_page import heatmaps_of
from coilbench.reports.run_plots import precision_recall_plot, search_plot
from coilbench.reports.significance import ALL_PAIRS_UP_TO, comparisons
from coilbench.reports.summary import TABLE_FIGURES, is_detection
from coilbench.runs.run import Run


def write_comparison(runs: Sequence[Run], path: Path, metric: str | None = None) -> None:
    """`metric` is that of the curves."""
    runs = _tested_first(runs)
    pages = (run.folder.resolve() / "report.html" for run in runs)
    links = [quote(Path(os.path.relpath(p, path.resolve().parent)).as_posix()) for p in pages]
    tested = [run for run in runs if run.error_percent is not None]
    tests = comparisons(tested) if tested else []
    write_page(
        path,
        "comparison.html",
        runs=list(zip(runs, _names(runs), links, _differences(runs), strict=True)),
        plots=[(title, inline_svg(figure)) for _, title, figure in _shared_plots(runs, metric)],
        by_box=any(map(is_detection, runs)),
        mcnemar=[test for test in tests if not test.over],
        repeated=[test for test in tests if test.over],
        titles=TABLE_FIGURES,
        all_pairs_up_to=ALL_PAIRS_UP_TO,
    )


def all_plots(runs: Sequence[Run], metric: str | None) -> Iterator[tuple[str, Figure]]:
    """Those of the comparison and of each run's own page, with a path for each but its suffix."""
    runs = _tested_first(runs)
    yield from ((stem, figure) for stem, _, figure in _shared_plots(runs, metric))
    for run, name in zip(runs, _names(runs), strict=True):
        if is_detection(run):
            yield f"{name}/precision-recall", precision_recall_plot(run)
        for number, heatmap in enumerate(heatmaps_of(run), 1):
            yield f"{name}/search-{number}", search_plot(run, heatmap)


def _shared_plots(runs: Sequence[Run], metric: str | None) -> Iterator[tuple[str, str, Figure]]:
    """Each one's stem, its title and itself."""
    if tested := [run for run in runs if run.error_percent is not None]:
        for pivot in _curves(tested, metric or main_metric(tested)):
            (key,) = pivot.columns
            yield (
                f"curve-{key}".replace("/", "_"),
                f"{pivot.title} by {key}",
                plots.pivot_plot(pivot),
            )
        names = _names(runs)[: len(tested)]
        yield "errors", "Error with its 95 % interval", plots.intervals_plot(tested, names)
        yield "times", "Error against time", plots.times_plot(tested)


def _curves(runs: Sequence[Run], metric: str) -> Iterator[Pivot]:
    """One for each number that was swept, with a row for each setting of the other keys."""
    settings = settings_table(runs)
    for key in telling_keys(settings):
        having = as_numbers(settings[key]).notna()
        if key != "code" and settings[key][having].nunique() > 1:
            rows = telling_keys(settings[having], [key]) or ["model"]
            pivot = Pivot([runs[index] for index in settings.index[having]], rows, [key], metric)
            with suppress(UserError):  # reruns on other images make no curve
                if pivot.grid("mean").count(axis=1).max() > 1:
                    yield pivot


def _tested_first(runs: Sequence[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: run.error_percent is None)


def _names(runs: Sequence[Run]) -> list[str]:
    folders = [run.folder.resolve() for run in runs]
    root = Path(os.path.commonpath([folder.parent for folder in folders]))
    return [folder.relative_to(root).as_posix() for folder in folders]


def _differences(runs: Sequence[Run]) -> list[str]:
    """For each run, the settings that others have too but set otherwise."""
    settings = settings_table(runs).drop(columns=["dataset", "model", "features"])
    varied = [key for key in settings if len({*settings[key]} - {ABSENT}) > 1]
    return [
        " ".join(f"{key}={each[key]}" for key in varied if each[key] != ABSENT)
        for each in settings.to_dict("records")
    ]
