"""`make bench`: the speed and memory targets. Arguments pick benchmarks by name.

A run of all of them writes results/bench.md. The exit status is 1 if a target is missed.
"""

import sys
from pathlib import Path

import bench_scenes
import bench_vectors

from coilbench.errors import UserError, unknown
from coilbench.files import write_text
from coilbench.parallel import cores
from coilbench.reports.markup import markdown_table
from coilbench.runner.config import folder_setting
from coilbench.runner.provenance import cpu

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        bench_vectors.help_time,
        bench_vectors.whole_run,
        bench_vectors.search,
        bench_vectors.large_photos,
        bench_vectors.ten_times,
        bench_vectors.against_dinov2,
        bench_scenes.holistic_search,
        bench_scenes.pruning,
        bench_scenes.robust_speed,
        bench_scenes.robust_training,
    )
}


def main(names: list[str]) -> int:
    for name in set(names) - set(BENCHMARKS):
        raise unknown("benchmark", name, BENCHMARKS)
    figures = []
    for name in names or BENCHMARKS:
        for figure in BENCHMARKS[name](folder_setting({"data_dir": None}, "data")):
            print(*figure.cells(), sep="  ", file=sys.stderr)
            figures.append(figure)
    table = markdown_table([["What", "Measured", "Target", "From"], *(f.cells() for f in figures)])
    text = (
        f"# Speed and memory\n\n`make bench` on {cores(None)} cores of {cpu()}. "
        f"The scenes are regenerated COIL-RWTH.\n\n{table}\n"
    )
    print(text, end="")
    if not names:
        write_text(Path(__file__).parents[1] / "results" / "bench.md", text)
    return int(not all(figure.met for figure in figures))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except UserError as error:
        sys.exit(str(error))
