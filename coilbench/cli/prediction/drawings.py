"""`predict --draw`: saving each image and video again, with its labels and boxes."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from coilbench.checks.errors import UserError
from coilbench.cli.prediction.batches import ImagePrediction
from coilbench.cli.prediction.destination import unused_path
from coilbench.cli.prediction.inputs import InputFile
from coilbench.datasets.images import ImageFile, is_drawing
from coilbench.io.files import atomic_write
from coilbench.io.video import VideoWriter, is_drawn_video
from coilbench.picture import Picture
from coilbench.reports.draw import draw_detections, save_drawing


class Drawings:
    """Writes the drawings under `folder`. Call `plan`, then `draw` for each image, then `close`.

    bits : the bit depth of 16-bit files that state none
    rotated : whether to draw rotated boxes, for a model whose angles are exact
    every : the step between the video frames that are drawn
    """

    def __init__(self, folder: Path, bits: int | None, rotated: bool, every: int) -> None:
        self.folder, self.bits, self.rotated, self.every = folder, bits, rotated, every
        self._targets: dict[InputFile, Path] = {}
        self._taken: set[str] = set()  # case-folded, as some file systems ignore case
        self._open_video = ExitStack()

    def plan(self, inputs: Iterable[InputFile]) -> None:
        """Choose a distinct file for each input. Refuse to replace one that is not a drawing."""
        self._targets = {source: self._choose_target(source) for source in inputs}

    def draw(self, prediction: ImagePrediction) -> None:
        """Save an image with its objects, or append a frame to the video that is being written."""
        objects, frame = prediction.objects, prediction.frame
        target = self._targets[prediction.source]
        if frame is None:
            picture = ImageFile(prediction.source.path, self.bits).read()
            save_drawing(draw_detections(picture, objects, self.rotated), target)
            return
        if frame.number == 0:
            self.close()
            file = self._open_video.enter_context(atomic_write(target))
            self._writer = VideoWriter(file, frame.pixels.shape, frame.rate / self.every)
            self._open_video.enter_context(closing(self._writer))
        drawing = draw_detections(Picture(frame.pixels), objects, self.rotated)
        self._writer.write(np.asarray(drawing), frame.time)

    def close(self) -> None:
        """Finish the video that is being written, if there is one."""
        self._open_video.close()

    def _choose_target(self, source: InputFile) -> Path:
        path = self.folder / source.drawing_path
        suffix = path.suffix if path.suffix.lower() in (".png", ".jpg", ".jpeg") else ".png"
        kind, is_ours = ("video", is_drawn_video) if source.is_video else ("image", is_drawing)
        suffix = ".mp4" if source.is_video else suffix
        target = unused_path(path.parent, path.stem, suffix, self._is_taken)
        if target.exists() and (target.resolve() == source.path.resolve() or not is_ours(target)):
            raise UserError(f"--draw would overwrite the {kind} {target}. Choose another folder.")
        self._taken.add(str(target).casefold())
        return target

    def _is_taken(self, path: Path) -> bool:
        return str(path).casefold() in self._taken
