"""Make docs/demo.png: the detections of holistic_robust in a cluttered scene of demo objects."""

from pathlib import Path

import numpy as np

from coilbench.datasets.generated.demo import Demo, scribbles
from coilbench.datasets.generated.scenes import BackgroundSource, Foreground, SceneGenerator
from coilbench.inference.decision import Decision
from coilbench.models.robust.model import HolisticRobust
from coilbench.reports.draw import draw_detections

# For each object in the scene: the index of its test view, and its x, y, scale and angle.
POSES = {3: (110, 125, 1.2, 25), 90: (340, 100, 1.0, 200), 170: (560, 140, 1.3, 310)}


def main() -> None:
    data = Demo().load(Path(), 0)
    model = HolisticRobust().fit(
        [s.image.read() for s in data.train], [s.label for s in data.train]
    )
    foregrounds = {index: Foreground.of(data.test[index], threshold=8) for index in POSES}
    objects = [
        (foreground, foreground.cutout.pose(*POSES[index]))
        for index, foreground in foregrounds.items()
    ]
    generator = SceneGenerator((250, 680), [BackgroundSource(scribbles, "scribbles")])
    scene = generator.scene("", objects, np.random.default_rng(0)).image.read()
    detections = Decision(model.usual_confidence()).answers(model.detect([scene])[0])
    picture = draw_detections(scene, detections, rotated=True)
    picture.save(Path(__file__).parents[1] / "docs" / "demo.png", optimize=True)


if __name__ == "__main__":
    main()
