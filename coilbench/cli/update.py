"""`coilbench update`: a new run with classes or examples added, or with calibrated confidences."""

from argparse import Namespace

from coilbench.cli.options import data_paths, requested_context
from coilbench.reports.summary import summary
from coilbench.runner.updating import Changes, update


def command(options: Namespace) -> int:
    """Write the new run, and print what it holds."""
    added, negatives = data_paths(options.add), data_paths(options.negatives)
    labelled = data_paths(options.calibrate)
    changes = Changes.of(added, options.remove, negatives, labelled, options.precision)
    print(summary(update(options.run, changes, options.output, requested_context(options))))
    return 0
