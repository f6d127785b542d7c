"""Writing predictions as CSV, as JSON Lines, as a COCO dataset, or as counts."""

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

from natsort import natsorted
from PIL import Image

from coilbench.checks.errors import UserError
from coilbench.cli.prediction.batches import ImagePrediction
from coilbench.cli.prediction.destination import unused_path
from coilbench.cli.prediction.inputs import InputFile
from coilbench.io.files import atomic_write, csv_text, relative_path
from coilbench.picture import Box
from coilbench.runs.predictions import detection_cells
from coilbench.vision.rle import rle_area

VIDEO_COLUMNS = ("frame", "time")


class PredictionWriter:
    """The base of the output formats. A writer never seeks, as its stream may be a pipe."""

    def __init__(self, stream: IO[bytes], columns: Sequence[str]) -> None:
        self.stream, self.columns = stream, columns

    def check(self, source: InputFile) -> None:
        """Raise a `UserError` if the output cannot hold this input's predictions."""

    def write(self, prediction: ImagePrediction) -> None:
        """Append the objects of one image or frame."""
        raise NotImplementedError

    def close(self) -> None:
        """Make what was written a valid file. This is also called after an interruption."""


class CsvWriter(PredictionWriter):
    """Writes a header, and then a row for each object."""

    def __init__(self, stream: IO[bytes], columns: Sequence[str]) -> None:
        super().__init__(stream, columns)
        self._write_rows([columns])

    def check(self, source: InputFile) -> None:
        if source.is_video and "frame" not in self.columns:
            raise UserError(
                f"{source.name} is a video, but the CSV header was written without frame and time. "
                "Give --every 1 to have those columns from the start."
            )

    def write(self, prediction: ImagePrediction) -> None:
        self._write_rows([[row.get(c, "") for c in self.columns] for row in _rows(prediction)])

    def _write_rows(self, rows: Sequence[Sequence[object]]) -> None:
        self.stream.write(csv_text(rows).encode(errors="surrogateescape"))


class CountsWriter(CsvWriter):
    """Writes a row for each class that an image or a frame has, or one with a count of 0.

    by_track : whether a video gets one set of rows, which count its distinct objects
    """

    def __init__(self, stream: IO[bytes], columns: Sequence[str], by_track: bool) -> None:
        super().__init__(stream, columns)
        self.by_track = by_track
        self._video: str | None = None
        self._labels: dict[int | None, str] = {}  # of that video's tracks

    def check(self, source: InputFile) -> None:
        if not self.by_track:
            super().check(source)

    def write(self, prediction: ImagePrediction) -> None:
        frame, name = prediction.frame, prediction.source.name
        if not (frame and frame.number):
            self.close()
        if frame and self.by_track:
            self._video = name
            self._labels |= {each.track: each.label for each in prediction.objects}
        else:
            labels = (each.label for each in prediction.objects)
            self._write_counts({"image": name, **_frame_cells(prediction)}, labels)

    def close(self) -> None:
        if self._video is not None:
            self._write_counts({"image": self._video}, self._labels.values())
        self._video, self._labels = None, {}

    def _write_counts(self, shared: dict[str, object], labels: Iterable[str]) -> None:
        counts = natsorted(Counter(labels).items()) or [("", 0)]
        rows = (shared | {"class": label, "count": count} for label, count in counts)
        self._write_rows([[row.get(column, "") for column in self.columns] for row in rows])


class JsonLinesWriter(PredictionWriter):
    """Writes a JSON object for each row that the CSV would have, with null for an empty cell."""

    def write(self, prediction: ImagePrediction) -> None:
        columns = [*self.columns, *_frame_cells(prediction)]
        for row in _rows(prediction):
            self.stream.write(_json({column: row.get(column) for column in columns}) + b"\n")


