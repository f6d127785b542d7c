"""Pascal VOC: one XML file for each image. Its pixels are counted from 1."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from coilbench.annotation import Annotation
from coilbench.datasets.base import Sample
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.annotated import (
    Images,
    boxed,
    check_extent,
    content_of,
    entry,
    polygons,
)

SUFFIX, MARK = ".xml", b"<annotation"


def read_file(file: Path, images: Images) -> Sample:
    """An object that is marked `difficult` is ignored."""
    with entry(file):
        root = fromstring(content_of(file))
        image = images.of_file(file, (root.findtext("filename") or "").strip())
        check_extent(
            image, *((root.findtext(f"size/{k}") or "").strip() for k in ("width", "height"))
        )
    objects = []
    for number, element in enumerate(root.findall("object"), 1):
        with entry(f"{file}, object {number}"):
            objects.append(_object(element, image))
    return images.sample(image, objects)


def _object(element: Element, image: ImageFile) -> Annotation:
    from supervision.dataset.formats.pascal_voc import detections_from_xml_obj, parse_polygon_points

    alone = Element("annotation")
    alone.append(element)
    found, (label,) = detections_from_xml_obj(alone, [], (1, 1))  # no image-sized mask is wanted
    mask = polygons(parse_polygon_points(part) - 1 for part in element.findall("polygon"))
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return boxed(label, found.xyxy[0], image, mask, difficult)
