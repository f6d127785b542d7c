"""Building a config's dataset, cues and model, and refusing pairings that cannot work."""

import inspect
from typing import Any

from coilbench.datasets.base import Data, Dataset
from coilbench.errors import UserError, unknown
from coilbench.evaluation.corrupt import Corruption
from coilbench.evaluation.subsample import Subsample
from coilbench.features.base import Pipeline
from coilbench.models.base import Model
from coilbench.models.baselines.foreign import Foreign
from coilbench.runner.catalogue import import_class
from coilbench.runner.config import Config, folder_setting
from coilbench.settings import check_settings


def build(node: dict[str, Any], prefix: str) -> Any:
    """The object of a config node's `_target_`, with its settings checked."""
    if "_target_" not in node:
        raise UserError(f"The config of {prefix.rstrip('.')} has no _target_ that names its class.")
    kind = import_class(node["_target_"])
    settings = {key: value for key, value in node.items() if key not in ("_target_", "name")}
    accepted = inspect.signature(kind).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in settings.keys() - accepted.keys():
            raise unknown("key", prefix + key, [prefix + name for name in accepted])
    component = kind(**settings)
    check_settings(component, prefix)
    return component


def load_data(config: Config) -> Data:
    """The config's dataset, subsampled and corrupted as it asks."""
    dataset: Dataset = build(config["dataset"], "dataset.")
    subsample, corruption = Subsample(**config["subsample"]), Corruption(**config["corrupt"])
    check_settings(subsample, "subsample.")
    check_settings(corruption, "corrupt.")
    if getattr(dataset, "n_jobs", 0) is None:
        vars(dataset)["n_jobs"] = config["n_jobs"]
    seed = config["seed"]
    data = dataset.load(folder_setting(config, "data"), seed)
    return corruption.apply(subsample.apply(data, seed), seed)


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
        raise unknown("key", f"features.{key}", [f"features.{name}" for name in (*cues, "size")])
    if not cues:
        raise UserError(f"features={node['name']} names no cue with a _target_.")
    pipeline = Pipeline(cues, node.get("size", Pipeline.size))
    check_settings(pipeline, "features.")
    return pipeline


def build_model(config: Config) -> Model:
    """The config's model; any other scikit-learn classifier is wrapped to become one."""
    model = build(config["model"], "model.")
    unset = {"n_jobs": config["n_jobs"], "random_state": config["seed"]}
    if not isinstance(model, Model):
        unset.pop("n_jobs")
    if not hasattr(model, "get_params"):
        raise UserError(f"model={config['model']['name']} is not a scikit-learn estimator.")
    offer(model, **{key: value for key, value in unset.items() if config["model"].get(key) is None})
    return model if isinstance(model, Model) else Foreign(model)


def offer(model: Any, **values: Any) -> None:
    """Set those of `values` that the model has a setting for."""
    model.set_params(**{key: v for key, v in values.items() if key in model.get_params(deep=False)})


def check_features(config: Config, pipeline: Pipeline, model: Model) -> None:
    """Refuse cues that the model cannot use."""
    if model.takes == "images" and pipeline.whole_side() is None:
        raise UserError(
            f"model={config['model']['name']} searches whole images, and "
            f"features={config['features']['name']} gives only vectors.\n"
            "Use features=pixels, or a model for vectors: usgmrf, sgmrf, nearest, svm."
        )


def check_data(config: Config, data: Data, model: Model) -> None:
    """Refuse a dataset that asks what the model cannot answer, or lacks what it must be given."""
    dataset, name = f"dataset={config['dataset']['name']}", f"model={config['model']['name']}"
    if not data.train:
        raise UserError(f"{dataset} has no training images.")
    if data.several and not model.counts_objects:
        raise UserError(
            f"{dataset} has any number of objects in a scene, and {name} always names exactly "
            "one.\nUse model=holistic_robust."
        )
    for samples, training in ((data.train, True), (data.test, False), (data.test, data.refit)):
        given = model.given(training)
        if "angle" in given and (lacking := [s for s in samples if s.angle is None]):
            raise UserError(
                f"The rotation is set to known, but {dataset} gives no angle for "
                f"{lacking[0].name}.\nSet model.rotation and model.train_rotation to search or "
                "none, or use a listing with an angle column."
            )
        if "size" in given and (lacking := [s for s in samples if not s.truth]):
            raise UserError(
                f"The scale is set to known, but {dataset} gives no size for {lacking[0].name}.\n"
                "Use model.train_scale=search, or a listing with x, y and size columns."
            )
