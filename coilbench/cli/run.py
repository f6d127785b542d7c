"""`coilbench run`."""

from argparse import Namespace

from coilbench.reports.summary import summary
from coilbench.runner import overrides
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.config import make_config
from coilbench.runner.config_file import config_yaml, from_file


def command(options: Namespace) -> int:
    catalogue = Catalogue(options.config_dir)
    base = from_file(options.config) if options.config else []
    if options.multirun and not options.show:
        return _sweep(base, options.arguments, catalogue)
    config = make_config([*base, *overrides.single(options.arguments, catalogue)], catalogue)
    if options.show:
        print(config_yaml(config), end="")
        return 0
    from coilbench.runner.experiment import run  # late, so that a typo is answered at once

    print(summary(run(config, catalogue)))
    return 0


def _sweep(base: list[overrides.Setting], arguments: list[str], catalogue: Catalogue) -> int:
    from coilbench.reports.sweep_table import write_sweep_table
    from coilbench.runner.sweep import sweep

    folder, jobs = sweep(base, arguments, catalogue)
    rows = [({s.key: str(s.value) for s in job.swept}, job.run, job.failure) for job in jobs]
    print(write_sweep_table(folder, rows), end="")
    return int(any(job.failure for job in jobs))
