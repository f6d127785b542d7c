"""COCO, YOLO, Pascal VOC, LabelMe and listings with boxes, as users really have them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coilbench.checks.errors import UserError
from coilbench.datasets.images import ImageFile
from coilbench.datasets.own.folder import Folder
from coilbench.picture import Box

KINDS = ["coco", "yolo", "voc", "labelme", "listing"]


def read(train, test=None):
    data = Folder(str(train), test and str(test)).load(Path(), 0)
    return data if test or data.test else data.train


def boxes(samples):
    return {Path(s.name).name: [(o.label, list(o.box)) for o in s.annotations] for s in samples}


def expected(truth):
    return {name: [each[:2] for each in objects] for name, objects in truth.items()}


def edit(path, change):
    content = json.loads(Path(path).read_bytes())
    change(content)
    Path(path).write_text(json.dumps(content))


def swap(path, old, new):
    text = Path(path).read_text()
    assert re.search(old, text)
    Path(path).write_text(re.sub(old, new, text, count=1))


@pytest.fixture
def truth(boxed_scenes):
    return boxed_scenes("set", 4)


@pytest.mark.parametrize("outlined", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_same_boxes_and_masks(truth, annotate, kind, outlined):
    samples = read(annotate(kind, "set", truth, outlined))
    assert boxes(samples) == expected(truth)
    assert [sample.name for sample in samples] == [f"images/{name}" for name in truth]
    (each,) = samples[0].annotations
    assert (each.mask is not None) == (outlined and kind != "listing")
    if each.mask:
        inside = np.argwhere(each.mask.drawn((90, 200), 0.5))[:, ::-1] + 0.5
        assert Box.around(inside) == pytest.approx(each.box.scaled(0.5), abs=1)


def test_coco_quirks(truth, annotate):
    def add_quirks(content):
        for image in content["images"]:
            image["file_name"] = "C:\\Users\\me\\shots\\" + Path(image["file_name"]).name.upper()
            image["id"] = image["id"] * 7 + 3
        for each in content["annotations"]:
            left, top, width, height = each["bbox"]
            each["bbox"] = [left + width, top + height, -width, -height]
            each["image_id"] = str(each["image_id"] * 7 + 3)
            del each["iscrowd"], each["area"]
        content["categories"].append({"id": 90, "name": "unused"})

    edit(path := annotate("coco", "set", truth), add_quirks)
    path.write_text(path.read_text(), encoding="utf-16")
    assert boxes(read(path)) == expected(truth)
    Path("set/annotations").mkdir()
    assert boxes(read(path.rename("set/annotations/instances.json"))) == expected(truth)


def test_coco_run_lengths_crowds_and_polygons_without_a_box(truth, annotate):
    def change(content):
        first, second, third = content["annotations"][:3]
        first["segmentation"] = {"size": [180, 400], "counts": [180 * 10, 180 * 4, 180 * 386]}
        second["iscrowd"] = 1
        del third["bbox"]

    edit(path := annotate("coco", "set", truth, True), change)
    samples = read(path)
    assert boxes(samples) == expected(truth)
    assert [each.ignored for each in samples[1].annotations] == [True, False]
    mask = samples[0].annotations[0].mask.drawn((90, 200), 0.5)
    assert np.flatnonzero(mask.all(axis=0)).tolist() == [5, 6] and mask.sum() == 180


@pytest.mark.parametrize("kind", KINDS)
def test_a_box_past_the_edge_is_clipped_and_corners_come_in_either_order(truth, annotate, kind):
    truth["0.png"] = [("red_tower", [410, 200, 300, -20], None)]
    if kind == "voc":  # VOC counts the top left corner from 1
        truth["0.png"] = [("red_tower", [409, 199, 301, -19], [])]
    if kind == "coco":
        truth["0.png"] = [("red_tower", [410, 200, 300, -20], [])]
    assert boxes(read(annotate(kind, "set", truth)))["0.png"] == [("red_tower", [300, 0, 400, 180])]


@pytest.mark.parametrize(
    ("kind", "file"),
    [("yolo", "labels/3.txt"), ("voc", "images/3.xml"), ("labelme", "images/3.json")],
)
def test_an_empty_image_needs_no_file(truth, annotate, kind, file):
    path = annotate(kind, "set", truth)
    Path("set", file).unlink()
    assert boxes(read(path)) == expected(truth)


def test_vocs_own_layout_with_stale_names_and_a_difficult_object(truth, annotate):
    annotate("voc", "set", truth)
    Path("set/Annotations").mkdir()
    for file in Path("set/images").glob("*.xml"):
        swap(
            file,
            "<filename>.*?</",
            "<size><width>0</width><height>0</height></size><filename>D:/old.jpg</",
        )
        file.rename(f"set/Annotations/{file.name}")
    Path("set/images").rename("set/JPEGImages")
    shutil.copytree("set/JPEGImages", "set/SegmentationClass")
    swap("set/Annotations/0.xml", "</name>", "</name><difficult>1</difficult>")
    for path in ("set", "set/Annotations"):
        samples = read(path)
        assert boxes(samples) == expected(truth)
        assert samples[0].name == "JPEGImages/0.png" and samples[0].annotations[0].ignored


def test_labelme_parts_circles_and_a_missing_image_folder(truth, annotate):
    def change(content):
        content["imagePath"] = "..\\rgb\\3.png"
        content["shapes"] = [
            {"label": "a", "points": [[10, 10], [20, 10], [10, 30]], "group_id": 1},
            {"label": "b", "points": [[90, 90], [90, 100]], "shape_type": "circle"},
            {"label": "a", "points": [[40, 40], [50, 40], [50, 60]], "group_id": 1},
        ]

    annotate("labelme", "set", truth)
    edit("set/images/3.json", change)
    assert boxes(read("set/images"))["3.png"] == [
        ("a", [10, 10, 50, 60]),
        ("b", [80, 80, 100, 100]),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "train: train/images\nval: valid/images\nnames: [blue_tent, green_pot, red_tower]",
        "train: ../train/images\nval: ../valid/images\n"
        "names: {2: red_tower, 0: blue_tent, 1: green_pot}",
        "path: D:\\data\\toys\ntrain: [train\\images]\nval: list.txt\ntest:\n"
        "names: [blue_tent, green_pot, red_tower]",
    ],
)
def test_a_data_yaml_brings_its_splits(boxed_scenes, annotate, text):
    truths = {name: boxed_scenes(f"set/{name}", 3, n) for n, name in enumerate(("train", "valid"))}
    for name, truth in truths.items():
        (annotate("yolo", f"set/{name}", truth) / "classes.txt").unlink()
    Path("set/list.txt").write_text("".join(f"./valid/images/{n}.png\n" for n in range(3)))
    Path("set/data.yaml").write_text(text)
    for data in (read("set/data.yaml"), read("set"), read("set/train", "set/data.yaml")):
        assert [boxes(data.train), boxes(data.test)] == list(map(expected, truths.values()))


def test_a_data_yaml_that_validates_on_its_training_images_has_no_test_set(truth, annotate):
    annotate("yolo", "set", truth)
    Path("set/data.yaml").write_text("train: images\nval: images\nnames: [007, no, 1.10]")
    assert {label for s in read("set/data.yaml") for label in s.labels} == {"007", "no", "1.10"}


@pytest.mark.parametrize("kind", ["coco", "voc", "yolo"])
def test_annotated_folders_named_for_splits_are_splits(boxed_scenes, annotate, kind):
    truths = {name: boxed_scenes(f"set/{name}", 3, n) for n, name in enumerate(("train", "test"))}
    for name, truth in truths.items():
        annotate(kind, f"set/{name}", truth)
    data = read("set")
    assert [boxes(data.train), boxes(data.test)] == list(map(expected, truths.values()))


@pytest.mark.parametrize(
    ("kind", "file", "old", "new", "cause"),
    [
        (
            "coco",
            "truth.json",
            '"category_id": .',
            '"category_id": 9',
            "annotation id 1: its category_id 9",
        ),
        ("coco", "truth.json", r'"bbox": \[', '"bbox": [1, ', "annotation id 1: its bbox must be"),
        (
            "coco",
            "truth.json",
            r'"bbox": \[\d+',
            '"bbox": [NaN',
            "annotation id 1: its bbox must be",
        ),
        (
            "coco",
            "truth.json",
            r'"bbox": \[\d+',
            '"bbox": [900',
            "annotation id 1: .*outside 0.png",
        ),
        ("coco", "truth.json", '"image_id": 0, ', "", "annotation id 1 lacks 'image_id'"),
        ("coco", "truth.json", "1.png", "gone.png", "image id 1: its image .*gone.png is not"),
        ("coco", "truth.json", "1.png", "0.png", "image id 1: image id 0 is the same file"),
        ("coco", "truth.json", '"width": 400', '"width": 800', "image id 0: .*drawn on 800 × 180"),
        ("coco", "truth.json", '"images"', '"pictures"', "not a COCO file"),
        ("coco", "truth.json", "}$", "", "line 1 column"),
        ("yolo", "labels/1.txt", r"\n.", "\n7", "line 2: the class number 7 has no name"),
        ("yolo", "labels/1.txt", r" 0\.", " 0,", "line 1: .*'0,"),
        ("yolo", "labels/1.txt", r" 0\.", " 120.", "line 1: .*normalised by the image"),
        ("yolo", "labels/1.txt", r" \S+\n", "\n", "line 1: .*four values"),
        ("voc", "images/1.xml", r"<xmin>\d+", "<xmin>a", "object 1: .*'xmin' value 'a'"),
        ("voc", "images/1.xml", "<name>.*?</name>", "", "object 1: Missing 'name'"),
        ("voc", "images/1.xml", "</annotation>", "", "no element found"),
        ("voc", "images/1.xml", "^", '<!DOCTYPE a [<!ENTITY x "y">]>', "Entities"),
        ("labelme", "images/1.json", "rectangle", "point", "shape 1: a point is no outline"),
        ("labelme", "images/1.json", '"label"', '"name"', "shape 1 lacks 'label'"),
        ("labelme", "images/1.json", "(?s).*", "", "Expecting value"),
        ("listing", "truth.csv", r"red_tower,\d+,\d+,\d+", "red_tower,5,9,5", "line 2: .*no area"),
    ],
)
def test_a_bad_annotation_names_its_file_and_entry(truth, annotate, kind, file, old, new, cause):
    path = annotate(kind, "set", truth)
    swap(f"set/{file}", old, new)
    with pytest.raises(UserError, match=f"{file}.*{cause}"):
        read(path)


@pytest.mark.parametrize("kind", KINDS)
def test_objects_whose_image_is_missing_are_never_dropped(truth, annotate, kind):
    path = annotate(kind, "set", truth)
    Path("set/images/1.png").unlink()
    with pytest.raises(UserError, match=r"1\.(png|txt)"):
        read(path)


def test_an_image_that_could_be_two_files_is_refused(truth, annotate):
    path = annotate("coco", "set", truth)
    shutil.copytree(Path("set/images").rename("set/monday"), "set/tuesday")
    with pytest.raises(UserError, match=r"monday/0\.png, tuesday/0\.png"):
        read(path)


def test_a_stray_annotation_file_does_not_change_class_folders(class_folders):
    class_folders("photos")
    Path("photos/green_pot/0.json").write_text('{"shapes": []}')
    assert all(sample.label for sample in read("photos"))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".avif"])
def test_coordinates_refer_to_the_upright_image(suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (64, 32)).save(path := Path(f"phone{suffix}"), exif=exif.tobytes())
    image = ImageFile(path)
    assert (
        image.header.extent == image.read(16).extent == image.read().pixels.shape[1::-1] == (32, 64)
    )


def test_the_real_labelme_and_voc_files_agree(real_data):
    labelme, voc = (read(real_data / "real/annotated" / kind) for kind in ("labelme", "voc"))
    assert len(labelme) == len(voc) == 3
    for ours, theirs in zip(labelme, voc, strict=True):
        assert len(ours.annotations) >= 5
        for polygon, box in zip(ours.annotations, theirs.annotations, strict=True):
            assert polygon.label == box.label and polygon.box == pytest.approx(box.box, abs=2)


@pytest.mark.parametrize(
    ("folder", "names"), [("obj_train_data", "obj.names"), (".", "classes.txt")]
)
def test_yolo_files_beside_their_images(truth, annotate, folder, names):
    annotate("yolo", "set", truth)
    for part in ("images", "labels"):
        shutil.copytree(f"set/{part}", f"flat/{folder}", dirs_exist_ok=True)
    shutil.copy("set/classes.txt", f"flat/{names}")
    Path("flat/train.txt").write_text("data/0.png")
    assert boxes(read("flat")) == expected(truth)


@pytest.mark.parametrize("kind", ["coco", "voc"])
def test_splits_below_images_and_annotations_may_repeat_their_file_names(
    boxed_scenes, annotate, kind
):
    truths = {name: boxed_scenes(name, 3, n) for n, name in enumerate(("train", "test"))}
    for name, truth in truths.items():
        path = annotate(kind, name, truth)
        shutil.copytree(
            f"{name}/images", f"set/images/{name}", ignore=shutil.ignore_patterns("*.xml")
        )
        shutil.copytree(
            f"{name}/images", f"set/annotations/{name}", ignore=shutil.ignore_patterns("*.png")
        )
        if kind == "coco":
            Path(f"set/annotations/instances_{name}.json").write_text(
                path.read_text().replace("images/", "")
            )
    paths = (
        [f"set/annotations/instances_{name}.json" for name in truths] if kind == "coco" else ["set"]
    )
    data = read(*paths)
    assert [boxes(data.train), boxes(data.test)] == list(map(expected, truths.values()))


def test_a_mask_is_never_taken_for_a_missing_photo(truth, annotate):
    path = annotate("coco", "set", truth)
    shutil.copytree("set/images", "set/masks")
    Path("set/images/1.png").unlink()
    with pytest.raises(UserError, match=r"images/1\.png is not"):
        read(path)


def test_a_set_whose_objects_are_all_ignored_is_refused(truth, annotate):
    path = annotate("coco", "set", truth)
    path.write_text(path.read_text().replace('"iscrowd": 0', '"iscrowd": 1'))
    with pytest.raises(UserError, match="Every object"):
        read(path)


def test_a_listed_box_keeps_its_angle(truth):
    Path("list.csv").write_text(
        "image,label,angle,left,top,right,bottom\nset/images/0.png,a,30,1,2,5,6"
    )
    (sample,) = read("list.csv")
    assert sample.angle == sample.annotations[0].pose.angle == 30
