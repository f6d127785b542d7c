"""Tiny datasets, written file by file."""

import itertools
import json
from pathlib import Path

import pytest
from PIL import Image

from coilbench.datasets.own.folder import Folder


@pytest.fixture
def write():
    """Writes files: text as it is, a dict as JSON, and None as a photo of 200 × 100 pixels."""
    shades = itertools.count()

    def files(contents):
        for name, content in contents.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                Image.new("L", (200, 100), 7 * next(shades) % 256).save(name)
            else:
                text = json.dumps(content) if isinstance(content, dict) else content
                Path(name).write_text(text, encoding="utf-8")

    return files


@pytest.fixture
def load():
    """Reads a path as `dataset.train` does."""
    return lambda path, **settings: Folder(str(path), **settings).load(Path(), 0)


@pytest.fixture
def contents(load):
    """The training images of a path by name, each with its objects' labels and boxes."""

    def read(path, **settings):
        samples = load(path, **settings).train
        return {s.name: [(o.label, o.box and list(o.box)) for o in s.objects] for s in samples}

    return read


@pytest.fixture
def coco():
    """A COCO file's content: each named image has one mug, whose keys can be overridden."""

    def content(*names, image=(), **keys):
        return {
            "images": [{"id": n, "file_name": name, **dict(image)} for n, name in enumerate(names)],
            "categories": [{"id": 1, "name": "mug"}, {"id": 2, "name": "pen"}],
            "annotations": [
                {"id": n, "image_id": n, "category_id": 1, "bbox": [60, 40, 80, 20], **keys}
                for n in range(len(names))
            ],
        }

    return content


@pytest.fixture
def voc():
    """A VOC file's text, with one object in the box 60, 40, 140, 60."""

    def text(label="mug", filename="", extra="", edges=(61, 41, 140, 60)):
        tags = zip(("xmin", "ymin", "xmax", "ymax"), edges, strict=True)
        box = "".join(f"<{tag}>{edge}</{tag}>" for tag, edge in tags)
        element = f"<object><name>{label}</name><bndbox>{box}</bndbox>{extra}</object>"
        return f"<annotation><filename>{filename}</filename>{element}</annotation>"

    return text
