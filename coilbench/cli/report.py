"""`coilbench report`."""

from argparse import Namespace

from coilbench.reports.comparison import write_comparison
from coilbench.runs.run import find_runs


def command(options: Namespace) -> int:
    path = options.output or options.folders[0] / "comparison.html"
    write_comparison(find_runs(options.folders), path)
    print(path)
    return 0
