"""From each format of a stored model to the next. A run's files are never rewritten.

Of the other files, format 2 only added keys and columns, and format 3 changed nothing.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from coilbench.features.base import Pipeline
from coilbench.inference.decision import Decision
from coilbench.inference.encoder import VectorEncoder
from coilbench.models.base import Model
from coilbench.models.robust.outline import Outline, stacked
from coilbench.models.robust.references import IN_FRAME
from coilbench.picture import Picture, Pose
from coilbench.runs.packing import Packer, Unpacker, restore
from coilbench.runs.trust import ClassAllowlist, import_target, name_of, unnamed

Content = dict[str, Any]


def migrated(content: Content, unpacker: Unpacker, result: Content) -> tuple[Content, Unpacker]:
    """model.json and its arrays in the present format. Damage raises as `Unpacker` says."""
    for step in [_from_1, _from_2][content["format_version"] - 1 :]:
        content, unpacker = step(content, unpacker, result)
    return content, unpacker


_FOLDER_SCALES_IN_2 = [0.28, 2.2]
_NAMES_IN_1 = {
    **{"USGMRF": "usgmrf", "SGMRF": "sgmrf", "Nearest": "nearest", "SVM": "svm"},
    **{"Holistic": "holistic", "KernelDensity": "kernel-density"},
    **{"HolisticRobust": "holistic-robust", "Keypoints": "keypoints"},
    **{"Chromaticity": "chromaticity", "ColorCube": "color-cube", "Pixels": "pixels"},
    **{"Derivatives": "derivatives", "ScaleDerivatives": "scale-derivatives"},
    **{"Orientations": "orientations", "Dinov2": "dinov2"},
}


def _from_1(content: Content, unpacker: Unpacker, result: Content) -> tuple[Content, Unpacker]:
    """Format 1 held class names and bare attributes. It had no confidence and no decision."""

    def entry(old: Content, choice: str) -> Content:
        kind = _kind_of(old["class"], unpacker.trust, choice)
        return {"kind": kind, "settings": old["settings"], "places": old.get("places", {})}

    cues = {n: entry(old, f"features/{result['features']}") for n, old in content["cues"].items()}
    described = entry(content["model"], f"model/{result['model']}")
    if not isinstance(unpacker.blank(described), Model):
        settings = {"estimator": {"$component": described}}
        described = {"kind": "coilbench/scikit-learn", "settings": settings}
    model, packer = unpacker.blank(described), Packer(arrays=dict(unpacker.arrays))
    family = _family_of(model)
    state = {key.removesuffix("_"): v for key, v in unpacker.unpack(content["learnt"]).items()}
    _reshape(state, family, model, result.get("refit", result)["n_train"])
    if family == "holistic-robust":  # whose parts in format 2 are no longer declared
        _bring_robust_to_3(described["settings"], state, _scene_side(cues))
        model = unpacker.blank(described)
    restore(model, state, lacking=("nearness", "weights"))
    if family and "files" not in result:
        pipeline = Pipeline({name: unpacker.component(cue) for name, cue in cues.items()})
        _check_against(result, model, pipeline)
    if family and {"nearness", "weights"} & model.state.keys():
        model.calibrate()
    # keypoints reported its one best fit, however weak.
    decision = Decision(1e-9, None, 1) if family == "keypoints" else Decision()
    new = {"format_version": 2, "side": content["size"], "cues": cues, "decision": vars(decision)}
    new["model"] = described | {"state": packer.component(model)["state"]}
    return new, replace(unpacker, arrays=packer.arrays)


def _from_2(content: Content, unpacker: Unpacker, result: Content) -> tuple[Content, Unpacker]:
    """Only holistic_robust changed, wherever it stands: a model may hold other models."""
    packer = Packer(arrays=dict(unpacker.arrays))

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(visit, node))
        if not isinstance(node, dict):
            return node
        node = {key: visit(value) for key, value in node.items()}
        holds_greys = node.keys() >= {"kind", "settings", "state"} and "greys" in node["state"]
        if holds_greys and _family_of(unpacker.blank(node)) == "holistic-robust":
            state = unpacker.unpack(node["state"])
            _bring_robust_to_3(node["settings"], state, _scene_side(content["cues"]))
            node["state"] = packer.pack(state)
        return node

    new = content | {"format_version": 3, "model": visit(content["model"])}
    return new, replace(unpacker, arrays=packer.arrays)


def _bring_robust_to_3(settings: Content, state: Content, scene_side: int) -> None:
    """Its references stay grey, with one look each and no exact outline, on scenes as reduced.

    Its girths were in reduced pixels, and a folder's range of scales stretched to other cameras.
    """
    masks, count = state["masks"], len(state["codes"])
    parts = stacked(Outline.of(mask / np.float32(255), IN_FRAME) for mask in masks)
    state.update(zip(("outlines", "hulls", "lengths", "grains"), parts, strict=True))
    state["colours"] = np.repeat(state.pop("greys")[..., None], 3, axis=3)
    state["girths"] = state["girths"] / state["zoom"]
    state["owners"], state["grounds"] = np.arange(count), np.zeros(count, int)
    settings["largest_side"] = scene_side
    if settings["scale_range"] == _FOLDER_SCALES_IN_2:
        settings["scale_range"] = None


def _scene_side(cues: Content) -> int:
    return max(entry["settings"].get("scene_side", 640) for entry in cues.values())


def _kind_of(name: str, trust: ClassAllowlist, choice: str) -> str:
    """What a class name meant: by the run's own config file first, if that is installed."""
    own = [t for t in trust.targets.get(choice, ()) if t.rpartition(".")[2] == name]
    if not own and name in _NAMES_IN_1:
        return f"coilbench/{_NAMES_IN_1[name]}"
    for target in [*own, *(t for targets in trust.targets.values() for t in targets)]:
        if target.rpartition(".")[2] == name:
            return name_of(import_target(target))
    raise unnamed(name)


