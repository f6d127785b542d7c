"""`coilbench report`."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from coilbench.errors import UserError
from coilbench.files import SIGNATURE, SVG_MARK, write_text
from coilbench.reports import plot_files
from coilbench.reports.comparison import all_plots, write_comparison
from coilbench.reports.keys import checked, selected, settings_table, telling_keys
from coilbench.reports.pivot import Pivot, check_metric, main_metric
from coilbench.reports.plots import pivot_plot
from coilbench.runs.run import Run, find_runs

_WRITTEN = f"Written by {SIGNATURE} report"
_OURS = {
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
    if options.metric:
        check_metric(runs, options.metric)
    suffix = options.output.suffix.lower() if options.output else None
    if options.rows or options.columns or options.over or suffix in _OURS:
        _write_pivot(_pivot(runs, options), options.output)
    elif options.output or not options.plots:
        path = _free(options.output or options.folders[0] / "comparison.html")
        write_comparison(runs, path, options.metric)
        print(path)
    for stem, figure in all_plots(runs, options.metric) if options.plots else ():
        for path in (options.plots / f"{stem}{kind}" for kind in (".pdf", ".svg")):
            plot_files.save_plot(figure, _free(path))
            print(path)
    return 0


def _pivot(runs: Sequence[Run], options: Namespace) -> Pivot:
    """Where no rows are given, they are all the other keys in which the runs differ."""
    settings = settings_table(runs)
    rows, columns, over = (
        checked(settings, k) for k in (options.rows, options.columns, options.over)
    )
    rows = rows or telling_keys(settings, columns + over)
    rows = rows or [key for key in ("model", *settings) if key not in columns + over][:1]
    metric = options.metric or main_metric(runs)
    check_metric(runs, metric)
    return Pivot(runs, rows, columns, metric, over, options.best, options.digits)


def _write_pivot(pivot: Pivot, path: Path | None) -> None:
    if path is None:
        print(pivot.markdown(), end="")
        return
    suffix = path.suffix.lower()
    if suffix not in _OURS:
        raise UserError(f"The suffix of {path} must be one of {', '.join(_OURS)}.")
    _free(path)
    if suffix == ".tex":
        write_text(path, f"% {_WRITTEN}. It needs booktabs.\n{pivot.latex()}")
    elif suffix == ".md":
        write_text(path, f"{pivot.markdown()}\n<!-- {_WRITTEN} -->\n")
    elif suffix == ".csv":
        write_text(path, pivot.csv())
    else:
        plot_files.save_plot(pivot_plot(pivot), path)
    print(path)


def _free(path: Path) -> Path:
    """The path, unless a file is there that is not an earlier report."""
    mark = _OURS.get(path.suffix.lower(), _OUR_PAGE).encode()
    if path.exists() and path.stat().st_size and not re.search(mark, path.read_bytes()):
        raise UserError(f"{path} exists and is not a report of ours. Choose another --output.")
    return path
