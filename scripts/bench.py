"""`make bench`: the speed and memory targets. Arguments pick benchmarks by name.

Each rewrites its rows of results/bench.md. The exit status is 1 if a target is missed.
"""

import sys
from pathlib import Path

import bench_datasets
import bench_parts
import bench_photos
import bench_scenes
import bench_vectors
import pandas as pd
from measure import settle_allocator

from coilbench.errors import UserError, unknown
from coilbench.files import user_folder, write_text
from coilbench.parallel import cores
from coilbench.reports.markup import markdown_table
from coilbench.runs.provenance import commit, cpu

RESULTS = Path(__file__).parents[1] / "results" / "bench.md"
PREAMBLE = (
    "# Speed and memory\n\nFrom `make bench`. holistic_dino and its rivals see the real photos, on "
    "which its constants were chosen. The parts are rendered, and the other scenes are "
    "regenerated COIL-RWTH.\n\n"
)
HEADER = ["Benchmark", "What", "Measured", "Target", "From", "Machine"]
BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        bench_vectors.help_time,
        bench_vectors.whole_run,
        bench_vectors.search,
        bench_vectors.large_photos,
        bench_vectors.ten_times,
        bench_vectors.against_dinov2,
        bench_datasets.annotations,
        bench_scenes.holistic_search,
        bench_scenes.pruning,
        bench_parts.one_part,
        bench_parts.part_poses,
        bench_scenes.robust_speed,
        bench_scenes.first_predict,
        bench_scenes.robust_training,
        bench_scenes.published_tables,
        bench_photos.dino_speed,
        bench_photos.dino_classes,
        bench_photos.dino_training,
    )
}


def main(names: list[str]) -> int:
    for name in set(names) - set(BENCHMARKS):
        raise unknown("benchmark", name, BENCHMARKS)
    settle_allocator()
    met = True
    for name in names or BENCHMARKS:
        figures = list(BENCHMARKS[name](user_folder("data")))
        machine = f"{cores(None)} cores of {cpu()}; commit {_short(commit())}"
        rows = [[name, *figure.cells(), machine] for figure in figures]
        print(_table(rows), end="\n\n", flush=True)
        _record(name, rows)
        met &= all(figure.met for figure in figures)
    return int(not met)


def _short(digest: str | None) -> str:
    return digest[:7] + digest[40:] if digest else "unknown"


def _table(rows: list[list[str]]) -> str:
    return markdown_table(pd.DataFrame(rows, columns=HEADER))


def _record(name: str, rows: list[list[str]]) -> None:
    """Replace one benchmark's rows in the results."""
    lines = RESULTS.read_text(encoding="utf-8").splitlines() if RESULTS.exists() else []
    earlier = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    rows = rows + [row for row in earlier if row and row[0] in BENCHMARKS and row[0] != name]
    rows.sort(key=lambda row: list(BENCHMARKS).index(row[0]))
    write_text(RESULTS, f"{PREAMBLE}{_table(rows)}\n")


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except UserError as error:
        sys.exit(str(error))
