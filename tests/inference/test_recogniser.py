"""The images that `Recogniser.predict` accepts, and its messages for those it refuses."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import coilbench
from coilbench.checks.errors import UserError


@pytest.fixture
def recogniser(cli, class_folders):
    photos = class_folders("photos", [0, 9])
    run = cli.run("dataset=folder", f"dataset.train={photos}", "model=nearest")
    return coilbench.load(run.folder)


def test_a_path_a_pil_image_and_an_array_get_the_same_answer(recogniser, toys):
    pixels = toys["green_pot"][1]
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save("phone.png", exif=exif)
    expected = recogniser.predict("phone.png")
    assert expected[0].label == "green_pot"
    with Image.open("phone.png") as opened:
        for image in (opened, opened.copy(), Image.fromarray(pixels), pixels):
            assert recogniser.predict(image) == expected


def test_an_unusable_image_is_refused_with_its_cause(recogniser):
    with Image.open("photos/green_pot/0.png") as closed:
        pass
    truncated = Image.open(io.BytesIO(Path("photos/green_pot/0.png").read_bytes()[:500]))
    for image, cause in [
        (np.zeros((0, 0, 3), np.uint8), "is empty"),
        (np.zeros((5, 0), np.uint8), "is empty"),
        (np.zeros(9, np.uint8), r"shape is \(9,\)"),
        (np.zeros((3, 9, 9), np.uint8), r"shape is \(3, 9, 9\)"),
        (np.zeros((9, 9)), "is float64"),
        (None, "not NoneType"),
        (b"\x89PNG", "not bytes"),
        (["a.png"], "not list"),
        ("absent.png", "absent.png"),
        (Image.new("RGB", (0, 9)), "no pixels"),
        (Image.new("F", (9, 9)), "white is unknown"),
        (Image.new("I", (9, 9), 70_000), "white is unknown"),
        (closed, "was closed"),
        (truncated, "truncated"),
    ]:
        with pytest.raises(UserError, match=cause):
            recogniser.predict(image)
