"""Finding a DINOv2 checkpoint in a folder or on the Hugging Face hub, and checking it."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from coilbench.backbones.hub import fetch_file
from coilbench.checks.errors import UserError
from coilbench.io.files import file_sha256
from coilbench.picture import Array

# Never a pickle: a stored run names its checkpoint, and opening a run must not execute code.
CONFIG, WEIGHTS = "config.json", "model.safetensors"

# The default checkpoint, pinned by its commit and by the hashes of its files.
SMALL = "facebook/dinov2-small"
SMALL_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SMALL_SHA256 = {
    CONFIG: "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
    WEIGHTS: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
}
SMALL_CONFIG = {
    "hidden_size": 384,
    "num_hidden_layers": 12,
    "num_attention_heads": 6,
    "layer_norm_eps": 1e-6,
}
"""The keys of config.json that the forward pass reads, with their values in the default network."""

_HEAD_WIDTH = 64  # of an attention head in DINOv2 small, base and large


@dataclass(frozen=True)
class Checkpoint:
    """A backbone's files on disk, after they have passed the checks of `find_checkpoint`.

    config : the values of config.json that the forward pass reads
    path, sha256 : the location and the hash of the weights file
    """

    config: dict[str, Any]
    path: Path
    sha256: str

    @property
    def digest(self) -> str:
        """A string that identifies the backbone: the weights' SHA-256, and the config's values.

        The config is not hashed, so reformatting config.json does not change the digest.
        """
        return f"{self.sha256} {_format_config(self.config)}"

    @property
    def files(self) -> dict[str, Path]:
        """Its two files, by the names that they have in a folder."""
        return {name: self.path.with_name(name) for name in (CONFIG, WEIGHTS)}

    @property
    def has_standard_config(self) -> bool:
        """Whether the head width and the epsilon, which the weights do not show, are DINOv2's."""
        config = self.config
        return (
            config["hidden_size"] == config["num_attention_heads"] * _HEAD_WIDTH
            and config["layer_norm_eps"] == SMALL_CONFIG["layer_norm_eps"]
        )

    def load_weights(self) -> dict[str, Array]:
        """Read the weights into memory, as float32 arrays by name."""
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            arrays = load_file(self.path)
        except (ValueError, TypeError, SafetensorError) as error:
            raise UserError(f"Cannot read the network in {self.path}: {error}") from error
        return {k.removeprefix("dinov2."): a.astype("f4", copy=False) for k, a in arrays.items()}


def find_checkpoint(source: str, key: str) -> Checkpoint:
    """Find a backbone's files, download them if necessary, and check them.

    source : a folder, or a name on the hub
    key : the config key that holds `source`, for error messages
    """
    folder = Path(source).expanduser()
    downloaded = not folder.is_dir()
    files = _from_hub(source, key) if downloaded else _from_folder(folder, f"{key}={source}")
    hashes = {name: _sha256(path) for name, path in files.items()}
    if downloaded and source == SMALL:
        for name, expected in SMALL_SHA256.items():
            if hashes[name] != expected:
                raise UserError(
                    f"{files[name].resolve()} does not have the SHA-256 of {name} in {SMALL}, "
                    f"{expected}.\nDelete it, and it is fetched again."
                )
    config = _read_config(files[CONFIG], f"{key}={source}")
    if hashes[WEIGHTS] == SMALL_SHA256[WEIGHTS] and config != SMALL_CONFIG:
        raise UserError(
            f"{files[CONFIG]} does not fit the weights beside it, which are those of {SMALL}.\n"
            f"Take that model's {CONFIG} again. It has {_format_config(SMALL_CONFIG)}."
        )
    return Checkpoint(config, files[WEIGHTS], hashes[WEIGHTS])


def _from_folder(folder: Path, setting: str) -> dict[str, Path]:
    files = {name: folder / name for name in (CONFIG, WEIGHTS)}
    if missing := [name for name, path in files.items() if not path.is_file()]:
        raise UserError(f"{setting} lacks {' and '.join(missing)}. Take both from {SMALL}.")
    return files


def _from_hub(source: str, key: str) -> dict[str, Path]:
    revision = SMALL_REVISION if source == SMALL else None
    try:
        return {name: fetch_file(source, name, revision) for name in (CONFIG, WEIGHTS)}
    except Exception as error:  # the client's errors have no common base across its versions
        raise UserError(
            f"The network '{source}' is not a folder, and the model hub did not give it "
            f"({type(error).__name__}).\nConnect to huggingface.co, or put {CONFIG} and {WEIGHTS} "
            f"from huggingface.co/{SMALL} into a folder, and set {key}=FOLDER. With a stored "
            f"run, give --set {key}=FOLDER, or use the folder that `coilbench export` makes of it "
            "on a machine that is online."
        ) from error


def _read_config(path: Path, setting: str) -> dict[str, Any]:
    """Return the values of config.json that the forward pass reads, after checking them."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"Cannot read the network in {path}: {error}") from error
    kind = isinstance(content, dict) and content.get("model_type")
    if kind != "dinov2" or content.get("use_swiglu_ffn"):
        raise UserError(f"{setting} is not DINOv2 small, base or large, such as {SMALL}.")
    config = {name: content.get(name) for name in SMALL_CONFIG}
    for name, value in config.items():
        if type(value) is not type(SMALL_CONFIG[name]) or not value > 0:
            raise UserError(
                f"In {path}, {name} must be a positive number like {SMALL_CONFIG[name]}, "
                f"not {json.dumps(value)}."
            )
    if config["hidden_size"] % config["num_attention_heads"]:
        raise UserError(f"In {path}, num_attention_heads must divide hidden_size.")
    return config


def _sha256(path: Path) -> str:
    status = path.stat()
    return _sha256_once(path.resolve(), status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _sha256_once(path: Path, *status: int) -> str:
    """Hashing the weights is slow, so a process repeats it only if the file has changed."""
    return file_sha256(path)


def _format_config(config: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())
