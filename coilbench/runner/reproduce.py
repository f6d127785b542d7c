"""Running the experiments of a named table."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError
from coilbench.io.files import shortened
from coilbench.io.yaml_files import read_yaml
from coilbench.reports.tables import Cell, Table
from coilbench.runner import overrides
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.config import Config, make_config
from coilbench.runner.dependencies import dependency_digest
from coilbench.runner.experiment import run_under
from coilbench.runner.published import published_figure

_LAYOUT = ("note", "difference", "show", "errors", "figure")

log = logging.getLogger(__name__)


def published_tables(catalogue: Catalogue) -> list[str]:
    """The names of the tables that the papers print."""
    return [
        name for name, path in catalogue.files("tables").items() if read_yaml(path).get("published")
    ]


class Reproduction:
    """One table, with the configs of each cell: one for each seed.

    A table's file lists `cells`, each a row, a column and the arguments of its `run`. Or it
    lists `rows` and `columns` with their arguments, which are added to a common `run`. Where a
    cell of an `optional` row is refused, the table says so and goes on.
    """

    def __init__(self, name: str, arguments: Sequence[str], catalogue: Catalogue) -> None:
        self.name, self.catalogue = name, catalogue
        self.spec = read_yaml(catalogue.file("tables", name))
        overrides.single([a for a in arguments if not a.startswith("seed=")], catalogue)
        jobs = overrides.expand(arguments, catalogue)
        self.changes = [
            _short(a) for a in arguments if not a.partition("=")[0].endswith(("_dir", "n_jobs"))
        ]
        self.cells: list[tuple[str, str, float | None, list[Config]]] = []
        for cell in self._listed_cells():
            own = overrides.single([*self.spec.get("run", []), *cell["run"]], catalogue)
            try:
                configs = [make_config([*own, *job], catalogue) for job in jobs]
            except UserError as error:
                raise UserError(f"In {name}, {cell['row']} / {cell['column']}: {error}") from error
            published = configs[0].get("published")
            if published is not None:  # the cell or the arguments may have changed the protocol
                published = published_figure(configs[0], catalogue)["published_percent"]
            self.cells.append((cell["row"], cell["column"], published, configs))
        self.folder = Path(self.cells[0][3][0]["output_dir"] or "results")

    def _listed_cells(self) -> list[dict[str, Any]]:
        crossed = [
            {"row": str(row), "column": str(column), "run": [*of_row, *of_column]}
            for row, of_row in self.spec.get("rows", {}).items()
            for column, of_column in self.spec.get("columns", {}).items()
        ]
        return crossed + self.spec.get("cells", [])

    @property
    def configs(self) -> list[Config]:
        """The configs of all the cells and seeds."""
        return [config for *_, of_cell in self.cells for config in of_cell]

    def digest(self) -> str:
        """The digest of the table's definition and of the code that its figures depend on."""
        return dependency_digest([Path(__file__)], self.configs, self.spec)

    def run(self) -> Table:
        """Run what has not finished."""
        digest = self.digest()
        cells, skipped = [], []
        runs = self.folder / "runs"
        for number, (row, column, published, configs) in enumerate(self.cells, 1):
            log.info("%s, cell %d of %d: %s / %s", self.name, number, len(self.cells), row, column)
            try:
                finished = [
                    run_under(runs, _name(config), config, self.catalogue, fits=runs / "fitted")
                    for config in configs
                ]
            except UserError as error:
                if row not in self.spec.get("optional", ()):
                    raise
                log.warning("Skipping %s / %s: %s", row, column, error)
                skipped.append(f"Skipped {row} / {column}: {str(error).splitlines()[0]}")
            else:
                cells.append(Cell(row, column, published, finished))
        layout = {key: self.spec[key] for key in _LAYOUT if key in self.spec}
        return Table(self.name, self.spec["title"], cells, digest, self.changes, skipped, **layout)


def _short(argument: str) -> str:
    key, _, value = argument.partition("=")
    return f"{key}={shortened([value])[0]}"


def _name(config: Config) -> str:
    return f"{config['dataset']['name']}-{config['model']['name']}"
