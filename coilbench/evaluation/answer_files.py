"""Reading a detector's answers from a file, and finding the test image of each.

The file is COCO results, a COCO dataset with scores, or the CSV or JSON Lines of `predict`.
"""

import filecmp
import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from coilbench.annotation import mask_to_rle
from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.csv_rows import BOX_COLUMNS, parse_number, read_rows
from coilbench.datasets.own.formats import common
from coilbench.datasets.own.formats.coco import parse_bbox, parse_segmentation
from coilbench.datasets.own.formats.common import parsing
from coilbench.datasets.own.paths import fold, parse_path
from coilbench.picture import Box, Detection
from coilbench.vision.rle import rle_bbox

log = logging.getLogger(__name__)


class Answers(NamedTuple):
    """The content of a file of answers.

    detections : for each test image, the most confident first
    classes : all that the detector knows, if the file lists them
    """

    detections: list[list[Detection]]
    classes: list[str] | None


class _Record(NamedTuple):
    """An answer as a file states it. Without a `label`, it only names an image."""

    where: str
    image: str
    label: Any = None
    confidence: Any = None
    box: Box | None = None
    segmentation: Any = None


def read_answers(path: Path, test: Sequence[Sample]) -> Answers:
    """Read the answers for these test images. Those for any other image are passed over."""
    if not path.is_file():
        raise UserError(f"--predictions {path} is not a file.")
    classes, suffix = None, path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        records = _table_records(path, list(read_rows(path, ("image", "predicted", "confidence"))))
    elif suffix in (".jsonl", ".ndjson"):
        records = _table_records(path, _json_lines(path))
    elif isinstance(content := common.load_json(path), list):
        records = _coco_results(path, content, test)
    else:
        with parsing(path):
            names = {
                _id(each["id"]): common.parse_label(each["name"]) for each in content["categories"]
            }
            files = {_id(each["id"]): str(each["file_name"]) for each in content["images"]}
            records = [_Record(str(path), name) for name in files.values()]
            records += _coco_records(path, content["annotations"], files, names)
        classes = list(names.values())
    indices = _match_images(list(dict.fromkeys(each.image for each in records)), test, path)
    detections: list[list[Detection]] = [[] for _ in test]
    for record in records:
        if record.label is not None and record.image in indices:
            index = indices[record.image]
            with parsing(record.where):
                detections[index].append(_detection(record, test[index]))
    if boxes := [each.box for found in detections for each in found if each.box]:
        with parsing(path):
            common.require_pixels(Box.around(np.reshape(boxes, (-1, 2))))
    return Answers([sorted(each, key=lambda d: -d.confidence) for each in detections], classes)


