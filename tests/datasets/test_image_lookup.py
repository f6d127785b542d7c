"""Finding an annotation's image, and never another photo in its place."""

import ntpath
import os
from pathlib import Path

import pytest

from coilbench.checks.errors import UserError
from coilbench.datasets.own.options import ReadOptions


@pytest.mark.parametrize(
    ("written", "actual"),
    [
        ("export/day1/1.jpg", "images/day1/1.jpg"),
        ("day1/1.jpg", "images/default/day1/1.jpg"),
        ("1.jpg", "photos/1.jpg"),
        ("C:\\shots\\1.jpg", "photos/1.jpg"),
        ("/home/me/day1/1.jpg", "photos/day1/1.jpg"),
        ("..\\..\\label-studio\\media\\upload\\4\\1.jpg", "images/1.jpg"),
        ("images/pi%C3%A8ce%201.jpg", "images/pièce 1.jpg"),
        ("/data/local-files/?d=shots%5Cmy%20mug.jpg", "images/my mug.jpg"),
        ("/old/100%25.jpg", "images/100%25.jpg"),
    ],
)
def test_a_moved_image_is_found(write, contents, coco, written, actual):
    write({f"set/{actual}": None, "set/a.json": coco(written)})
    assert list(contents("set/a.json")) == [actual]


@pytest.mark.parametrize(
    ("written", "actual"),
    [
        (["day2/1.jpg"], ["day1/1.jpg"]),
        (["day2/1.jpg"], ["images/day1/1.jpg"]),
        (["day2/left/1.jpg"], ["day1/left/1.jpg"]),
        (["day2/1.jpg"], ["images/1.jpg", "images/day2/2.jpg"]),
        (["C:\\day2\\1.jpg"], ["day1/1.jpg", "day2/2.jpg"]),
        (["C:\\day2\\1.jpg", "C:\\day1\\2.jpg"], ["day1/1.jpg", "day1/2.jpg"]),
        (["1.jpg", "2.jpg"], ["train/2.jpg", "test/1.jpg", "test/2.jpg"]),
    ],
)
def test_a_photo_in_another_folder_is_not_taken(write, load, coco, written, actual):
    write({f"set/{name}": None for name in actual} | {"set/train.json": coco(*written)})
    with pytest.raises(UserError, match=r"1\.jpg"):
        load("set/train.json")


@pytest.mark.parametrize(
    "files",
    [
        ["day2/1.xml", "day2/2.xml", "day2/2.jpg", "day1/1.jpg"],
        ["day2/1.xml", "day1/2.xml", "day1/2.jpg", "day1/1.jpg"],
        ["Annotations/day2/1.xml", "JPEGImages/day1/1.jpg"],
        ["annotations/train/1.xml", "images/test/1.jpg"],
    ],
)
def test_a_photo_in_another_folder_is_not_taken_for_a_voc_file(write, load, voc, files):
    for name in files:
        text = voc(filename=f"{Path(name).stem}.jpg") if name.endswith("xml") else None
        write({f"set/{name}": text})
    with pytest.raises(UserError, match=r"1\.jpg"):
        load("set")


def test_a_labelme_path_is_followed_and_not_replaced(write, load):
    content = {"shapes": [], "imagePath": "../images/day2/1.jpg"}
    write({"set/annotations/1.json": content, "set/images/day1/1.jpg": None})
    with pytest.raises(UserError, match=r"day2/1\.jpg is not"):
        load("set")
    write({"set/images/day2/1.jpg": None})
    assert [sample.name for sample in load("set").train] == ["images/day2/1.jpg"]


def test_files_and_photos_may_each_have_a_folder_of_any_name(write, contents, voc):
    write({"set/xmls/my%20mug.xml": voc(filename="my%20mug.jpg"), "set/photos/my mug.jpg": None})
    assert list(contents("set")) == ["photos/my mug.jpg"]


def test_a_path_on_another_windows_drive_can_be_excluded(monkeypatch):
    options = ReadOptions(Path("C:/set"), exclude=["drafts"])
    monkeypatch.setattr(os.path, "relpath", ntpath.relpath)
    assert options.included([Path("D:/drafts/1.jpg"), Path("D:/1.jpg")]) == [Path("D:/1.jpg")]


def test_each_session_may_have_its_own_folders_of_files_and_images(write, load, contents, voc):
    for day, label in (("day1", "mug"), ("day2", "pen")):
        write({f"set/{day}/xmls/1.xml": voc(label, "1.jpg"), f"set/{day}/images/1.jpg": None})
    labels = {name: objects[0][0] for name, objects in contents("set").items()}
    assert labels == {"day1/images/1.jpg": "mug", "day2/images/1.jpg": "pen"}
    Path("set/day2/images/1.jpg").rename("set/day2/images/2.jpg")
    with pytest.raises(UserError, match=r"day2.xmls.1\.xml"):
        load("set")
