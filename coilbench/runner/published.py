"""The papers' figures, which are shown beside a run only if it follows their protocol.

An experiment file gives its figure as `published`, and with `published_in` it names the file in
configs/tables that says where the figure is printed and why ours differs.
"""

from typing import Any

from coilbench.checks.errors import UserError
from coilbench.io.yaml_files import read_yaml
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.config import COMPONENTS, PROTOCOL, Config, make_config
from coilbench.runner.overrides import Setting


def published_figure(config: Config, catalogue: Catalogue) -> dict[str, Any]:
    """The keys of result.json that describe the published error of this config's protocol.

    `published_percent` is None where no experiment with a figure has the same protocol.
    `published_source` and `published_note` are there if that experiment names its table.
    """
    for name, path in catalogue.files("experiment").items():
        try:
            content = read_yaml(path)
        except UserError:  # an empty or broken preset must not stop the runs that do not use it
            continue
        if "published" not in content or _chooses_other_components(content, config):
            continue
        preset = make_config([Setting("experiment", name)], catalogue)
        if all(preset[key] == config[key] for key in PROTOCOL):
            return {"published_percent": preset["published"], **_source(preset, catalogue)}
    return {"published_percent": None}


def _chooses_other_components(experiment: dict[str, Any], config: Config) -> bool:
    """A quick test that saves composing every experiment, which would take seconds."""
    choices = [entry for entry in experiment.get("defaults", ()) if isinstance(entry, dict)]
    return any(
        entry.get(f"override /{group}") not in (None, config[group]["name"])
        for entry in choices
        for group in COMPONENTS
    )


def _source(experiment: Config, catalogue: Catalogue) -> dict[str, Any]:
    if "published_in" not in experiment:
        return {}
    table = read_yaml(catalogue.file("tables", experiment["published_in"]))
    return {"published_source": table["title"], "published_note": table.get("difference")}
