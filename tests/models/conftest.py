"""The `stage` fixture, which composes test scenes for the detectors."""

import cv2
import numpy as np
import pytest

from coilbench.datasets.generated.demo import scribbles
from coilbench.inference.decision import Decision
from coilbench.vision.compositing import Cutout, alpha_composite, to_picture


class Stage:
    """Pastes grey views of the toy objects into scenes, at known poses."""

    def __init__(self, toys):
        self.greys = {
            label: [cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in views]
            for label, views in toys.items()
        }
        self.labels = list(toys)

    def views(self, indices=(0,)):
        """Training images and their labels: the views at these indices, for each toy."""
        return (
            [self.greys[label][n] for label in self.labels for n in indices],
            [label for label in self.labels for _ in indices],
        )

    def scene(self, objects, background=0, shape=(200, 260), seed=0):
        """A grey scene, and the true pose of each object.

        objects : each is (label, view, x, y, scale, angle)
        background : a grey level, or None for clutter
        """
        rng = np.random.default_rng(seed)
        scene = scribbles(shape, rng) if background is None else np.full(shape, background, "f4")
        poses = []
        for label, view, *place in objects:
            cutout = Cutout.of(self.greys[label][view], 8)
            poses.append(cutout.pose(*place))
            scene = alpha_composite(scene, cutout.placed(shape, poses[-1]))
        return to_picture(scene).pixels, poses

    def training_scenes(self, count, background, turned, views=(0,)):
        """Unsegmented scenes of each toy, their labels and their angles."""
        rng, rows = np.random.default_rng(1), []
        for label in self.labels:
            for n in range(count):
                place = *rng.uniform(60, 100, 2), rng.uniform(0.7, 1), rng.uniform(0, 360) * turned
                objects = [(label, views[n % len(views)], *place)]
                scene, _ = self.scene(objects, background, (160, 160), len(rows) + 100)
                rows.append((scene, label, place[3]))
        return zip(*rows, strict=True)

    @staticmethod
    def answers(model, scenes, **counts):
        """Each scene's detections that pass the model's default threshold."""
        decision = Decision(model.usual_confidence(), **counts)
        return [decision.answers(candidates) for candidates in model.detect(scenes)]

    @staticmethod
    def assert_found(found, label, pose, pixels=3.0, angle=True):
        """Check a detection's label, position, size and angle against the ground truth."""
        assert found.label == label
        assert found.pose.distance(pose) < pixels
        assert found.pose.size == pytest.approx(pose.size, rel=pixels / 40)
        assert not angle or abs((found.pose.angle - pose.angle + 180) % 360 - 180) < pixels


@pytest.fixture(scope="session")
def stage(toys):
    return Stage(toys)
