"""Building a config's dataset, split, cues, model and decision."""

import inspect
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from hydra.utils import instantiate

from coilbench.checks.errors import UserError, unknown_name
from coilbench.checks.settings import check_settings
from coilbench.datasets.base import Dataset
from coilbench.evaluation.backgrounds import with_backgrounds
from coilbench.evaluation.corrupt import Corruption
from coilbench.evaluation.parts import Partition
from coilbench.evaluation.split import Split
from coilbench.evaluation.subsample import Subsample
from coilbench.features.base import Pipeline
from coilbench.inference.decision import FORCED_CHOICE, Decision
from coilbench.io.files import user_folder
from coilbench.models.base import Model, set_known_params
from coilbench.models.baselines.foreign import as_model
from coilbench.runner.config import Config, holds_component
from coilbench.runs.trust import import_target

_NOT_SETTINGS = ("_target_", "_args_", "_convert_", "_recursive_", "name", "facts")


def build(node: dict[str, Any], prefix: str) -> Any:
    """The object of a config node's `_target_`, with its settings checked."""
    if "_target_" not in node:
        raise UserError(f"The config of {prefix.rstrip('.')} has no _target_ that names its class.")
    kind = import_target(node["_target_"])
    settings = {key: _built(v, prefix + key) for key, v in node.items() if key not in _NOT_SETTINGS}
    accepted = inspect.signature(kind).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in settings.keys() - accepted.keys():
            raise unknown_name("key", prefix + key, [prefix + name for name in accepted])
    component = kind(*_built(node.get("_args_", []), f"{prefix}_args_"), **settings)
    check_settings(component, prefix)
    return component


def _built(value: Any, key: str) -> Any:
    """A setting, with the components inside it built."""
    try:
        return instantiate(value, _convert_="all") if holds_component(value) else value
    except HydraException as error:
        raise UserError(f"Cannot build {key}: {' '.join(str(error).splitlines()[:2])}") from error


def build_dataset(config: Config) -> tuple[Dataset, Split]:
    """The keys of a `Split` stand among the dataset's, unless the dataset takes them itself."""
    node = dict(config["dataset"])
    own = set(_accepted(node))
    split = {f.name: node.pop(f.name) for f in fields(Split) if f.name in node.keys() - own}
    return build(node, "dataset."), Split(**split)


def load_parts(config: Config) -> Partition:
    """The config's dataset, split, subsampled and corrupted as it asks."""
    (dataset, split), seed = build_dataset(config), config["seed"]
    subsample, corruption = Subsample(**config["subsample"]), Corruption(**config["corrupt"])
    for component, prefix in (
        (split, "dataset."),
        (subsample, "subsample."),
        (corruption, "corrupt."),
    ):
        check_settings(component, prefix)
    data = dataset.load(user_folder("data", config["data_dir"]), seed)
    parts = subsample.apply(split.parts(data, seed, config["n_jobs"]), seed)
    if folder := _backgrounds(config).get("backgrounds"):
        bits = config["dataset"].get("bits")
        parts = with_backgrounds(parts, Path(str(folder)), bits, config["n_jobs"])
    return corruption.apply(parts, seed)


def _backgrounds(config: Config) -> dict[str, Any]:
    """`model.backgrounds`, unless the model takes that key itself: a model touches no file."""
    node = config["model"]
    if "backgrounds" not in node or "backgrounds" in _accepted(node):
        return {}
    return {"backgrounds": node["backgrounds"]}


def _accepted(node: dict[str, Any]) -> Collection[str]:
    return (
        inspect.signature(import_target(node["_target_"])).parameters if "_target_" in node else ()
    )


def build_pipeline(node: dict[str, Any]) -> Pipeline:
    """Every child with a `_target_` is a cue; a node that has one itself is a single cue."""
    if "_target_" in node:
        return Pipeline({node["name"]: build(node, "features.")})
    cues = {
        name: build(child, f"features.{name}.")
        for name, child in node.items()
        if isinstance(child, dict)
    }
    for key in node.keys() - {*cues, "name", "size"}:
        raise unknown_name(
            "key", f"features.{key}", [f"features.{name}" for name in (*cues, "size")]
        )
    if not cues:
        raise UserError(f"features={node['name']} names no cue with a _target_.")
    pipeline = Pipeline(cues, node.get("size", Pipeline.side))
    check_settings(pipeline, "features.", {"side": "size"})
    return pipeline


def build_model(config: Config) -> Model:
    """The config's model; any other scikit-learn classifier is wrapped to become one."""
    others = _backgrounds(config)
    model = build({k: v for k, v in config["model"].items() if k not in others}, "model.")
    if isinstance(model, Model) and config["model"].get("random_state") is None:
        set_known_params(model, random_state=config["seed"])
    return as_model(model, config["seed"], config["n_jobs"])


def protocol_of(config: Config) -> Decision:
    """A forced choice, where the dataset states that each test image holds one object."""
    return FORCED_CHOICE if config["dataset"].get("facts", {}).get("one_object") else Decision()