class CocoWriter(PredictionWriter):
    """Streams a COCO dataset, so that memory does not grow with the number of images.

    The `images` list is written as the images arrive. The `annotations` wait in a temporary file
    until `close`.

    classes : the names of the categories
    path : the output file, from whose folder the images are named; None for a pipe
    """

    def __init__(self, stream: IO[bytes], classes: Sequence[str], path: Path | None) -> None:
        super().__init__(stream, ())
        self.path, self.class_ids = path, {name: n for n, name in enumerate(classes, 1)}
        self._annotations = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._listed_files: set[str] = set()
        self._n_images = self._n_annotations = 0
        categories = [{"id": n, "name": c, "supercategory": ""} for c, n in self.class_ids.items()]
        info = {"description": "Model-labelled by coilbench"}
        head = _json({"info": info, "licenses": [], "categories": categories})
        stream.write(head.removesuffix(b"}") + b',\n"images": [')

    def check(self, source: InputFile) -> None:
        if source.is_video and self.path is None:
            raise UserError(
                f"{source.name} is a video, and its frames must be saved as images beside the COCO "
                "file. Give --output FILE."
            )

    def write(self, prediction: ImagePrediction) -> None:
        file = self._save_frame(prediction) if prediction.frame else prediction.source.path
        if prediction.frame is None:
            if os.path.realpath(file) in self._listed_files:  # a dataset lists an image once
                return
            self._listed_files.add(os.path.realpath(file))
        self._n_images += 1
        image_id, (width, height) = self._n_images, prediction.extent
        image = {"id": image_id, "file_name": self._name(file), "width": width, "height": height}
        _append_record(self.stream, image | _frame_cells(prediction))
        for found in prediction.objects:
            box = found.box or Box(0, 0, width, height)  # a classifier labels the whole image
            if box.width and box.height:
                self._n_annotations += 1
                ids = {"id": self._n_annotations, "image_id": image_id}
                ids["category_id"] = self.class_ids[found.label]
                annotation = {**ids, **_box_fields(box), "score": found.confidence}
                if rle := found.segmentation:
                    annotation |= {"segmentation": rle, "area": rle_area(rle)}
                if found.track is not None:
                    annotation["track_id"] = found.track
                _append_record(self._annotations, annotation)

    def close(self) -> None:
        with self._annotations:
            self.stream.write(b'\n],\n"annotations": [')
            self._annotations.seek(0)
            shutil.copyfileobj(self._annotations, self.stream)
            self.stream.write(b"\n]}\n")

    def _name(self, file: Path) -> str:
        """An image's `file_name`: its path from the output's folder."""
        if self.path is None:
            return file.as_posix()
        start, folder = self.path.parent, file.parent
        if not Path(os.path.abspath(folder)).is_relative_to(os.path.abspath(start)):  # noqa: PTH100
            # The path will contain "..", which does not lead back out of a symbolic link.
            start, folder = start.resolve(), folder.resolve()
        return relative_path(folder / file.name, start)

    def _save_frame(self, prediction: ImagePrediction) -> Path:
        """Save a frame as JPEG, and return its path. Each video gets a new folder."""
        assert self.path and prediction.frame
        video, frame = prediction.source.path.stem, prediction.frame
        if frame.number == 0:
            self._folder = unused_path(self.path.parent, f"{video}-frames", "", os.path.lexists)
        target = self._folder / f"{video}-{frame.number:06}.jpg"
        with atomic_write(target) as file:
            Image.fromarray(frame.pixels).save(file, "JPEG", quality=95)
        return target


def _rows(prediction: ImagePrediction) -> list[dict[str, object]]:
    """A row for each ranked class of each object. With no object, one row names the image."""
    shared = {"image": prediction.source.name, **_frame_cells(prediction)}
    rows = [
        {**shared, **detection_cells(ranked), "object": number, "rank": rank}
        | {"track": ranked.track, "segmentation": ranked.segmentation}
        for number, found in enumerate(prediction.objects, 1)
        for rank, ranked in enumerate((found, *found.rivals), 1)
    ]
    return rows or [shared]


def _frame_cells(prediction: ImagePrediction) -> dict[str, object]:
    """The `VIDEO_COLUMNS` of a frame. A still image has none."""
    frame = prediction.frame
    return {"frame": frame.number, "time": round(frame.time, 6)} if frame else {}


def _box_fields(box: Box) -> dict[str, object]:
    bbox = [round(float(value), 1) for value in (box.left, box.top, box.width, box.height)]
    return {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "segmentation": [], "iscrowd": 0}


def _append_record(stream: IO[bytes], record: dict[str, Any]) -> None:
    """Append to an unclosed JSON list, in which the first record has the id 1."""
    stream.write((b",\n" if record["id"] > 1 else b"\n") + _json(record))


def _json(value: dict[str, Any]) -> bytes:
    """Encode as UTF-8. An invalid byte in a file name becomes an escape that Python reads back."""
    return json.dumps(value, ensure_ascii=False, default=float).encode(errors="backslashreplace")
