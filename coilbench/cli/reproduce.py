"""`coilbench reproduce`: running and writing named tables."""

from argparse import Namespace

from coilbench.runner.catalogue import Catalogue
from coilbench.runner.reproduce import Reproduction, published_tables


def command(options: Namespace) -> int:
    """Run the named tables, or else the published ones, and print each as Markdown."""
    catalogue = Catalogue(options.config_dir)
    names = [word for word in options.arguments if "=" not in word] or published_tables(catalogue)
    arguments = [word for word in options.arguments if "=" in word]
    # Build every table's configs before running any, so that a typo fails at once.
    for table in [Reproduction(name, arguments, catalogue) for name in names]:
        print(table.run().write(table.folder), flush=True)
    return 0
