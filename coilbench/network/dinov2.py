"""Running DINOv2 (Oquab et al., 2023) on ONNX Runtime."""

from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.errors import UserError
from coilbench.network.weights import Weights, load_weights
from coilbench.parallel import Memo
from coilbench.picture import Array

PATCH = 14
"""The side of a token, in pixels."""

_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


class Network:
    """The network up to the last of `layers`, on one thread. Threads may share it.

    layers : counted from 1, or from the end where negative
    quantised : multiply in 8 bits, which is quicker on most processors
    """

    def __init__(self, weights: Weights, layers: Sequence[int], quantised: bool) -> None:
        import onnxruntime

        from coilbench.network.graph import build

        arrays, depth = weights.arrays, weights.config["num_hidden_layers"]
        self.digest = weights.digest
        projection = arrays["embeddings.patch_embeddings.projection.weight"]
        self._projection = projection.transpose(2, 3, 1, 0).reshape(PATCH * PATCH * 3, -1)
        self._bias = arrays["embeddings.patch_embeddings.projection.bias"]
        self._positions = arrays["embeddings.position_embeddings"][0]
        self._class_token = arrays["embeddings.cls_token"][0] + self._positions[:1]
        self._offsets = Memo(self._grid_offsets)
        onnxruntime.disable_telemetry_events()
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


def _open(source: str, key: str, layers: tuple[int, ...], quantised: bool) -> Network:
    weights = load_weights(source, key)
    try:
        return Network(weights, layers, quantised)
    except (KeyError, ValueError) as error:
        raise UserError(f"The network in {key}={source} is incomplete: {error}") from error


open_network = Memo(_open)
"""`(source, key, layers, quantised)`: each network is loaded once."""
