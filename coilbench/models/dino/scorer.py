"""The scorer, which weighs the evidence for a hypothesis. `make scorer` fits its few weights.

The verification head has only seen synthetic scenes. The scorer is fitted on real photos, so it
calibrates the head's output, and adds a few measurements that hold up well there.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coilbench.io.files import read_json


class HypothesisFeatures(NamedTuple):
    """The measurements for and against one class in one box. `Comparison` defines most of them."""

    same_object: float  # the verification head's log odds
    best_half_score: float
    layout_covariance: float
    early_similarity: float
    identity_similarity: float
    lightness_error: float
    red_green_error: float
    log_inliers: float = 0.0  # of the keypoints' homography


class Scorer(NamedTuple):
    """A linear function from a hypothesis's features to its log odds against the background.

    weights, bias : of that function
    threshold : the default confidence threshold that goes with them
    """

    weights: HypothesisFeatures
    bias: float
    threshold: float

    @classmethod
    def read(cls, path: Path) -> "Scorer":
        """Read the JSON file that `write` wrote."""
        content = read_json(path)
        return cls(HypothesisFeatures(**content["weights"]), content["bias"], content["threshold"])

    def write(self, path: Path) -> None:
        """Write it as JSON, with each weight under its feature's name."""
        content = self._asdict() | {"weights": self.weights._asdict()}
        path.write_text(json.dumps(content, indent=2) + "\n")

    def log_odds(self, features: HypothesisFeatures) -> float:
        """Score one hypothesis."""
        return float(np.dot(features, self.weights) + self.bias)
