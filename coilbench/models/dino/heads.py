"""The two trained networks, on ONNX Runtime. Neither knows any class: both only see comparisons.

`make head` trains them; scripts/head_training/networks.py has their layers.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from coilbench.backbones.runtime import one_thread_session
from coilbench.picture import Array


class TokenVotes(NamedTuple):
    """What the proposal head predicts at each token of a level. Each is (rows, columns, …).

    objectness : the probability that the token lies on an object of the gallery
    offsets : (…, 4), from its centre to the left, top, right and bottom of that object, in tokens
    ious : the expected IoU of that box with the true one, which includes occluded parts
    axes : (…, 2), the object's main axis; see axes.py
    """

    objectness: Array
    offsets: Array
    ious: Array
    axes: Array


class Verdict(NamedTuple):
    """What the verification head predicts for a crop and a template.

    same_object : the log odds that `box` holds the template's object
    same_kind : the log odds that it holds that object or a look-alike of it
    iou : the log odds of the expected IoU of `box` with the true one, if it does
    box : (4,), the object's whole box, in the crop's box coordinates
    mask : (crop tokens,), the log odds that each token shows a visible part of the object
    """

    same_object: float
    same_kind: float
    iou: float
    box: Array
    mask: Array


class ProposalHead:
    """A convolutional network over a level of the pyramid."""

    def __init__(self, path: Path) -> None:
        self._session = one_thread_session(path.read_bytes())

    def __call__(self, tokens: Array, features: Array) -> TokenVotes:
        """Run it on a level's early tokens and its `Scan.features`."""
        inputs = {"tokens": tokens[None], "features": features[None]}
        return TokenVotes(*(each[0] for each in self._session.run(None, inputs)))


class VerificationHead:
    """A network over the set of matched tokens of a crop and a template."""

    def __init__(self, path: Path) -> None:
        self._session = one_thread_session(path.read_bytes())

    def __call__(self, tokens: Array, token_features: Array, pair_features: Array) -> Verdict:
        """Run it on a crop's tokens, and the features of its `Comparison` with a template."""
        of_crop, of_template = np.split(token_features, [len(tokens)])
        inputs = {"tokens": tokens, "crop": of_crop, "template": of_template, "pair": pair_features}
        outputs = self._session.run(None, {name: each[None] for name, each in inputs.items()})
        logits, box, mask = (each[0] for each in outputs)
        same_object, same_kind, iou = logits.tolist()
        return Verdict(same_object, same_kind, iou, box, mask)
