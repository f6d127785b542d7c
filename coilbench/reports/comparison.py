"""The page that compares runs."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scipy.stats import binom

from coilbench.errors import UserError
from coilbench.reports.pages import write_page
from coilbench.reports.plots import comparison_plots
from coilbench.reports.summary import is_detection
from coilbench.runs.run import Run

ALL_PAIRS_UP_TO = 20
"""In a larger group of runs on one test set, each is tested against the best alone."""

_SIGNATURE = b"<title>coilbench: runs compared</title>"


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the images that only one of two runs got wrong."""
    return min(
        1.0, 2 * float(binom.cdf(min(only_first, only_second), only_first + only_second, 0.5))
    )


def write_comparison(runs: Sequence[Run], path: Path) -> None:
    """Write the page, over an earlier one but over no other file."""
    if path.exists() and _SIGNATURE not in path.read_bytes():
        raise UserError(f"{path} exists and is not a comparison page. Choose another --output.")
    runs = sorted(runs, key=lambda run: run.result["error_percent"] is None)
    folders = [run.folder.resolve() for run in runs]
    root = Path(os.path.commonpath([folder.parent for folder in folders]))
    names = [folder.relative_to(root).as_posix() for folder in folders]
    links = [Path(os.path.relpath(f / "report.html", path.resolve().parent)) for f in folders]
    tested = [run for run in runs if run.result["error_percent"] is not None]
    write_page(
        path,
        "comparison.html",
        runs=list(
            zip(
                runs,
                names,
                (quote(link.as_posix()) for link in links),
                _differences(runs),
                strict=True,
            )
        ),
        plots=comparison_plots(tested, names[: len(tested)]) if tested else [],
        by_box=any(map(is_detection, runs)),
        tests=_tests(tested, names),
        all_pairs_up_to=ALL_PAIRS_UP_TO,
    )


def _differences(runs: Sequence[Run]) -> list[str]:
    """For each run, the settings that others have too but set otherwise."""
    settings = [run.settings() for run in runs]
    values = defaultdict(set)
    for key, value in itertools.chain.from_iterable(each.items() for each in settings):
        values[key].add(str(value))
    unsaid = re.compile(r"^places\.|(\.name|_dir|n_jobs)$")
    varied = {key for key in values if len(values[key]) > 1 and not unsaid.search(key)}
    return [" ".join(f"{k}={v}" for k, v in each.items() if k in varied) for each in settings]


def _tests(runs: Sequence[Run], names: Sequence[str]) -> list[tuple[Any, ...]]:
    groups = defaultdict(list)
    for index, run in enumerate(runs):
        groups[run.result["provenance"]["test_digest"]].append(index)
    tests = []
    for group in groups.values():
        group.sort(key=lambda index: runs[index].result["errors"])
        wrong = {index: set(runs[index].details["wrong"]) for index in group}
        most = None if len(group) <= ALL_PAIRS_UP_TO else len(group) - 1
        for first, second in itertools.islice(itertools.combinations(group, 2), most):
            counts = len(wrong[first] - wrong[second]), len(wrong[second] - wrong[first])
            tests.append((names[first], names[second], *counts, mcnemar(*counts)))
    return tests
