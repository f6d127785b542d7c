"""`coilbench export`: a copy of a run that also holds its network."""

from argparse import Namespace

from coilbench.cli.options import requested_context
from coilbench.runner.exporting import export


def command(options: Namespace) -> int:
    """Write the folder, and print its path."""
    print(export(options.run, options.output, requested_context(options)).folder)
    return 0
