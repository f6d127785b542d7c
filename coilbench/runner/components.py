"""Building the dataset, the split, the cues and the model that a config describes."""

import inspect
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from hydra.utils import instantiate

from coilbench.checks.errors import UserError, unknown_name
from coilbench.checks.settings import check_settings
from coilbench.datasets.base import Dataset
from coilbench.datasets.coil.collections import CoilArchive
from coilbench.evaluation.backgrounds import list_negatives, with_backgrounds, with_negatives
from coilbench.evaluation.corrupt import Corruption
from coilbench.evaluation.partition import Partition
from coilbench.evaluation.split import Split
from coilbench.evaluation.subsample import Subsample
from coilbench.features.base import Pipeline
from coilbench.inference.decision import FORCED_CHOICE, Decision
from coilbench.io.files import user_folder
from coilbench.models.base import Model, set_known_params
from coilbench.models.baselines.sklearn_wrapper import as_model
from coilbench.runner.config import Config, holds_component
from coilbench.runs.allowlist import import_target

RUNNER_KEYS = {
    "dataset": tuple(field.name for field in fields(Split)),
    "model": ("backgrounds", "negatives"),  # folders to train on, as a model reads no files
}
"""The keys under `dataset` and `model` that the runner reads, and does not give to the class."""

_NOT_ARGUMENTS = ("_target_", "_args_", "_convert_", "_recursive_", "name", "facts")


def route(config: Config, group: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Divide a group's node into what the component is built from, and its `RUNNER_KEYS`.

    A user's class keeps any such key that its constructor names, and the runner then ignores it.
    """
    node = dict(config[group])
    keys = node.keys() & RUNNER_KEYS[group]
    if keys and not node.get("_target_", "coilbench.").startswith("coilbench."):
        keys -= inspect.signature(import_target(node["_target_"])).parameters.keys()
    return node, {key: node.pop(key) for key in keys}


def build(node: dict[str, Any], prefix: str) -> Any:
    """Call a config node's `_target_` with the node's other keys, and check the result's settings.

    prefix : the node's dotted key with a final dot, for error messages
    """
    if "_target_" not in node:
        raise UserError(f"The config of {prefix.rstrip('.')} has no _target_ that names its class.")
    target = import_target(node["_target_"])
    settings = {k: _build_nested(v, prefix + k) for k, v in node.items() if k not in _NOT_ARGUMENTS}
    accepted = inspect.signature(target).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in settings.keys() - accepted.keys():
            raise unknown_name("key", prefix + key, [prefix + name for name in accepted])
    component = target(*_build_nested(node.get("_args_", []), f"{prefix}_args_"), **settings)
    return _checked(component, prefix)


def build_dataset(config: Config) -> tuple[Dataset, Split]:
    """The config's dataset, and the split that its `dataset` keys ask for."""
    node, split_settings = route(config, "dataset")
    return build(node, "dataset."), _checked(Split(**split_settings), "dataset.")


def load_parts(config: Config) -> Partition:
    """Load and split the dataset. Then subsample it, add photos, and corrupt test images."""
    seed, n_jobs, bits = config["seed"], config["n_jobs"], config["dataset"].get("bits")
    folders = {key: Path(str(value)) for key, value in route(config, "model")[1].items() if value}
    negatives = list_negatives(folders["negatives"], bits) if "negatives" in folders else []
    dataset, split = build_dataset(config)
    subsample = _checked(Subsample(**config["subsample"]), "subsample.")
    corruption = _checked(Corruption(**config["corrupt"]), "corrupt.")
    data = dataset.load(user_folder("data", config["data_dir"]), seed)
    parts = subsample.apply(split.parts(data, seed, n_jobs), seed)
    if "backgrounds" in folders:
        parts = with_backgrounds(parts, folders["backgrounds"], bits, n_jobs)
    if negatives:
        parts = with_negatives(parts, negatives, n_jobs)
    return corruption.apply(parts, seed)


def with_coil_caveat(parts: Partition, config: Config, model: Model) -> Partition:
    """Add a model's `coil_caveat` to the caveat, if the dataset `needs` a COIL collection."""
    remark = model.coil_caveat
    needs = getattr(build_dataset(config)[0], "needs", ()) if remark else ()
    if any(isinstance(each, CoilArchive) for each in needs):
        return replace(parts, caveat=parts.caveat_with(remark))
    return parts


def build_pipeline(node: dict[str, Any]) -> Pipeline:
    """The cues of a `features` node: itself if it has a `_target_`, or else its children."""
    if "_target_" in node:
        return Pipeline({node["name"]: build(node, "features.")})
    cues = {
        name: build(child, f"features.{name}.")
        for name, child in node.items()
        if isinstance(child, dict)
    }
    for key in node.keys() - {*cues, "name", "size"}:
        valid = [f"features.{name}" for name in (*cues, "size")]
        raise unknown_name("key", f"features.{key}", valid)
    if not cues:
        raise UserError(f"features={node['name']} names no cue with a _target_.")
    pipeline = Pipeline(cues, node.get("size", Pipeline.side))
    check_settings(pipeline, "features.", {"side": "size"})
    return pipeline


def build_model(config: Config) -> Model:
    """The config's model, seeded. A plain scikit-learn classifier is wrapped as a `Model`."""
    node, folders = route(config, "model")
    model = build(node, "model.")
    if folders.get("negatives") and not getattr(model, "takes_negatives", False):
        raise UserError(
            f"model={node['name']} cannot learn from model.negatives.\n"
            "Leave that key out, or use model=holistic_dino."
        )
    if isinstance(model, Model) and node.get("random_state") is None:
        set_known_params(model, random_state=config["seed"])
    return as_model(model, config["seed"], config["n_jobs"])


def protocol_decision(config: Config) -> Decision:
    """A forced choice if the dataset states that each test image holds one object."""
    return FORCED_CHOICE if config["dataset"].get("facts", {}).get("one_object") else Decision()


def _build_nested(value: Any, key: str) -> Any:
    """A setting's value, with any components inside it built."""
    try:
        return instantiate(value, _convert_="all") if holds_component(value) else value
    except HydraException as error:
        raise UserError(f"Cannot build {key}: {' '.join(str(error).splitlines()[:2])}") from error


def _checked(component: Any, prefix: str) -> Any:
    check_settings(component, prefix)
    return component
