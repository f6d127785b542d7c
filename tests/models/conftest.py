import cv2
import numpy as np
import pytest

from coilbench.datasets.generated.demo import scribbles
from coilbench.inference.decision import Decision
from coilbench.vision.compositing import Cutout, finished, over


class Stage:
    """Plants the toys' views in scenes."""

    def __init__(self, toys):
        self.greys = {
            label: [cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in views]
            for label, views in toys.items()
        }
        self.labels = list(toys)

    def views(self, indices=(0,)):
        return (
            [self.greys[label][n] for label in self.labels for n in indices],
            [label for label in self.labels for _ in indices],
        )

    def scene(self, objects, background=0, shape=(200, 260), seed=0):
        """A grey scene and its poses. An object is (label, view, x, y, scale, angle)."""
        rng = np.random.default_rng(seed)
        scene = scribbles(shape, rng) if background is None else np.full(shape, background, "f4")
        poses = []
        for label, view, *place in objects:
            cutout = Cutout.of(self.greys[label][view], 8)
            poses.append(cutout.pose(*place))
            scene = over(scene, cutout.placed(shape, poses[-1]))
        return finished(scene).pixels, poses

    def training_scenes(self, count, background, turned, views=(0,)):
        """Unsegmented scenes of each toy, their labels and their angles."""
        rng, rows = np.random.default_rng(1), []
        for label in self.labels:
            for n in range(count):
                place = *rng.uniform(60, 100, 2), rng.uniform(0.7, 1), rng.uniform(0, 360) * turned
                objects = [(label, views[n % len(views)], *place)]
                rows.append(
                    (
                        self.scene(objects, background, (160, 160), len(rows) + 100)[0],
                        label,
                        place[3],
                    )
                )
        return zip(*rows, strict=True)

    @staticmethod
    def answers(model, scenes, **counts):
        decision = Decision(model.usual_confidence(), **counts)
        return [decision.answers(candidates) for candidates in model.detect(scenes)]

    @staticmethod
    def assert_found(found, label, pose, pixels=3.0, angle=True):
        assert found.label == label
        assert found.pose.distance(pose) < pixels
        assert found.pose.size == pytest.approx(pose.size, rel=pixels / 40)
        assert not angle or abs((found.pose.angle - pose.angle + 180) % 360 - 180) < pixels


@pytest.fixture(scope="session")
def stage(toys):
    return Stage(toys)
