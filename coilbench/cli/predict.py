"""`coilbench predict`."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from coilbench.datasets.images import ImageFile, find_images
from coilbench.errors import UserError
from coilbench.files import atomic, csv_text, write_text
from coilbench.parallel import chunks, progress, thread_map
from coilbench.picture import Detection, Picture
from coilbench.runner.catalogue import Catalogue
from coilbench.runner.recogniser import Recogniser
from coilbench.runner.scoring import detection_cells, detection_header

log = logging.getLogger(__name__)


def command(options: Namespace) -> int:
    recogniser = Recogniser.open(options.run, Catalogue(options.config_dir), options.n_jobs)
    recogniser.check_counts(options.min_objects, options.max_objects)
    failures: list[UserError] = []
    images = _images(options.paths, options.draw, failures)
    targets = _drawing_targets(images, options.draw) if options.draw else {}
    localises = recogniser.model.takes == "images"
    rows: list[Sequence[object]] = [("image", *detection_header(localises))]
    _check_csv(options.csv)

    def read(name: str) -> Picture | UserError:
        try:
            return ImageFile(Path(name)).read(recogniser.encoder.side)
        except UserError as error:
            return error

    with progress("Predicting", len(images)) as bar:
        for names in chunks(list(images), recogniser.encoder.chunk):
            read_in = dict(zip(names, thread_map(read, names, options.n_jobs), strict=True))
            failures += [item for item in read_in.values() if isinstance(item, UserError)]
            pictures = {name: item for name, item in read_in.items() if isinstance(item, Picture)}
            counts = options.min_objects, options.max_objects
            found = recogniser.predict_pictures(list(pictures.values()), *counts)
            for name, objects in zip(pictures, found, strict=True):
                listed: Sequence[Detection | None] = objects if objects else [None]
                rows += [(name, *detection_cells(item, localises)) for item in listed]
                if options.draw:
                    _draw(Path(name), objects, targets[name])
            bar.update(len(names))
    if options.csv:
        write_text(options.csv, csv_text(rows))
    else:
        sys.stdout.buffer.write(csv_text(rows).encode(errors="surrogateescape"))
    for failure in failures:
        log.error("coilbench: %s", failure)
    return int(bool(failures))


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
    from coilbench.reports.draw import is_drawing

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


def _check_csv(path: Path | None) -> None:
    if path and path.exists():
        with path.open("rb") as file:
            start = file.read(32)
        if start and not start.startswith(b"image,predicted,"):
            raise UserError(f"--csv would overwrite {path}, which holds something else.")


def _draw(image: Path, objects: Sequence[Detection], target: Path) -> None:
    from coilbench.reports.draw import save_drawing

    with atomic(target) as file:
        save_drawing(ImageFile(image).read(), objects, file, target.suffix)
