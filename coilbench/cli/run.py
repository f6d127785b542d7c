"""`coilbench run`: one experiment, or a sweep."""

from argparse import Namespace

from coilbench.reports.summary import summary
from coilbench.runner import overrides
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.config import make_config
from coilbench.runner.config_file import config_yaml, from_file


def command(options: Namespace) -> int:
    """Run the experiment or the sweep, and print its results. Return 1 if a sweep's job failed."""
    catalogue = Catalogue(options.config_dir)
    base = from_file(options.config) if options.config else []
    if options.multirun and not options.show:
        return _sweep(base, options.arguments, catalogue)
    config = make_config([*base, *overrides.single(options.arguments, catalogue)], catalogue)
    if options.show:
        print(config_yaml(config), end="")
        return 0
    from coilbench.runner.experiment import run  # imported late, so that a typo fails at once

    print(summary(run(config, catalogue)))
    return 0


def _sweep(base: list[overrides.Setting], arguments: list[str], catalogue: Catalogue) -> int:
    from coilbench.reports.sweep_table import write_sweep_table
    from coilbench.runner.sweep import sweep

    folder, jobs = sweep(base, arguments, catalogue)
    rows = [({s.key: str(s.value) for s in job.swept}, job.run, job.failure) for job in jobs]
    print(write_sweep_table(folder, rows), end="")
    return 1 if any(job.failure for job in jobs) else 0