def _family_of(model: Model) -> str | None:
    """The built-in model that it is or derives from."""
    names = (vars(kind).get("stored_as", "") for kind in type(model).__mro__)
    return next((n.removeprefix("coilbench/") for n in names if n.startswith("coilbench/")), None)


def _reshape(state: Content, family: str | None, model: Model, examples: int) -> None:
    if "origins" in model.state:
        state["origins"] = np.arange(examples)
    if family in ("usgmrf", "sgmrf", "nearest", "svm"):
        members = np.diff(state.pop("starts"))
        if members.sum() != len(state["prototypes"]):
            raise ValueError("its classes do not fit its prototypes")
        state["codes"] = np.repeat(np.arange(len(members)), members)
        state["bins"] = state.pop("n_features_in")
    elif family == "scikit-learn":
        state["parameters"] = {}
    elif family == "holistic":
        state["references"]["spans"] = state["references"].pop("sizes")
    elif family == "holistic-robust":
        state["girths"], state["chance"] = state.pop("sizes"), np.array(state.pop("thresholds"))
    elif family == "keypoints":
        corners = np.array([Pose(*box).corners() for box in state["boxes"].tolist()])
        state["outlines"], state["chance"] = corners.repeat(4, axis=1), 3.0
        state["decoys"] = np.zeros((0, 128), np.uint8)


def _check_against(result: Content, model: Model, pipeline: Pipeline) -> None:
    """The first runs hold no digests, so the model must at least be what the result says."""
    stated = result.get("refit", result)["parameters"], result["n_classes"]
    if _rounded((model.chosen(), len(model.classes_))) != _rounded(stated):
        raise ValueError("it is from another run than result.json")
    if hasattr(model, "n_features_in_"):
        blank = Picture(np.zeros((8, 8, 3), np.uint8))
        if VectorEncoder(pipeline, 1, None).of_pictures([blank]).size != model.n_features_in_:
            raise ValueError("its cues do not fit its prototypes")


def _rounded(content: Any) -> Any:
    """JSON data to four digits, as a figure that is derived anew depends on the processor."""
    return json.loads(json.dumps(content), parse_float=lambda text: f"{float(text):.4g}")
