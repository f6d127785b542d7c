"""`predict`'s answers as CSV, as JSON Lines, or as a COCO dataset."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from PIL import Image

from coilbench.checks.errors import UserError
from coilbench.cli.inputs import Answered, Input
from coilbench.io.files import atomic, csv_text, relative_path
from coilbench.picture import Box
from coilbench.runs.predictions import detection_cells

VIDEO_COLUMNS = ("frame", "time")


class Format:
    """Writes to a stream that may be a pipe. After `close`, what was written is whole."""

    def __init__(self, stream: IO[bytes], columns: Sequence[str]) -> None:
        self.stream, self.columns = stream, columns

    def check(self, source: Input) -> None:
        """Refuse an input that this output has no place for."""

    def write(self, answered: Answered) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


class Csv(Format):
    def __init__(self, stream: IO[bytes], columns: Sequence[str]) -> None:
        super().__init__(stream, columns)
        self._write([columns])

    def check(self, source: Input) -> None:
        if source.is_video and VIDEO_COLUMNS[0] not in self.columns:
            raise UserError(
                f"{source.name} is a video, and the rows have begun without frame and time. "
                "Give --every 1 to have those columns from the start."
            )

    def write(self, answered: Answered) -> None:
        self._write([[row.get(c, "") for c in self.columns] for row in _rows(answered)])

    def _write(self, rows: Sequence[Sequence[object]]) -> None:
        self.stream.write(csv_text(rows).encode(errors="surrogateescape"))


class JsonLines(Format):
    """An object for each row of the CSV, with null for an empty cell."""

    def write(self, answered: Answered) -> None:
        columns = [*self.columns, *(VIDEO_COLUMNS if answered.frame else ())]
        for row in _rows(answered):
            self.stream.write(_json({column: row.get(column) for column in columns}) + b"\n")


class Coco(Format):
    """The images go out as they come, and the annotations wait in a temporary file.

    path : of the file, from whose folder the images are named; None for standard output
    """

    def __init__(self, stream: IO[bytes], classes: Sequence[str], path: Path | None) -> None:
        super().__init__(stream, ())
        self.path, self.ids = path, {label: number for number, label in enumerate(classes, 1)}
        self._waiting = tempfile.TemporaryFile()  # noqa: SIM115 (`close` does)
        self._files: set[str] = set()
        self._images = self._annotations = 0
        head = {
            "info": {"description": "Model-labelled by coilbench"},
            "licenses": [],
            "categories": [{"id": n, "name": c, "supercategory": ""} for c, n in self.ids.items()],
        }
        stream.write(_json(head)[:-1] + b',\n"images": [')

    def check(self, source: Input) -> None:
        if source.is_video and self.path is None:
            raise UserError(
                f"{source.name} is a video, whose frames a COCO file needs as images beside it. "
                "Give --output FILE."
            )

    def write(self, answered: Answered) -> None:
        file = self._saved_frame(answered) if answered.frame else answered.source.path
        if answered.frame is None:
            if os.path.realpath(file) in self._files:  # a dataset lists an image once
                return
            self._files.add(os.path.realpath(file))
        self._images += 1
        image = {"id": self._images, "file_name": self._name(file)}
        image |= dict(zip(("width", "height"), answered.extent, strict=True)) | _timing(answered)
        _append(self.stream, image)
        for found in answered.objects:
            box = found.box or Box(0, 0, *answered.extent)
            if box.width and box.height:
                self._annotations += 1
                ids = {"id": self._annotations, "image_id": self._images}
                ids["category_id"] = self.ids[found.label]
                _append(self._waiting, {**ids, **_shape(box), "score": found.confidence})

    def close(self) -> None:
        with self._waiting:
            self.stream.write(b'\n],\n"annotations": [')
            self._waiting.seek(0)
            shutil.copyfileobj(self._waiting, self.stream)
            self.stream.write(b"\n]}\n")

    def _name(self, file: Path) -> str:
        if self.path is None:
            return file.as_posix()
        start, folder = self.path.parent, file.parent
        if not Path(os.path.abspath(folder)).is_relative_to(os.path.abspath(start)):  # noqa: PTH100
            start, folder = start.resolve(), folder.resolve()  # ".." does not lead back over a link
        return relative_path(folder / file.name, start)

    def _saved_frame(self, answered: Answered) -> Path:
        """In a folder of its video's, which was not there before."""
        assert self.path and answered.frame
        if answered.frame.number == 0:
            stem, copy = f"{answered.source.path.stem}-frames", 1
            self._folder = self.path.with_name(stem)
            while os.path.lexists(self._folder):
                copy += 1
                self._folder = self.path.with_name(f"{stem}-{copy}")
        target = self._folder / f"{answered.source.path.stem}-{answered.frame.number:06}.jpg"
        with atomic(target) as file:
            Image.fromarray(answered.frame.pixels).save(file, "JPEG", quality=95)
        return target


def _rows(answered: Answered) -> list[dict[str, object]]:
    """One for each class of each object, or one that names only the image."""
    shared = {"image": answered.source.name, **_timing(answered)}
    rows = [
        {**shared, **detection_cells(each), "object": number, "rank": rank}
        for number, found in enumerate(answered.objects, 1)
        for rank, each in enumerate((found, *found.rivals), 1)
    ]
    return rows or [shared]


def _timing(answered: Answered) -> dict[str, object]:
    frame = answered.frame
    return {"frame": frame.number, "time": round(frame.time, 6)} if frame else {}


def _shape(box: Box) -> dict[str, object]:
    bbox = [round(float(value), 1) for value in (box.left, box.top, box.width, box.height)]
    return {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "segmentation": [], "iscrowd": 0}


def _append(stream: IO[bytes], record: dict[str, Any]) -> None:
    """Add to a JSON list whose ids count from 1."""
    stream.write((b",\n" if record["id"] > 1 else b"\n") + _json(record))


def _json(value: dict[str, Any]) -> bytes:
    """A byte of a file's name that is not UTF-8 becomes an escape, which Python reads back."""
    return json.dumps(value, ensure_ascii=False, default=float).encode(errors="backslashreplace")