def _json_lines(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """The rows of a JSON Lines file, with their cells as text like those of a CSV file."""
    rows = []
    for line, text in common.load_lines(path).items():
        with parsing(f"{path}, line {line}"):
            cells = {key: value for key, value in json.loads(text).items() if value is not None}
            rows.append((line, {k: v if k == "segmentation" else str(v) for k, v in cells.items()}))
    return rows


def _table_records(path: Path, rows: list[tuple[int, dict[str, Any]]]) -> list[_Record]:
    records = []
    for line, row in rows:
        where = f"{path}, line {line}"
        if not row.get("image"):
            raise UserError(f"{where} has no image. Fill in or delete the row.")
        is_empty = not (row.get("predicted") or row.get("confidence"))
        # A row with a rank above 1 is a runner-up class from `predict --top`, and no answer.
        if is_empty or (parse_number(row, "rank", where) or 1) > 1:
            records.append(_Record(where, row["image"]))
            continue
        edges = [n for name in BOX_COLUMNS if (n := parse_number(row, name, where)) is not None]
        if 0 < len(edges) < len(BOX_COLUMNS):
            raise UserError(f"{where} needs all of {', '.join(BOX_COLUMNS)}.")
        confidence, box = parse_number(row, "confidence", where), Box(*edges) if edges else None
        segmentation = (
            row.get("segmentation") if isinstance(row.get("segmentation"), dict) else None
        )
        records.append(
            _Record(where, row["image"], row.get("predicted", ""), confidence, box, segmentation)
        )
    return records


def _coco_results(path: Path, content: list[Any], test: Sequence[Sample]) -> list[_Record]:
    """COCO results have only ids, which the ground truth's COCO file resolves."""
    with_ids = [(each.coco_ids, _path_of(each).as_posix()) for each in test if each.coco_ids]
    files = {ids.image: name for ids, name in with_ids}
    is_one_coco_file = len({id(ids.categories) for ids, _ in with_ids}) == 1
    if content and not is_one_coco_file:
        raise UserError(
            f"{path} holds COCO results, whose ids only mean something beside one COCO file.\n"
            "Give that file as the ground truth, or give the answers as CSV or as a COCO dataset."
        )
    # Some tools write the stem of an image's name in place of its id.
    stems = {Path(name).stem: name for name in files.values()}
    if len(stems) == len(files):
        stems |= {str(int(stem)): name for stem, name in stems.items() if stem.isdecimal()}
        with parsing(path):
            used = {_id(each["image_id"]) for each in content}
        files = stems if used <= stems.keys() and not used <= files.keys() else files
    return list(_coco_records(path, content, files, with_ids[0][0].categories if content else {}))


def _coco_records(path: Path, annotations: list[Any], files: Any, names: Any) -> Iterator[_Record]:
    """files, names : the images' file names and the class names, by their ids as text"""
    for number, each in enumerate(annotations, 1):
        with parsing(where := f"{path}, answer number {number}"):
            image = each.get("file_name") or files.get(_id(each["image_id"]))
            label = names.get(_id(each["category_id"]))
            for key, value in (("image_id", image), ("category_id", label)):
                if value is None:
                    raise ValueError(f"its {key} {each[key]} is not listed")
            box = parse_bbox(each["bbox"]) if each.get("bbox") else None
            yield _Record(where, str(image), label, each["score"], box, each.get("segmentation"))


def _detection(record: _Record, sample: Sample) -> Detection:
    """Raises a `ValueError` if the record is invalid."""
    if record.confidence is None:
        raise ValueError("it has no confidence")
    if not 0 <= (confidence := float(record.confidence)) <= 1:
        raise ValueError(f"its confidence must be from 0 to 1, not {record.confidence}")
    file, box, rle = cast(ImageFile, sample.image), record.box, None
    if mask := parse_segmentation(record.segmentation, file, record.where):
        rle = mask_to_rle(mask, file.header.extent[::-1])
        box = box or parse_bbox(rle_bbox(rle))
    if box and min(box.width, box.height) < 0:
        raise ValueError("its box ends before it begins")
    label, pose = common.parse_label(record.label), box and box.pose()
    return Detection(label, confidence, pose, None, confidence, box, segmentation=rle)


def _id(value: Any) -> str:
    """An id as text. A tool that keeps its results in one array of floats writes 7 as 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _match_images(names: list[str], test: Sequence[Sample], source: Path) -> dict[str, int]:
    """Map the file's names of images to indices of test images, where they have one.

    The file names must be equal. Among several, the pair whose folders agree furthest is taken.
    """
    by_name = defaultdict(list)
    for index, sample in enumerate(test):
        by_name[fold(_path_of(sample).name)].append(index)
    claims = defaultdict(list)
    for name in names:
        indices = by_name[fold(parse_path(name).name)]
        depths = {index: _shared_depth(name, _path_of(test[index])) for index in indices}
        best = [index for index in indices if depths[index] == max(depths.values())]
        if len(best) > 1:
            raise UserError(
                f"In {source}, {name} could be {short_list(test[index].name for index in best)}.\n"
                "Give each image's folder in its name."
            )
        for index in (each for each in best if not _is_other_file(name, source, test[each])):
            claims[index].append((depths[index], name))
    matches = {}
    for index, claimants in claims.items():
        first, *others = sorted(claimants, reverse=True)
        if others and others[0][0] == first[0]:
            raise UserError(
                f"In {source}, both {first[1]} and {others[0][1]} could be {test[index].name}.\n"
                "Remove the answers of one."
            )
        matches[first[1]] = index
    if names and not matches:
        raise UserError(
            f"No image in {source} is one of the labelled ones. It has {short_list(names, 3)}, "
            f"and the labelled ones are {short_list((each.name for each in test), 3)}."
        )
    if unlabelled := [name for name in names if name not in matches]:
        log.info("Not scored, as they have no ground truth: %s", short_list(unlabelled))
    if missing := [each.name for index, each in enumerate(test) if index not in claims]:
        log.info("Scored with no answers, as %s lacks them: %s", source, short_list(missing))
    return matches


def _is_other_file(name: str, source: Path, sample: Sample) -> bool:
    """Whether a stated path leads to another image than the sample's, as cameras reuse names."""
    stated, path = parse_path(name), _path_of(sample)
    if _shared_depth(name, path) == len(stated.parts):
        return False
    files = [each for each in (source.parent / stated, Path(stated)) if os.path.isfile(each)]  # noqa: PTH113
    return bool(files) and not any(filecmp.cmp(each, path, shallow=False) for each in files)


def _shared_depth(name: str, path: Path) -> int:
    """How many of their last parts a stated name and a path have in common."""
    pairs = zip(parse_path(name).parts[::-1], path.parts[::-1], strict=False)
    return len(list(takewhile(lambda pair: fold(pair[0]) == fold(pair[1]), pairs)))


def _path_of(sample: Sample) -> Path:
    return Path(os.path.abspath(cast(ImageFile, sample.image).path))  # noqa: PTH100 (keeps links)
