"""Running DINOv2 (Oquab et al., 2023) on ONNX Runtime."""

import logging
from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.backbones.weights import Weights, find_checkpoint, load_weights
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import Memo
from coilbench.picture import Array

PATCH = 14
"""The side of a token, in pixels."""

_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255

log = logging.getLogger(__name__)


class Network:
    """The network up to the last of `layers`, on one thread. Threads may share it.

    layers : counted from 1, or from the end where negative
    quantised : multiply in 8 bits, which is quicker on most processors
    """

    def __init__(self, weights: Weights, layers: Sequence[int], quantised: bool) -> None:
        import onnxruntime

        from coilbench.backbones.graph import build

        arrays, depth = weights.arrays, weights.config["num_hidden_layers"]
        if arrays["layernorm.weight"].size != weights.config["hidden_size"]:
            raise ValueError("the hidden_size in config.json is not that of the weights")
        projection = arrays["embeddings.patch_embeddings.projection.weight"]
        self._projection = projection.transpose(2, 3, 1, 0).reshape(PATCH * PATCH * 3, -1)
        self._bias = arrays["embeddings.patch_embeddings.projection.bias"]
        self._positions = arrays["embeddings.position_embeddings"][0]
        self._class_token = arrays["embeddings.cls_token"][0] + self._positions[:1]
        self._offsets = Memo(self._grid_offsets)
        onnxruntime.disable_telemetry_events()  # for Windows builds that ignore the environment
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        counted = [layer if layer > 0 else depth + 1 + layer for layer in layers]
        self._session = onnxruntime.InferenceSession(
            build(arrays, weights.config, counted, quantised), options, ["CPUExecutionProvider"]
        )

    def __call__(self, pixels: Array) -> Array:
        """(layers, 1 + rows × columns, width): the class token, and then each patch's.

        pixels : uint8 (h, w, 3) RGB; what is left over after whole patches is not seen
        """
        rows, columns = (length // PATCH for length in pixels.shape[:2])
        values = (pixels[: rows * PATCH, : columns * PATCH] - _MEAN) / _DEVIATION
        patches = values.reshape(rows, PATCH, columns, PATCH * 3).swapaxes(1, 2)
        embedded = patches.reshape(rows * columns, -1) @ self._projection
        tokens = np.vstack([self._class_token, embedded + self._offsets(rows, columns)])
        return np.concatenate(self._session.run(None, {"tokens": tokens[None]}))

    def _grid_offsets(self, rows: int, columns: int) -> Array:
        """The learnt positions, resampled to this grid, with the projection's bias."""
        side = round((len(self._positions) - 1) ** 0.5)
        planes = self._positions[1:].T.reshape(-1, side, side)
        resampled = [cv2.resize(p, (columns, rows), interpolation=cv2.INTER_CUBIC) for p in planes]
        return np.reshape(resampled, (len(planes), -1)).T + self._bias


def open_network(
    source: str, key: str, layers: tuple[int, ...], quantised: bool, digest: str | None = None
) -> Network:
    """Return a network, which is loaded only once in a process.

    source : a folder, or a name on the hub
    key : the setting that holds it, for messages
    layers, quantised : as in `Network`
    digest : the `Checkpoint.digest` that it must have, or None for whichever the files have now
    """
    return _networks(source, key, layers, quantised, digest or find_checkpoint(source, key).digest)


@Memo
def _networks(
    source: str, key: str, layers: tuple[int, ...], quantised: bool, digest: str
) -> Network:
    checkpoint = find_checkpoint(source, key)
    if not checkpoint.matches(digest):
        raise UserError(
            f"The network in {source} is not the one that this model was trained with.\n"
            f"  Trained with: {digest}\n  Found: {checkpoint.digest}\n"
            "These are the SHA-256 of model.safetensors and the values in config.json. "
            "Put the original files back, or train again."
        )
    if digest != checkpoint.digest and not checkpoint.has_standard_config:
        log.warning(
            "This run is too old to have recorded its network's config, and config.json in %s is "
            "not that of a standard DINOv2. If it has been edited since training, train again.",
            source,
        )
    try:
        return Network(load_weights(checkpoint), layers, quantised)
    except (KeyError, ValueError) as error:
        raise UserError(f"The network in {key}={source} is incomplete: {error}") from error
