"""Folders of VOC files: their splits, and the photos that have no file."""

import pytest

from coilbench.checks.errors import UserError
from coilbench.datasets.own.formats import common

BOX = [60, 40, 140, 60]


@pytest.fixture
def voc_set(write, voc):
    """Writes images 1 to 5, of which the last has no file, and the given lists."""

    def lists(root="set", **named):
        write({f"{root}/JPEGImages/{n}.jpg": None for n in range(1, 6)})
        write({f"{root}/Annotations/{n}.xml": voc() for n in range(1, 5)})
        write({f"{root}/ImageSets/Main/{name}.txt": "\n".join(ids) for name, ids in named.items()})

    return lists


def stems(data):
    return ["".join(s.image.path.stem for s in part) for part in (data.train, data.test)]


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"train": "125", "val": "34", "trainval": "12345", "mug_val": "9"}, ["125", "34"]),
        ({"train": "1", "val": "2", "test": "3"}, ["1", "3"]),
        ({"trainval": "123", "test": "4"}, ["123", "4"]),
        ({"trainval": "123", "val": "3", "test": ""}, ["12", "3"]),
        ({"Train": ["1.jpg", " 2 "], "Validation": ["JPEGImages\\3.jpg"]}, ["12", "3"]),
        ({"train": "12", "val": "12"}, ["12", ""]),
        ({"default": "12"}, ["12345", ""]),
    ],
)
def test_image_sets_are_the_splits(voc_set, load, lists, expected):
    voc_set("kit/set", **lists)
    for path in ("kit/set", "kit/set/Annotations", "kit"):
        assert stems(load(path)) == expected


def test_a_list_may_name_an_excluded_image(voc_set, load):
    voc_set(train="12", val="34")
    assert stems(load("set", exclude="2.*")) == ["1", "34"]


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"train": "1", "val": "29"}, r"val\.txt, line 2: 9 is not among"),
        ({"train": "1", "test": "5"}, r"No image in .*test\.txt has an annotated object"),
        ({"train": "", "val": "1"}, r"No image in .*train\.txt"),
        ({"val": "1", "test": "2"}, "but no train"),
    ],
)
def test_a_faulty_list_is_reported(voc_set, load, lists, cause):
    voc_set(**lists)
    with pytest.raises(UserError, match=cause):
        load("set")


@pytest.mark.parametrize(("photos", "files"), [("", ""), ("JPEGImages/", "Annotations/")])
def test_in_class_folders_a_photo_without_a_file_shows_its_class(write, load, voc, photos, files):
    annotated = {"Mug/monday/1": "mug", "Mug/tuesday/2": "mug", "pen/monday/3": "pen"}
    write({f"set/{files}{name}.xml": voc(label) for name, label in annotated.items()})
    write({f"set/{photos}{name}.jpg": None for name in [*annotated, "Mug/monday/4", "cap/5"]})
    samples = {s.image.path.stem: s for s in load("set").train}
    assert {n: s.label for n, s in samples.items() if not s.boxed} == {"4": "mug", "5": "cap"}
    assert [samples[n].tags["subfolder"] for n in "1234"] == ["monday", "tuesday", *["monday"] * 2]


def test_a_photo_without_a_file_in_a_train_split_is_empty_though_train_is_a_class(
    write, contents, voc
):
    write({"set/annotations/train/1.xml": voc("train")})
    write({f"set/images/train/{n}.jpg": None for n in (1, 2, 3)})
    assert list(contents("set").values()) == [[("train", BOX)], [], []]


def test_a_few_files_in_an_images_folder_are_annotations(write, contents, voc):
    write({"set/images/1.xml": voc()} | {f"set/images/{n}.jpg": None for n in (1, 2, 3)})
    assert list(contents("set").values()) == [[("mug", BOX)], [], []]


def test_folders_that_may_be_classes_under_other_names_are_refused(write, load, voc):
    write({"set/mugs/1.xml": voc("mug"), "set/pens/2.xml": voc("pen")})
    write({f"set/{name}.jpg": None for name in ("mugs/1", "pens/2", "pens/3")})
    with pytest.raises(UserError, match=r"unclear .* pens/3\.jpg"):
        load("set")


def test_sessions_with_a_few_files_do_not_become_classes(write, load, voc):
    write({"set/monday/1.xml": voc("mug"), "set/monday/2.xml": voc("pen")})
    write({f"set/monday/{n}.jpg": None for n in range(1, 6)})
    with pytest.raises(UserError, match="Fewer than half"):
        load("set")
    assert {sample.label for sample in load("set", exclude="*.xml").train} == {"monday"}


@pytest.mark.parametrize("path", ["set", "set/Annotations"])
def test_an_emptied_file_is_reported_and_not_read_as_an_empty_image(voc_set, write, load, path):
    voc_set()
    write({"set/Annotations/2.xml": ""})
    with pytest.raises(UserError, match=r"2\.xml: no element found"):
        load(path)


@pytest.mark.parametrize("files", ["set/{}", "set/annotations/{}"])
def test_only_one_file_of_a_split_is_opened_twice(write, load, voc, monkeypatch, files):
    photos = files.replace("annotations", "images")
    for name in ("train/1", "train/2", "train/3", "test/4", "test/5"):
        write({f"{files.format(name)}.xml": voc(), f"{photos.format(name)}.jpg": None})
    opened, load_bytes = [], common.load_bytes
    monkeypatch.setattr(common, "load_bytes", lambda p: opened.append(p.stem) or load_bytes(p))
    assert stems(load("set")) == ["123", "45"]
    assert sorted(opened) == list("1123445")
