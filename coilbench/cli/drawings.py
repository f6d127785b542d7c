"""`predict --draw`: each image and video again, with its labels and boxes."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from coilbench.checks.errors import UserError
from coilbench.cli.inputs import Answered, Input
from coilbench.datasets.images import ImageFile, is_drawing
from coilbench.io.files import atomic
from coilbench.io.video import VideoWriter, is_drawn_video
from coilbench.picture import Picture
from coilbench.reports.draw import marked, save_drawing


class Drawings:
    """Writes them under `folder`. A video is finished by the next input, or by `close`.

    upright : whether to draw the upright boxes, as the model's angles are rough
    every : the step between the frames that are drawn
    """

    def __init__(self, folder: Path, bits: int | None, upright: bool, every: int) -> None:
        self.folder, self.bits, self.upright, self.every = folder, bits, upright, every
        self._targets: dict[Input, Path] = {}
        self._taken: set[str] = set()
        self._video = ExitStack()

    def plan(self, inputs: Iterable[Input]) -> None:
        """Choose a file for each: never another's, and never one that is not a drawing."""
        self._targets = {each: self._target(each) for each in inputs}

    def draw(self, answered: Answered) -> None:
        objects, frame, target = answered.objects, answered.frame, self._targets[answered.source]
        if self.upright:
            objects = [replace(each, pose=each.box and each.box.pose()) for each in objects]
        if frame is None:
            picture = ImageFile(answered.source.path, self.bits).read()
            with atomic(target) as file:
                save_drawing(picture, objects, file, target.suffix)
            return
        if frame.number == 0:
            self.close()
            file = self._video.enter_context(atomic(target))
            self._writer = VideoWriter(file, frame.pixels.shape, frame.rate / self.every)
            self._video.enter_context(closing(self._writer))
        self._writer.write(np.asarray(marked(Picture(frame.pixels), objects)), frame.time)

    def close(self) -> None:
        self._video.close()

    def _target(self, source: Input) -> Path:
        below = source.below
        suffix = below.suffix if below.suffix.lower() in (".png", ".jpg", ".jpeg") else ".png"
        suffix, kind, is_ours = (
            (".mp4", "video", is_drawn_video) if source.is_video else (suffix, "image", is_drawing)
        )
        target, copy = self.folder / below.with_suffix(suffix), 1
        while str(target).casefold() in self._taken:
            copy += 1
            target = self.folder / below.with_name(f"{below.stem}-{copy}{suffix}")
        if target.exists() and (target.resolve() == source.path.resolve() or not is_ours(target)):
            raise UserError(f"--draw would overwrite the {kind} {target}. Choose another folder.")
        self._taken.add(str(target).casefold())
        return target
