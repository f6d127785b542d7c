"""`coilbench predict`."""

import logging
import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from coilbench.cli.rows import row_writer
from coilbench.datasets.images import ImageFile, find_images, is_drawing
from coilbench.errors import UserError
from coilbench.evaluation.decision import Decision
from coilbench.files import atomic
from coilbench.models.vector.prototypes import BLOCK
from coilbench.parallel import cores, progress, thread_map
from coilbench.picture import Detection, Picture
from coilbench.runner.catalogue import Catalogue
from coilbench.runs.predictions import detection_cells, detection_columns
from coilbench.runs.storage import open_recogniser

_BATCH_BYTES = 16 * 2**20

log = logging.getLogger(__name__)


def command(options: Namespace) -> int:
    asked = _decision(options)
    recogniser = open_recogniser(options.run, Catalogue(options.config_dir).trust(), options.n_jobs)
    decision = recogniser.decide(asked)
    failures: list[UserError] = []
    images = _images(options.paths, options.draw, failures)
    targets = _drawing_targets(images, options.draw) if options.draw else {}
    bits = options.bits or recogniser.bits
    localises, upright = recogniser.model.takes == "images", recogniser.model.rough_pose
    columns = ["image", *detection_columns(localises), *["object", "rank"] * (options.top > 1)]

    def read(name: str) -> Picture | UserError:
        try:
            return ImageFile(Path(name), bits).read(recogniser.encoder.side)
        except UserError as error:
            return error

    try:
        with row_writer(options.csv) as write, progress("Predicting", len(images)) as bar:
            write([columns])
            for names in _batches(list(images), localises, cores(options.n_jobs)):
                read_in = dict(zip(names, thread_map(read, names, options.n_jobs), strict=True))
                failures += [item for item in read_in.values() if isinstance(item, UserError)]
                pictures = {n: item for n, item in read_in.items() if isinstance(item, Picture)}
                found = recogniser.predict_pictures(list(pictures.values()), decision, options.top)
                for name, objects in zip(pictures, found, strict=True):
                    write([row.get(c, "") for c in columns] for row in _rows(name, objects))
                    if options.draw:
                        _draw(ImageFile(Path(name), bits), objects, targets[name], upright)
                bar.update(len(names))
    finally:
        for failure in failures:
            log.error("coilbench: %s", failure)
    return int(bool(failures))


def _decision(options: Namespace) -> Decision:
    least, most = options.min_objects or 0, options.max_objects
    if least < 0 or (most is not None and most < max(least, 1)):
        raise UserError("--max-objects must be at least 1, and --min-objects from 0 up to it.")
    if not 0 <= (options.min_confidence or 0) <= 1:
        raise UserError(f"--min-confidence must be from 0 to 1, not {options.min_confidence:g}.")
    if options.top < 1:
        raise UserError(f"--top must be at least 1, not {options.top}.")
    return Decision(options.min_confidence, options.min_objects, most)


def _rows(image: str, objects: Sequence[Detection]) -> list[dict[str, object]]:
    """One for each class of each object, or one that names only the image."""
    rows = [
        {"image": image, **detection_cells(each), "object": number, "rank": rank}
        for number, found in enumerate(objects, 1)
        for rank, each in enumerate((found, *found.rivals), 1)
    ]
    return rows or [{"image": image}]


def _batches(names: list[str], localises: bool, threads: int) -> Iterator[list[str]]:
    """Runs of images that keep the threads busy, and take no more than a few seconds."""
    batch: list[str] = []
    weight = 0
    for name in names:
        if batch and Path(name).is_fifo():  # which may keep us waiting
            yield batch
            batch, weight = [], 0
        batch.append(name)
        weight += Path(name).stat().st_size if Path(name).is_file() else 0
        heavy = weight >= _BATCH_BYTES and len(batch) >= 2 * threads
        if heavy or len(batch) == (2 * threads if localises else BLOCK):
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def _images(
    arguments: Sequence[str], drawn: Path | None, failures: list[UserError]
) -> dict[str, Path]:
    """Each image's path as reached from its argument, and its path below that argument."""
    images = {}
    for argument in arguments:
        root = Path(argument)
        if not root.is_dir():
            images[argument] = Path(root.name)
            continue
        found = find_images(root)
        if drawn and root.resolve() in drawn.resolve().parents:  # not our own earlier drawings
            found = [path for path in found if drawn.resolve() not in path.resolve().parents]
        if not found:
            failures.append(UserError(f"{argument} holds no images."))
        for below in (path.relative_to(root) for path in found):
            images[os.path.join(argument, below)] = below  # noqa: PTH118 (keeps "./" as typed)
    return images


def _drawing_targets(images: dict[str, Path], folder: Path) -> dict[str, Path]:
    """A file of its own for each drawing: never another's, and never one that is not a drawing."""
    targets: dict[str, Path] = {}
    taken = set()
    for name, below in images.items():
        suffix = below.suffix if below.suffix.lower() in (".png", ".jpg", ".jpeg") else ".png"
        target, copy = folder / below.with_suffix(suffix), 1
        while str(target).casefold() in taken:
            copy += 1
            target = folder / below.with_name(f"{below.stem}-{copy}{suffix}")
        if target.exists() and (target.samefile(name) or not is_drawing(target)):
            raise UserError(f"--draw would overwrite the image {target}. Choose another folder.")
        taken.add(str(target).casefold())
        targets[name] = target
    return targets


def _draw(image: ImageFile, objects: Sequence[Detection], target: Path, upright: bool) -> None:
    from coilbench.reports.draw import save_drawing

    if upright:
        objects = [replace(each, pose=each.box and each.box.pose()) for each in objects]
    with atomic(target) as file:
        save_drawing(image.read(), objects, file, target.suffix)
