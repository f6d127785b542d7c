"""Pascal VOC: one XML file for each image, and lists under ImageSets/Main that name the splits."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError, short_list
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile, is_image, list_folder
from coilbench.datasets.own.formats import common
from coilbench.datasets.own.formats.common import load_lines, parsing
from coilbench.datasets.own.image_lookup import ImageIndex
from coilbench.datasets.own.paths import IMAGE_FOLDERS, SPLIT_NAMES, find_child, fold, parse_path
from coilbench.picture import Box

SUFFIX, MARKER = ".xml", b"<annotation"

_SPLITS_BY_FILE = {f"{name}.txt": split for name, split in SPLIT_NAMES.items()}
_SPLITS_BY_FILE["trainval.txt"] = "trainval"

log = logging.getLogger(__name__)


def read_labels(file: Path) -> set[str]:
    """Return the class names that a file uses."""
    return {_text(element, "name") for element in _parse(file).findall("object[name]")}


def read_file(file: Path, index: ImageIndex) -> tuple[ImageFile, list[Annotation]]:
    """Return a file's image, looked up in `index`, and its objects."""
    root = _parse(file)
    with parsing(file):
        image = index.find_annotated(file, _text(root, "filename"))
        common.check_extent(image, _text(root, "size/width"), _text(root, "size/height"))
    objects = []
    for number, element in enumerate(root.findall("object"), 1):
        with parsing(f"{file}, object {number}"):
            objects.append(_object(element, image))
    return image, objects


def _parse(file: Path) -> Element:
    with parsing(file):
        root: Element = fromstring(common.load_bytes(file))
    if root.tag != "annotation":
        raise UserError(
            f"{file} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>.\n"
            "Export as Pascal VOC or COCO, or move the file away."
        )
    return root


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _object(element: Element, image: ImageFile) -> Annotation:
    from supervision.dataset.formats.pascal_voc import detections_from_xml_obj, parse_polygon_points

    root = Element("annotation")
    root.append(element)
    # An image size of (1, 1) keeps supervision from rasterising a full-size mask.
    detections, (label,) = detections_from_xml_obj(root, [], (1, 1))
    box = common.require_pixels(Box(*detections.xyxy[0].tolist()))
    mask = common.polygon_mask(parse_polygon_points(p) - 1 for p in element.findall("polygon"))
    rotation = element.findtext("attributes/attribute[name='rotation']/value")
    if rotation is not None and mask is None:
        # Only CVAT writes that attribute, and it counts pixels from 0 where VOC counts from 1.
        box, mask = common.rotate_box(box._replace(left=box.left + 1, top=box.top + 1), rotation)
    difficult = _text(element, "difficult").lower() in ("1", "true")
    return common.make_annotation(label, box, image, mask, difficult)


def find_image_sets(root: Path) -> dict[str, Path]:
    """Return the lists in `root`/ImageSets/Main by split: "train", "valid", "test" or "trainval".

    Converters write an empty list for a split that they lack, so empty lists are left out. An empty
    train.txt is kept, to be reported, if another split would otherwise be trained on.
    """
    folder = find_child(root, "ImageSets/Main")
    files = list_folder(folder) if folder and folder.is_dir() else []
    lists = {split: file for file in files if (split := _SPLITS_BY_FILE.get(fold(file.name)))}
    filled = {split: file for split, file in lists.items() if load_lines(file)}
    if filled and "train" in lists and "trainval" not in filled:
        filled["train"] = lists["train"]
    return filled


def split_samples(
    lists: dict[str, Path], samples: Sequence[Sample], excluded: Sequence[str]
) -> dict[str, list[Sample]]:
    """Divide samples into the splits "train", "valid" and "test".

    lists : the result of `find_image_sets`. Without train.txt, the training images are those of
        trainval.txt that val.txt does not name.
    excluded : the names of the images that the user has left out, which the lists may still name
    """
    by_stem, by_path = defaultdict(set), defaultdict(set)
    for name in [*(sample.name for sample in samples), *excluded]:
        path = PurePosixPath(name)
        by_stem[fold(path.stem)].add(name)
        by_path[_image_id(path.with_suffix(""))].add(name)
    splits = {split: _read_image_set(file, by_stem | by_path) for split, file in lists.items()}
    with_objects = {sample.name for sample in samples if sample.objects}
    for split, names in splits.items():
        if names.isdisjoint(with_objects):
            raise UserError(
                f"No image in {lists[split]} has an annotated object. Add the annotations, or "
                "move the list away."
            )
    if trainval := splits.pop("trainval", None):
        splits.setdefault("train", trainval - splits.get("valid", set()) or trainval)
    # A split that only repeats the training images is no test set.
    splits = {
        k: names for k, names in splits.items() if k == "train" or names != splits.get("train")
    }
    listed = set(excluded).union(*splits.values())
    if unlisted := [sample.name for sample in samples if sample.name not in listed]:
        log.info("Not used, as no list in ImageSets/Main names them: %s", short_list(unlisted))
    return {split: [s for s in samples if s.name in names] for split, names in splits.items()}


def _image_id(path: PurePosixPath) -> str:
    """Return the part of a path below JPEGImages/ or images/, normalised for comparison."""
    parts = [fold(part) for part in path.parts]
    starts = [index + 1 for index, part in enumerate(parts[:-1]) if part in IMAGE_FOLDERS]
    return "/".join(parts[max(starts, default=0) :])


def _read_image_set(file: Path, names_by_id: dict[str, set[str]]) -> set[str]:
    """Return the names of the samples that a list refers to, with or without a file suffix."""
    names: set[str] = set()
    for number, line in load_lines(file).items():
        path = parse_path(line)
        found = names_by_id.get(_image_id(path))
        if not found and is_image(path.name):
            found = names_by_id.get(_image_id(path.with_suffix("")))
        if not found or len(found) > 1:
            cause = "could be several images" if found else "is not among the annotated images"
            raise UserError(
                f"{file}, line {number}: {line} {cause}. Correct the line, or remove it."
            )
        names |= found
    return names
