import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from coilbench.datasets.images import ImageFile, find_images
from coilbench.errors import UserError


def read(name, side=None):
    return ImageFile(Path(name)).read(side)


@pytest.fixture
def colours():
    return np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.webp"])
def test_exif_orientation_is_applied(name):
    upright = np.zeros((64, 32), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(name, exif=exif, quality=100)
    assert np.abs(read(name).grey.astype(int) - upright).mean() < 2


@pytest.mark.parametrize(
    ("name", "grey"),
    [("a.png", 0), ("a.png", 1), ("a.tif", 0), ("a.tif", 1), ("a.ppm", 0), ("a.pgm", 1)],
)
def test_sixteen_bits_read_as_the_eight_bit_copy(colours, name, grey):
    pixels = colours[..., 0] if grey else colours
    cv2.imwrite(name, (pixels if grey else pixels[..., ::-1]).astype(np.uint16) * 257)
    np.testing.assert_array_equal(read(name).pixels, pixels)


def test_hidden_pixels_leave_no_trace(colours):
    alpha = np.zeros((20, 30), np.uint8)
    alpha[5:15, 5:20] = 255
    other = np.where(alpha[..., None], colours, 77).astype(np.uint8)
    for name, pixels in (("a.png", colours), ("b.png", other)):
        Image.fromarray(np.dstack([pixels, alpha])).save(name)
    np.testing.assert_array_equal(read("a.png", 12).pixels, read("b.png", 12).pixels)
    np.testing.assert_array_equal(read("a.png").alpha, alpha)


def test_a_reduced_jpeg_knows_its_zoom():
    Image.new("RGB", (4000, 3000), "red").save("a.jpg")
    picture = read("a.jpg", 640)
    assert picture.pixels.shape == (480, 640, 3)
    assert picture.zoom == pytest.approx(0.16)


def test_images_are_found_in_any_case_and_clutter_is_passed_over():
    images = ["2.JPG", "10.jpeg", "a.webp", "b.BMP", "c.tif", "d.pgm", "e.HEIC", "sub/f.png"]
    for name in [*images, "Thumbs.db", ".DS_Store", "._x.png", "__MACOSX/g.png", "notes.txt"]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("sub/loop").symlink_to("..")
    assert [path.as_posix() for path in find_images(Path())] == images


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.webp", "a.tif"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_truncated_file_is_named(colours, name, share):
    Image.fromarray(colours.repeat(4, 0)).save(name)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(UserError, match=name):
        read(name)


def test_a_gigapixel_header_is_refused_with_the_limit():
    Image.new("L", (1, 1)).save("a.png")
    content = Path("a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 32000, 32000) + content[24:29]
    Path("a.png").write_bytes(
        content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    )
    with pytest.raises(UserError, match=r"a\.png .* 250,000,000 pixels"):
        read("a.png")
