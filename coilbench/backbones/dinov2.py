"""DINOv2 (Oquab et al., 2023) on ONNX Runtime."""

import logging
from collections.abc import Sequence

import cv2
import numpy as np

from coilbench.backbones.base import Backbone
from coilbench.backbones.runtime import one_thread_session
from coilbench.backbones.weights import Checkpoint, find_checkpoint
from coilbench.checks.errors import UserError
from coilbench.compute.parallel import Memo
from coilbench.picture import Array

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255

log = logging.getLogger(__name__)


class Dinov2Backbone(Backbone):
    """DINOv2, cut off after the deepest of `layers`. Each call of `embed` uses one thread.

    NumPy embeds the patches and adds their positions. ONNX Runtime runs the transformer blocks.

    layers : counted from 1, or from the end where negative
    quantised : use 8-bit matrix products, which are faster on most processors
    """

    patch_size = 14

    def __init__(self, checkpoint: Checkpoint, layers: Sequence[int], quantised: bool) -> None:
        from coilbench.backbones.graph import build_graph

        weights, config = checkpoint.load_weights(), checkpoint.config
        if weights["layernorm.weight"].size != config["hidden_size"]:
            raise ValueError("the hidden_size in config.json is not that of the weights")
        self.layers = tuple(n if n > 0 else config["num_hidden_layers"] + 1 + n for n in layers)
        projection = weights["embeddings.patch_embeddings.projection.weight"]
        self._projection = projection.transpose(2, 3, 1, 0).reshape(self.patch_size**2 * 3, -1)
        self._bias = weights["embeddings.patch_embeddings.projection.bias"]
        self._positions = weights["embeddings.position_embeddings"][0]
        self._class_token = weights["embeddings.cls_token"][0] + self._positions[:1]
        self._cached_positions = Memo(self._resampled_positions)
        self._session = one_thread_session(build_graph(weights, config, self.layers, quantised))

    def embed(self, images: Sequence[Array] | Array) -> Array:
        # Dynamic quantisation takes one scale for its whole input, so images that shared a run of
        # the graph would change each other's tokens.
        inputs = ({"tokens": self._input_tokens(image)[None]} for image in images)
        return np.array([np.concatenate(self._session.run(None, each)) for each in inputs])

    def _input_tokens(self, image: Array) -> Array:
        """(1 + rows × columns, width): the input of the first transformer block."""
        side = self.patch_size
        rows, columns = (length // side for length in image.shape[:2])
        values = (image[: rows * side, : columns * side] - _IMAGENET_MEAN) / _IMAGENET_STD
        patches = values.reshape(rows, side, columns, side * 3).swapaxes(1, 2)
        embedded = patches.reshape(rows * columns, -1) @ self._projection
        return np.vstack([self._class_token, embedded + self._cached_positions(rows, columns)])

    def _resampled_positions(self, rows: int, columns: int) -> Array:
        """The position embeddings, resampled to this grid, plus the patch projection's bias."""
        side = round((len(self._positions) - 1) ** 0.5)
        planes = self._positions[1:].T.reshape(-1, side, side)
        resampled = [cv2.resize(p, (columns, rows), interpolation=cv2.INTER_CUBIC) for p in planes]
        return np.reshape(resampled, (len(planes), -1)).T + self._bias


def load_backbone(
    source: str, key: str, layers: tuple[int, ...], quantised: bool, digest: str | None = None
) -> Backbone:
    """Load a DINOv2 backbone, or return the one that this process has already loaded.

    source : a folder with the checkpoint, or a model's name on the Hugging Face hub
    key : the config key that holds `source`, for error messages
    layers, quantised : as in `Dinov2Backbone`
    digest : the `Checkpoint.digest` that the files must have; None accepts them as they are
    """
    return _load_once(source, key, layers, quantised, digest or find_checkpoint(source, key).digest)


@Memo
def _load_once(
    source: str, key: str, layers: tuple[int, ...], quantised: bool, digest: str
) -> Backbone:
    checkpoint = find_checkpoint(source, key)
    if digest not in (checkpoint.digest, checkpoint.sha256):  # older runs hold only the SHA-256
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
        return Dinov2Backbone(checkpoint, layers, quantised)
    except (KeyError, ValueError) as error:
        raise UserError(f"The network in {key}={source} is incomplete: {error}") from error
