"""OWL-ViT (Minderer et al., 2022) with image queries: the rival of holistic_dino on real photos."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import cv2
import numpy as np

from coilbench.backbones.hub import fetch_file
from coilbench.compute.parallel import core_count
from coilbench.models.base import Model
from coilbench.picture import Array, Box, Detection, Picture
from coilbench.vision.boxes import box_iou

SOURCE = "google/owlvit-base-patch32"
_FILES = (
    *("config.json", "model.safetensors", "preprocessor_config.json"),
    *("tokenizer_config.json", "special_tokens_map.json", "vocab.json", "merges.txt"),
)

_MARGIN = 0.25  # of a reference's longer side, in grey around it
_NEAR_BEST = 0.8  # of the best overlap with the object, for a box that may give the query
_CANDIDATES, _REPEAT = 100, 0.3


class OwlVit(Model):
    """Each reference is embedded once, and a scene once for all the queries, on all the cores.

    As in the paper, a reference's query comes from the box on the object that is least like the
    others, and a class's query is the mean of its references'.
    """

    takes = "images"
    sees_colour = True
    counts_objects = True

    def fit(self, X: Sequence[Picture], y: Any) -> Self:
        codes, queries = self._classes(np.asarray(y)), np.array(list(map(_query, X)))
        self.queries_ = np.array([queries[codes == c].mean(0) for c in range(len(self.classes_))])
        return self

    def detect(self, X: Sequence[Picture], top: int = 1) -> list[list[Detection]]:
        return list(map(self._find, X))

    def _find(self, picture: Picture) -> list[Detection]:
        boxes, _, logits = _read(picture.rgb, self.queries_)
        scores, labels = logits.max(axis=1), self.classes_[logits.argmax(axis=1)]
        extents = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        kept = cv2.dnn.NMSBoxes(extents, scores - scores.min() + 1, 0, _REPEAT)[:_CANDIDATES]
        # Image queries saturate the model's own sigmoid, which would tie the best candidates.
        chances = 0.5 + np.arctan(scores / 10) / np.pi
        return [
            Detection(str(labels[i]), scores[i], confidence=chances[i], box=Box(*boxes[i].tolist()))
            for i in kept
        ]


@cache
def _network() -> tuple[Any, Any]:
    """We fetch the files: transformers would send a session id, even with its telemetry off."""
    from transformers import OwlViTForObjectDetection, OwlViTProcessor

    snapshot = fetch_file(SOURCE, _FILES[0]).parent  # the cache names this folder after its commit
    for name in _FILES[1:]:
        fetch_file(SOURCE, name, revision=snapshot.name)
    processor = OwlViTProcessor.from_pretrained(snapshot)
    return processor, OwlViTForObjectDetection.from_pretrained(snapshot)


def _read(pixels: Array, queries: Array | None = None) -> tuple[Array, Array, Array]:
    """For each token: its box in pixels, its embedding, and its logit for each query."""
    import torch

    torch.set_num_threads(core_count(None))
    processor, network = _network()
    with torch.inference_mode():
        given = processor(images=pixels, return_tensors="pt")["pixel_values"]
        grid = network.image_embedder(pixel_values=given)[0]
        tokens = grid.flatten(1, 2)
        asked = None if queries is None else torch.from_numpy(queries)[None]
        logits, embeddings = (each[0].numpy() for each in network.class_predictor(tokens, asked))
        middles, extents = np.hsplit(network.box_predictor(tokens, grid)[0].numpy(), 2)
    boxes = np.hstack([middles - extents / 2, middles + extents / 2])
    return boxes * np.tile(pixels.shape[1::-1], 2), embeddings, logits.astype(float)


def _query(picture: Picture) -> Array:
    height, width = picture.pixels.shape[:2]
    side = round((1 + 2 * _MARGIN) * max(height, width))
    left, top, square = (side - width) // 2, (side - height) // 2, np.full((side, side, 3), 128)
    shown = True if picture.visible is None else picture.visible[..., None]
    np.copyto(square[top : top + height, left : left + width], picture.rgb, where=shown)
    boxes, embeddings, _ = _read(square.astype(np.uint8))
    fits = box_iou(np.array([[left, top, left + width, top + height]]), boxes)[0]
    near = embeddings[fits >= _NEAR_BEST * fits.max()]
    query = near[(near @ embeddings.mean(axis=0)).argmin()]
    return query / np.linalg.norm(query)
