"""DINOv2's class token as a cue. It needs the `dinov2` extra."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from coilbench.errors import UserError
from coilbench.features.base import Cue
from coilbench.parallel import Memo, ThreadLimit
from coilbench.picture import Array, Picture
from coilbench.settings import Between

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


@dataclass
class Dinov2(Cue):
    """The network's class token, of unit length, for the picture centred in a black square.

    source : a model's name on huggingface.co, or a folder with its files
    side : the square's, a multiple of the network's patch of 14 pixels
    """

    source: str = "facebook/dinov2-small"
    side: Annotated[int, Between(14, 1036)] = 126

    stored_as = "coilbench/dinov2"

    def __post_init__(self) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise UserError(
                "The DINOv2 cue needs PyTorch, which the core install leaves out.\n"
                'In the coilbench checkout, run: pip install ".[dinov2]"'
            )

    def identity(self) -> object:
        files = sorted(Path(self.source).glob("*.safetensors")) + sorted(
            Path(self.source).glob("config.json")
        )
        return vars(self), [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]

    def extract(self, picture: Picture) -> Array:
        return self.extract_batch([picture])[0]

    def extract_batch(self, pictures: Sequence[Picture]) -> Array:
        network = _network(self.source)
        import torch

        squares = np.zeros((len(pictures), self.side, self.side, 3), np.float32)
        for square, picture in zip(squares, pictures, strict=True):
            pixels = picture.resized(self.side).rgb
            top, left = ((self.side - n) // 2 for n in pixels.shape[:2])
            square[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        batch = torch.from_numpy((squares / 255 - _MEAN) / _DEVIATION).permute(0, 3, 1, 2)
        with _one_torch_thread, torch.inference_mode():
            tokens = network(pixel_values=batch).pooler_output.numpy()
        return tokens / np.linalg.norm(tokens, axis=1, keepdims=True)


@ThreadLimit
def _one_torch_thread() -> Callable[[], object]:
    """The runner spreads the batches over the cores."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    return lambda: torch.set_num_threads(before)


def _load(source: str) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    try:  # safetensors alone: a saved run names its source, and must not be able to run code
        return transformers.Dinov2Model.from_pretrained(source, use_safetensors=True).eval()
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the DINOv2 model '{source}': {str(error).splitlines()[0]}\n"
            "Offline, set features.dinov2.source to a folder with its config.json and "
            "model.safetensors."
        ) from error


_network = Memo(_load)
