"""YOLO sets, as Ultralytics, Roboflow, Darknet and Label Studio lay them out."""

import numpy as np
import pytest

from coilbench.checks.errors import UserError

ROW, BOX = "0 0.5 0.5 0.4 0.2", [60, 40, 140, 60]
MUG = [("mug", BOX)]


@pytest.fixture
def one_image(write):
    """Writes a set of one image with these rows, and any further files."""

    def files(rows, **more):
        write({"set/images/1.jpg": None, "set/labels/1.txt": rows, "set/classes.txt": "mug\npen"})
        write({f"set/data.{suffix}": text for suffix, text in more.items()})

    return files


@pytest.fixture
def two_splits(write):
    for split, stem in (("train", 1), ("val", 2)):
        write({f"set/images/{split}/{stem}.jpg": None, f"set/labels/{split}/{stem}.txt": ROW})


@pytest.mark.parametrize("splits", [["train"], ["train", "valid"]])
def test_roboflows_darknet_export(write, load, contents, splits):
    for split in splits:
        write({f"set/{split}/a.rf.1.jpg": None, f"set/{split}/a.rf.1.txt": ROW})
    with pytest.raises(UserError, match=r"Add classes\.txt"):
        load("set")
    write({f"set/{split}/_darknet.labels": "mug\npen" for split in splits})
    assert contents("set") == {"train/a.rf.1.jpg": MUG}
    assert contents("set/train") == {"a.rf.1.jpg": MUG}
    assert len(load("set").test) == len(splits) - 1


def test_each_folder_may_number_its_own_classes(write, contents):
    for day, names in (("monday", "mug\npen"), ("tuesday", "pen\nmug")):
        write({f"set/{day}/1.jpg": None, f"set/{day}/1.txt": ROW, f"set/{day}/classes.txt": names})
    assert contents("set") == {"monday/1.jpg": MUG, "tuesday/1.jpg": [("pen", BOX)]}


def test_in_class_folders_a_photo_without_a_file_shows_its_class(write, contents):
    write({"set/classes.txt": "mug", "set/mug/1.txt": ROW})
    write({f"set/{name}.jpg": None for name in ("mug/1", "mug/2", "other/3")})
    assert list(contents("set").values()) == [MUG, [("mug", None)], []]


def test_a_repeated_row_is_one_object(one_image, contents):
    one_image(f"{ROW}\n1{ROW[1:]}\n0.0 0.50 0.5 0.4 0.2\n")
    assert contents("set") == {"images/1.jpg": [*MUG, ("pen", BOX)]}


def test_an_empty_class_list_is_reported(one_image, write, load):
    one_image(ROW)
    write({"set/classes.txt": "\n"})
    with pytest.raises(UserError, match=r"classes\.txt is empty"):
        load("set")


def test_classes_may_only_be_counted(one_image, contents):
    one_image(f"1{ROW[1:]}", yaml="train: images\nnc: 2")
    assert contents("set") == {"images/1.jpg": [("class_1", BOX)]}


@pytest.mark.parametrize(
    "text",
    [
        "train: [images/train/1.jpg, images/train/1.jpg]\nval: [images/val/2.jpg]",
        "train: /content/parts/images/train\nval: /content/parts/images/val",
        "train: parts-1/images/train\nval: ../images/val",
        "path: ../datasets/parts\ntrain: images/train\nval: images/val\ntest:",
    ],
)
def test_splits_are_found_after_a_move(write, load, two_splits, text):
    write({"set/data.yaml": f"{text}\nnames: [mug]"})
    data = load("set")
    assert [s.name for s in data.train + data.test] == ["images/train/1.jpg", "images/val/2.jpg"]
    assert len(data.test) == 1


