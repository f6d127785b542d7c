"""The benchmark of `predict --track`, on clips that are composed from real photos."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from composed_clips import Mover, clip_frames, idf1, write_clip
from measure import Figure, coilbench

from coilbench.datasets.images import ImageFile, find_images
from coilbench.picture import Array, Box, Detection
from coilbench.vision.resizing import rescale

# A collection, the index of its scene, and the classes of two cut-outs that cross.
CLIPS = ("tabletop", 40, ("can_fanta", "juice_box_green")), ("linemod", 30, ("duck", "duck"))
FRAMES = 100

_LONG_FRAMES = 600
_MOVER_SIDE = 90  # pixels


def tracking(data_dir: Path) -> Iterator[Figure]:
    """Compare the default key frames with detecting in every frame, and time a longer clip."""
    for name, index, labels in CLIPS:
        with tempfile.TemporaryDirectory() as scratch:
            run, short, long = (Path(scratch, each) for each in ("run", "short.mp4", "long.mp4"))
            train = f"dataset.train={data_dir / 'real' / name / 'train'}"
            settings = "dataset=folder", "dataset.test_share=0", f"output_dir={run}"
            coilbench("run", "model=holistic_dino", train, *settings)
            scene, movers = clip_parts(data_dir / "real" / name, index, labels)
            write_clip(short, clip_frames(scene, movers, FRAMES))
            write_clip(long, clip_frames(scene, movers, _LONG_FRAMES))
            rows = [Path(scratch, f"{number}.csv") for number in range(3)]
            coilbench("predict", run, short, "--track", "--key-frames", 1, "--output", rows[0])
            brief = coilbench("predict", run, short, "--track", "--output", rows[1])
            usage = coilbench("predict", run, long, "--track", "--output", rows[2])
            true, found = map(_tracks, rows[:2])
        what = f"A composed 640 × 480 clip of {name}"
        counts = [len({each.track for frame in side for each in frame}) for side in (found, true)]
        detail = f"{counts[0]} and {counts[1]} tracks in {FRAMES} frames"
        yield Figure(f"{what}: IDF1 against every frame", idf1(true, found), detail, least=0.9)
        detail = f"{_LONG_FRAMES} frames, with the command's start"
        yield Figure(f"{what}: frames a second", _LONG_FRAMES / usage.seconds, detail, least=15)
        detail = f"{usage.gigabytes:.2f} GB and {brief.gigabytes:.2f} GB"
        growth = usage.gigabytes / brief.gigabytes
        yield Figure(f"{what}: memory, over that of {FRAMES} frames", growth, detail, most=1.2)


def clip_parts(folder: Path, index: int, labels: tuple[str, str]) -> tuple[Array, list[Mover]]:
    """A collection's scene, and two of its cut-outs, which enter, cross and leave."""
    images = []
    for number, label in enumerate(labels):
        picture = ImageFile(find_images(folder / "train" / label)[number]).read()
        assert picture.alpha is not None
        rgba = np.dstack([picture.rgb, picture.alpha])
        images.append(rescale(rgba, _MOVER_SIDE / max(rgba.shape[:2])))
    scene = ImageFile(find_images(folder / "scenes")[index]).read().rgb
    return scene, [Mover(images[0], (0, 330), (7, -0.6)), Mover(images[1], (690, 290), (-7, 0.3))]


def _tracks(path: Path) -> list[list[Detection]]:
    """Each frame's detections in the CSV of `predict --track`."""
    frames: list[list[Detection]] = [[] for _ in range(FRAMES)]
    for row in pd.read_csv(path).dropna(subset="track").to_dict("records"):
        box = Box(*(row[name] for name in Box._fields))
        frames[row["frame"]].append(Detection(row["predicted"], box=box, track=int(row["track"])))
    return frames
