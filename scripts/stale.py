"""`make stale` and `make results`: the tables and benchmarks whose code has changed since they ran.

Without arguments this lists them. `--rerun` runs them again, or those of them that are named.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import bench
import pandas as pd

from coilbench.runner.catalogue import Catalogue
from coilbench.runner.reproduce import Reproduction

RESULTS = Path(__file__).parents[1] / "results"


def stale_tables(folder: Path, catalogue: Catalogue) -> list[str]:
    """The tables in `folder` whose recorded digest is not that of the present code."""
    return [
        path.stem
        for path in sorted(folder.glob("*.csv"))
        if {*pd.read_csv(path, dtype=str).get("code_digest", ())}
        != {Reproduction(path.stem, [], catalogue).digest()}
    ]


def stale_benchmarks(path: Path) -> list[str]:
    """The benchmarks that have no rows in the file at `path`, or rows from other code."""
    recorded = {row[0]: row[-1] for row in bench.recorded_rows(path)}
    return [name for name, each in bench.BENCHMARKS.items() if recorded.get(name) != each.digest()]


def main(arguments: list[str]) -> int:
    """List or rerun what is stale, and return the exit status. A listing always gives 0."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rerun", nargs="*", metavar="NAME")
    names = parser.parse_args(arguments).rerun
    tables, benchmarks = stale_tables(RESULTS, Catalogue()), stale_benchmarks(bench.RESULTS)
    if names:
        if unknown := {*names} - {*bench.BENCHMARKS, *(p.stem for p in RESULTS.glob("*.csv"))}:
            parser.error(f"no table or benchmark of results/ is called {', '.join(unknown)}")
        tables, benchmarks = ([n for n in stale if n in names] for stale in (tables, benchmarks))
    print(f"Stale tables: {' '.join(tables) or 'none'}")
    print(f"Stale benchmarks: {' '.join(benchmarks) or 'none'}", flush=True)
    if names is None:
        return 0
    commands = []
    if tables:
        commands.append(["-m", "coilbench", "reproduce", *tables, f"output_dir={RESULTS}"])
    if benchmarks:
        commands.append([bench.__file__, *benchmarks])
    return max((subprocess.run([sys.executable, *each]).returncode for each in commands), default=0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