@pytest.mark.parametrize(
    "lines",
    [
        "train: images/train\nval: valid/images",
        "train: images/train\nval: images/valid",
        "train: images/train\nval: day2/images/val",
        "train: images/train\nval: images/val\ntest: ../test/images",
        "train: train/images",
    ],
)
def test_a_missing_split_is_an_error(write, load, two_splits, lines):
    write({"set/data.yaml": f"names: [mug]\n{lines}"})
    with pytest.raises(UserError, match=f"`{lines.splitlines()[-1]}`, which is not there"):
        load("set")


@pytest.mark.parametrize("file", ["labels/testing/3.txt", "images/test/3.txt", "label/3.txt"])
@pytest.mark.parametrize("described", [False, True])
def test_misplaced_labels_are_an_error(write, load, two_splits, file, described):
    write({"set/images/test/3.jpg": None, f"set/{file}": ROW, "set/labels/test/notes.md": ""})
    text = "names: [mug]\ntrain: images/train\ntest: images/test"
    write({"set/data.yaml": text} if described else {"set/classes.txt": "mug"})
    with pytest.raises(UserError, match=r"3\.txt is a label file, but no image leads to it"):
        load("set")


def test_an_unlabelled_split_is_an_error_only_where_it_is_stated(write, load, two_splits):
    write({"set/images/test/1.jpg": None, "set/classes.txt": "mug"})
    assert [sample.name for sample in load("set").test] == ["images/val/2.jpg"]
    write({"set/data.yaml": "names: [mug]\ntrain: images/train\ntest: images/test"})
    with pytest.raises(UserError, match="no labelled images for its test split"):
        load("set")


def test_labels_whose_whole_folder_of_images_is_missing_are_an_error(write, load, two_splits):
    write({"set/labels/test/3.txt": ROW, "set/classes.txt": "mug"})
    with pytest.raises(UserError, match=r"3\.txt"):
        load("set")


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/a.jpg", "labels/a.TXT"),
        ("Images/Train/a.JPG", "Labels/train/A.txt"),
        ("a.jpg", "a.TXT"),
        ("images/pièce 1.jpg", "labels/pi%C3%A8ce%201.txt"),
        ("images/a.jpg", "labels/shots%5Ca.txt"),
    ],
)
def test_a_label_file_may_be_in_capitals_or_percent_encoded(write, contents, image, label):
    write({f"set/{image}": None, f"set/{label}": ROW, "set/Classes.TXT": "mug"})
    assert contents("set") == {image: MUG}


@pytest.mark.parametrize(
    "keypoints", ["0.4 0.5 2 0.6 0.5 2", "0.4 0.5 1 0.6 0.5 1", "0 0 0 0 0 0", "0.4 0.5 1"]
)
def test_keypoints_with_visibility_flags_leave_the_box(one_image, load, keypoints):
    one_image(f"{ROW} {keypoints}")
    (mug,) = load("set").train[0].annotations
    assert list(mug.box) == BOX and mug.mask is None


@pytest.mark.parametrize("keypoints", ["0.4 0.5", "0.4 0.45 0.6 0.55", "0.4 0.5 0.9 0.6 0.5 0.8"])
def test_other_keypoints_need_a_data_yaml(one_image, load, contents, keypoints):
    one_image(f"{ROW} {keypoints}")
    with pytest.raises(UserError, match="line 1 could be a polygon, or a box followed by key"):
        load("set")
    one_image(f"{ROW} {keypoints}", yaml="names: [mug]\nkpt_shape: [2, 2]")
    assert contents("set") == {"images/1.jpg": MUG}


@pytest.mark.parametrize("vertices", [3, 4, 5, 8, 20])
def test_polygons_in_the_middle_of_the_image_are_not_taken_for_keypoints(one_image, load, vertices):
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    shapes = 0.5 + circle * rng.uniform(0.03, 0.08, (10, vertices, 1))
    one_image("\n".join(" ".join(map(str, [0, *shape.ravel()])) for shape in shapes))
    found = [each.mask.parts[0] for each in load("set").train[0].annotations]
    np.testing.assert_allclose(found, shapes * (200, 100), atol=1e-3)
