"""`coilbench predict`."""

import itertools
import logging
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

from coilbench.checks.errors import UserError
from coilbench.cli.answering import Answerer
from coilbench.cli.destination import destination, is_file
from coilbench.cli.formats import VIDEO_COLUMNS, Coco, Csv, Format, JsonLines
from coilbench.cli.inputs import STANDARD_INPUT, Input, input_groups
from coilbench.inference.decision import Decision
from coilbench.inference.recogniser import Recogniser
from coilbench.runner.catalogue import Catalogue
from coilbench.runs.predictions import detection_columns
from coilbench.runs.storage import open_recogniser

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "coco"}

log = logging.getLogger(__name__)


def command(options: Namespace) -> int:
    _check(options)
    recogniser = open_recogniser(options.run, Catalogue(options.config_dir).trust(), options.n_jobs)
    asked = Decision(options.min_confidence, options.min_objects, options.max_objects)
    bits, every = options.bits or recogniser.bits, options.every or 1
    answerer = Answerer(recogniser, recogniser.decide(asked), options.top, bits, every)
    groups = input_groups(options.paths or [STANDARD_INPUT], options.draw, answerer.failures)
    try:
        _predict(groups, answerer, options)
    finally:
        for failure in answerer.failures:
            log.error("coilbench: %s", failure)
    return int(bool(answerer.failures))


def _predict(groups: Iterator[list[Input]], answerer: Answerer, options: Namespace) -> None:
    """Each group is checked before any of it is done, and the first before anything is written."""
    with ExitStack() as stack:
        drawings = None
        if options.draw:
            from coilbench.cli.drawings import Drawings  # late: Matplotlib is slow to import

            upright = answerer.recogniser.model.rough_pose
            drawings = Drawings(options.draw, answerer.bits, upright, answerer.every)
            stack.callback(drawings.close)
        output = None
        for group in itertools.chain([next(groups, [])], groups):
            if drawings:
                drawings.plan(group)
            if output is None:
                path, in_rows = options.csv or options.output, _kind(options) != "coco"
                stream = stack.enter_context(destination(path, in_rows, answerer.all_failed))
                output = stack.enter_context(
                    closing(_format(stream, group, answerer.recogniser, options))
                )
            for source in group:
                output.check(source)
            for batch in answerer.batches(group):
                for answered in batch:
                    output.write(answered)
                    if drawings:
                        drawings.draw(answered)
                stream.flush()


def _check(options: Namespace) -> None:
    least, most = options.min_objects or 0, options.max_objects
    if least < 0 or (most is not None and most < max(least, 1)):
        raise UserError("--max-objects must be at least 1, and --min-objects from 0 up to it.")
    if not 0 <= (options.min_confidence or 0) <= 1:
        raise UserError(f"--min-confidence must be from 0 to 1, not {options.min_confidence:g}.")
    for name in ("top", "every"):
        if (value := getattr(options, name)) is not None and value < 1:
            raise UserError(f"--{name} must be at least 1, not {value}.")
    if options.csv and options.output:
        raise UserError("Give --output or --csv, not both.")
    if options.top > 1 and _kind(options) == "coco":
        raise UserError("A COCO file has one class for each object. Leave out --top.")
    if not options.paths and sys.stdin.isatty():
        raise UserError("Give images, videos, folders or listings, or pipe in their paths.")


def _kind(options: Namespace) -> str:
    suffix = options.output.suffix.lower() if options.output else ""
    return options.format or _FORMATS.get(suffix, "csv")


def _format(
    stream: IO[bytes], first: Sequence[Input], recogniser: Recogniser, options: Namespace
) -> Format:
    model, kind = recogniser.model, _kind(options)
    if kind == "coco":
        path: Path | None = options.csv or options.output
        return Coco(stream, list(map(str, model.classes_)), path if is_file(path) else None)
    columns = ["image", *detection_columns(model.takes == "images")]
    columns += ["object", "rank"] * (options.top > 1)
    if options.every or any(source.is_video for source in first):
        columns += VIDEO_COLUMNS
    return Csv(stream, columns) if kind == "csv" else JsonLines(stream, columns)
