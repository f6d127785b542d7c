"""`coilbench report`."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from coilbench.checks.errors import UserError
from coilbench.io.files import SIGNATURE, SVG_MARK, write_json, write_text
from coilbench.reports import plot_files
from coilbench.reports.comparison import all_plots, comparison_data, write_comparison
from coilbench.reports.keys import checked, selected, settings_table, telling_keys
from coilbench.reports.pivot import Pivot, check_metric, default_metric
from coilbench.reports.pivot_table import PivotTable
from coilbench.reports.plots import pivot_plot
from coilbench.runs.run import Run, find_runs

_WRITTEN = f"Written by {SIGNATURE} report"
_OURS = {
    ".json": rf'\A\{{\s*"about": "{_WRITTEN}"',
    ".tex": rf"\A% {_WRITTEN}",
    ".md": rf"<!-- {_WRITTEN} -->\s*\Z",
    ".csv": r"\A[^\n]* n,note\r?\n",
    ".pdf": rf"/Creator \({SIGNATURE}\)",
    ".svg": SVG_MARK,
    ".png": rf"Software\0{SIGNATURE}",
}
_OUR_PAGE = f"<title>{SIGNATURE}: runs compared</title>"


def command(options: Namespace) -> int:
    runs = selected(find_runs(options.folders), options.where)
    metrics = _metrics(runs, options.metric)
    suffix = options.output.suffix.lower() if options.output else None
    has_axes = options.rows or options.columns or options.over
    if suffix == ".json":
        pivots = _pivots(runs, metrics, options) if has_axes else []
        _write_data(runs, metrics, pivots, options.output)
    elif has_axes or suffix in _OURS or (len(metrics) > 1 and not (suffix or options.plots)):
        table = PivotTable(_pivots(runs, metrics, options), options.best, options.digits)
        _write_table(table, options.output)
    elif options.output or not options.plots:
        path = _free(options.output or options.folders[0] / "comparison.html")
        write_comparison(runs, path, metrics)
        print(path)
    for stem, figure in all_plots(runs, metrics) if options.plots else ():
        for path in (options.plots / f"{stem}{kind}" for kind in (".pdf", ".svg")):
            plot_files.save_plot(figure, _free(path))
            print(path)
    return 0


def _metrics(runs: Sequence[Run], words: Sequence[str]) -> list[str]:
    """Those of each --metric. A comma parts them, unless it is in a class's name."""
    metrics = []
    for word in words:
        is_one = any(run.figure(word) is not None for run in runs)
        metrics += [word] if is_one else [name.strip() for name in word.split(",") if name.strip()]
    for metric in metrics:
        check_metric(runs, metric)
    return list(dict.fromkeys(metrics))


def _pivots(runs: Sequence[Run], metrics: Sequence[str], options: Namespace) -> list[Pivot]:
    """One for each metric and objective. The rows default to the other keys that vary."""
    settings = settings_table(runs)
    rows, columns, over = (
        checked(settings, k) for k in (options.rows, options.columns, options.over)
    )
    rows = rows or telling_keys(settings, columns + over)
    rows = rows or [key for key in ("model", *settings) if key not in columns + over][:1]
    if not metrics:
        check_metric(runs, default_metric(runs))
    wholes = (Pivot(runs, rows, columns, m, over) for m in metrics or [default_metric(runs)])
    return [pivot for whole in wholes for pivot in whole.apart(default=not metrics)]


def _write_data(
    runs: Sequence[Run], metrics: Sequence[str], pivots: Sequence[Pivot], path: Path
) -> None:
    _free(path)
    cells = {"cells": [cell for pivot in pivots for cell in pivot.records()]} if pivots else {}
    write_json(path, {"about": _WRITTEN, **comparison_data(runs, metrics), **cells})
    print(path)


def _write_table(table: PivotTable, path: Path | None) -> None:
    if path is None:
        print(table.markdown(), end="")
        return
    suffix = path.suffix.lower()
    if suffix not in _OURS:
        raise UserError(f"The suffix of {path} must be one of {', '.join(_OURS)}.")
    _free(path)
    if suffix == ".tex":
        write_text(path, f"% {_WRITTEN}. It needs booktabs.\n{table.latex()}")
    elif suffix == ".md":
        write_text(path, f"{table.markdown()}\n<!-- {_WRITTEN} -->\n")
    elif suffix == ".csv":
        write_text(path, table.csv())
    else:
        plot_files.save_plot(pivot_plot(*table.pivots), path)
    print(path)


def _free(path: Path) -> Path:
    """The path, unless a file is there that is not an earlier report."""
    mark = _OURS.get(path.suffix.lower(), _OUR_PAGE).encode()
    if path.exists() and path.stat().st_size and not re.search(mark, path.read_bytes()):
        raise UserError(f"{path} exists and is not a report of ours. Choose another --output.")
    return path
