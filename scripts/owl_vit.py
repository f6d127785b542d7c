"""OWL-ViT (Minderer et al., 2022) with image queries: a baseline for holistic_dino."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from coilbench.backbones.hub import fetch_file
from coilbench.compute.parallel import core_count
from coilbench.models.base import Model
from coilbench.picture import Array, Box, Detection, Picture
from coilbench.vision.boxes import box_iou, non_max_suppression

SOURCE = "google/owlvit-base-patch32"
_FILES = (
    *("config.json", "model.safetensors", "preprocessor_config.json"),
    *("tokenizer_config.json", "special_tokens_map.json", "vocab.json", "merges.txt"),
)

_MARGIN = 0.25  # the grey padding around a reference, as a fraction of its longer side
_MIN_RELATIVE_IOU = 0.8  # a box may give the query if its IoU is this fraction of the best
_MAX_CANDIDATES, _NMS_IOU = 100, 0.3


class OwlVit(Model):
    """One-shot detection with OWL-ViT. A scene is embedded once for all classes, on all the cores.

    As in the paper, a reference's query is the embedding of one of the predicted boxes on its
    object: the one least similar to the image's mean embedding. A class's query is the mean of its
    references' queries.
    """

    takes = "images"
    sees_colour = True
    counts_objects = True

    def fit(self, X: Sequence[Picture], y: Any) -> Self:
        class_ids, queries = self._classes(np.asarray(y)), np.array(list(map(_query_embedding, X)))
        classes = range(len(self.classes_))
        self.queries_ = np.array([queries[class_ids == each].mean(axis=0) for each in classes])
        return self

    def detect(self, X: Sequence[Picture], top: int = 1) -> list[list[Detection]]:
        return list(map(self._find, X))

    def _find(self, picture: Picture) -> list[Detection]:
        boxes, _, logits = _forward(picture.rgb, self.queries_)
        scores, labels = logits.max(axis=1), self.classes_[logits.argmax(axis=1)]
        kept = non_max_suppression(boxes, scores, _NMS_IOU)[:_MAX_CANDIDATES]
        # Image queries saturate the model's own sigmoid, which would tie the best candidates.
        confidences = 0.5 + np.arctan(scores / 10) / np.pi
        return [
            Detection(
                str(labels[i]), scores[i], confidence=confidences[i], box=Box(*boxes[i].tolist())
            )
            for i in kept
        ]


@cache
def _load_model() -> tuple[Any, Any]:
    """Download with `fetch_file`: transformers sends a session id even with its telemetry off."""
    from transformers import OwlViTForObjectDetection, OwlViTProcessor

    snapshot = fetch_file(SOURCE, _FILES[0]).parent  # the cache names this folder after its commit
    for name in _FILES[1:]:
        fetch_file(SOURCE, name, revision=snapshot.name)
    processor = OwlViTProcessor.from_pretrained(snapshot)
    return processor, OwlViTForObjectDetection.from_pretrained(snapshot)


def _forward(pixels: Array, queries: Array | None = None) -> tuple[Array, Array, Array]:
    """Return, for each token, its box in pixels, its embedding, and its logit for each query."""
    import torch

    torch.set_num_threads(core_count(None))
    processor, model = _load_model()
    with torch.inference_mode():
        inputs = processor(images=pixels, return_tensors="pt")["pixel_values"]
        grid = model.image_embedder(pixel_values=inputs)[0]
        tokens = grid.flatten(1, 2)
        query_batch = None if queries is None else torch.from_numpy(queries)[None]
        logits, embeddings = (
            each[0].numpy() for each in model.class_predictor(tokens, query_batch)
        )
        centres, sizes = np.hsplit(model.box_predictor(tokens, grid)[0].numpy(), 2)
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return boxes * np.tile(pixels.shape[1::-1], 2), embeddings, logits.astype(float)


def _query_embedding(picture: Picture) -> Array:
    height, width = picture.pixels.shape[:2]
    side = round((1 + 2 * _MARGIN) * max(height, width))
    left, top, square = (side - width) // 2, (side - height) // 2, np.full((side, side, 3), 128)
    visible = True if picture.visible is None else picture.visible[..., None]
    np.copyto(square[top : top + height, left : left + width], picture.rgb, where=visible)
    boxes, embeddings, _ = _forward(square.astype(np.uint8))
    ious = box_iou(np.array([[left, top, left + width, top + height]]), boxes)[0]
    near = embeddings[ious >= _MIN_RELATIVE_IOU * ious.max()]
    query = near[(near @ embeddings.mean(axis=0)).argmin()]
    return query / np.linalg.norm(query)
