"""A DINOv2 network's two files, from the model hub or from a folder."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coilbench.errors import UserError
from coilbench.picture import Array

SMALL = "facebook/dinov2-small"
DIGESTS = {SMALL: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"}
"""The SHA-256 that a download's model.safetensors must have."""

_FILES = ("config.json", "model.safetensors")  # never a pickle: a stored run names its source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Weights:
    """digest : the SHA-256 of model.safetensors"""

    config: dict[str, Any]
    arrays: dict[str, Array]
    digest: str


def load_weights(source: str, key: str) -> Weights:
    """source : a folder, or a name on the hub
    key : the setting that holds it, for messages
    """
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    config_file, weights_file = _files(source, key)
    with weights_file.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if DIGESTS.get(source, digest) != digest:
        raise UserError(
            f"{weights_file.resolve()} does not have the SHA-256 of {source}, {DIGESTS[source]}.\n"
            "Delete it, and it is fetched again."
        )
    try:
        config, arrays = json.loads(config_file.read_bytes()), load_file(weights_file)
    except (ValueError, TypeError, SafetensorError) as error:
        raise UserError(f"Cannot read the network in {weights_file.parent}: {error}") from error
    kind = isinstance(config, dict) and config.get("model_type")
    if kind != "dinov2" or config.get("use_swiglu_ffn"):
        raise UserError(f"{key}={source} is not DINOv2 small, base or large, such as {SMALL}.")
    plain = {name.removeprefix("dinov2."): a.astype("f4", copy=False) for name, a in arrays.items()}
    return Weights(config, plain, digest)


def _files(source: str, key: str) -> list[Path]:
    folder = Path(source).expanduser()
    if not folder.is_dir():
        return [_fetched(source, name, key) for name in _FILES]
    if lacking := [name for name in _FILES if not (folder / name).is_file()]:
        raise UserError(f"{key}={source} lacks {' and '.join(lacking)}. Take both from {SMALL}.")
    return [folder / name for name in _FILES]


def _fetched(source: str, name: str, key: str) -> Path:
    """The hub is asked only for what its cache lacks. `local_files_only` would still call it."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(source, name), str):
            return Path(cached)
        log.info("Fetching %s of %s", name, source)
        return Path(hf_hub_download(source, name))
    except Exception as error:  # the client's errors have no common base across its versions
        raise UserError(
            f"The network '{source}' is not a folder, and the model hub did not give it "
            f"({type(error).__name__}).\nConnect to huggingface.co, or put {' and '.join(_FILES)} "
            f"from huggingface.co/{SMALL} into a folder, and set {key}=FOLDER."
        ) from error
