"""`coilbench reproduce`."""

from argparse import Namespace

from coilbench.runner.catalogue import Catalogue
from coilbench.runner.reproduce import Reproduction, published_tables


def command(options: Namespace) -> int:
    catalogue = Catalogue(options.config_dir)
    names = [word for word in options.arguments if "=" not in word] or published_tables(catalogue)
    arguments = [word for word in options.arguments if "=" in word]
    # Every table is composed before any runs, so that a typo costs no time.
    for table in [Reproduction(name, arguments, catalogue) for name in names]:
        print(table.run().write(table.folder), flush=True)
    return 0
