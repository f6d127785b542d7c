"""Tasks with look-alikes: a quarter of tabletop's classes is taught, and the rest stay in view."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from coilbench.compute.parallel import evenly_spaced
from coilbench.datasets.base import Data
from coilbench.datasets.checks import classes_of
from coilbench.datasets.real_photos import RealPhotos


def tabletop_quarters(data_dir: Path, taught_scenes: int) -> Iterator[Data]:
    """Tabletop with only every fourth class in its references and boxes, from each offset."""
    data = RealPhotos("tabletop").load(data_dir, 0)
    for offset in range(4):
        labels = sorted(classes_of(data.train))[offset::4]
        scenes = [
            replace(scene, annotations=tuple(a for a in scene.annotations if a.label in labels))
            for scene in data.test
        ]
        taught = evenly_spaced(scenes, taught_scenes)
        references = [each for each in data.train if each.label in labels]
        yield Data(references + taught, [scene for scene in scenes if scene not in taught])
