"""Changing the settings of a fitted model that need no training."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from coilbench.checks.errors import UserError, unknown_name
from coilbench.checks.settings import check_settings
from coilbench.inference.encoder import make_encoder
from coilbench.inference.recogniser import Recogniser


def with_settings(recogniser: Recogniser, settings: Mapping[str, Any]) -> Recogniser:
    """Return a recogniser with other values for config keys such as "model.tokens"."""
    if not settings:
        return recogniser
    pipeline = recogniser.encoder.pipeline
    pipeline = replace(pipeline, cues={name: copy.copy(cue) for name, cue in pipeline.cues.items()})
    model = copy.copy(recogniser.model)
    components = {"model": model} | {f"features.{n}": cue for n, cue in pipeline.cues.items()}
    allowed = list(_changeable_keys(recogniser))
    for key, value in settings.items():
        prefix, _, name = key.rpartition(".")
        if key not in allowed:
            if allowed and not hasattr(components.get(prefix), name):
                raise unknown_name("setting", key, allowed)
            raise UserError(
                f"{key} cannot be changed after training.\n"
                f"The settings of this model that can are: {', '.join(allowed) or 'none'}."
            )
        if name == "source" and (folder := Path(value or "").expanduser()).is_dir():
            value = str(folder.absolute())
        setattr(components[prefix], name, value)
        check_settings(components[prefix], f"{prefix}.")
    encoder = make_encoder(model, pipeline, recogniser.encoder.n_jobs)
    return replace(recogniser, encoder=encoder, model=model)


def backbone_users(recogniser: Recogniser) -> dict[str, Any]:
    """The model and the cues that run a pretrained backbone, by the config key of its source."""
    cues = recogniser.encoder.pipeline.cues
    components = {"model": recogniser.model} | {f"features.{n}": cue for n, cue in cues.items()}
    return {f"{key}.source": c for key, c in components.items() if hasattr(c, "backbone_files")}


def _changeable_keys(recogniser: Recogniser) -> Iterator[str]:
    yield from (f"model.{name}" for name in recogniser.model.prediction_settings)
    yield from backbone_users(recogniser)  # a run refuses other weights than its own
    if recogniser.model.takes == "images":
        yield from (f"features.{name}.scene_side" for name in recogniser.encoder.pipeline.cues)
