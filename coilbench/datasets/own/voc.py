"""Pascal VOC: one XML file for each image."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.annotated import (
    boxed,
    check_extent,
    content_of,
    entry,
    in_pixels,
    polygons,
    rotated,
)
from coilbench.datasets.own.image_lookup import Images
from coilbench.picture import Box

SUFFIX, MARK = ".xml", b"<annotation"


def labels_in(file: Path) -> set[str]:
    """The class names that a file uses."""
    return {(name.text or "").strip() for name in _parsed(file).findall("object/name")}


def read_file(file: Path, images: Images) -> Sample:
    """A file's image and objects. An object that is marked `difficult` is ignored."""
    root = _parsed(file)
    with entry(file):
        image = images.of_file(file, (root.findtext("filename") or "").strip())
        check_extent(
            image, *((root.findtext(f"size/{k}") or "").strip() for k in ("width", "height"))
        )
    objects = []
    for number, element in enumerate(root.findall("object"), 1):
        with entry(f"{file}, object {number}"):
            objects.append(_object(element, image))
    return images.sample(image, objects)


def _parsed(file: Path) -> Element:
    with entry(file):
        root: Element = fromstring(content_of(file))
    if root.tag != "annotation":
        raise UserError(
            f"{file} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>.\n"
            "Export as Pascal VOC or COCO, or move the file away."
        )
    return root


def _object(element: Element, image: ImageFile) -> Annotation:
    from supervision.dataset.formats.pascal_voc import detections_from_xml_obj, parse_polygon_points

    alone = Element("annotation")
    alone.append(element)
    found, (label,) = detections_from_xml_obj(alone, [], (1, 1))  # no image-sized mask is wanted
    box = in_pixels(Box(*found.xyxy[0].tolist()))
    mask = polygons(parse_polygon_points(part) - 1 for part in element.findall("polygon"))
    rotation = element.findtext("attributes/attribute[name='rotation']/value")
    if rotation is not None and mask is None:
        # Only CVAT writes that attribute, and it counts pixels from 0 where VOC counts from 1.
        box, mask = rotated(box._replace(left=box.left + 1, top=box.top + 1), rotation)
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return boxed(label, box, image, mask, difficult)
