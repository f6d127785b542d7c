"""What CVAT, LabelMe, X-AnyLabeling and Label Studio write into COCO, VOC and LabelMe files."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coilbench.annotation import Annotation
from coilbench.checks.errors import UserError
from coilbench.datasets.own.export import export
from coilbench.picture import Box

MUG = [("mug", [60, 40, 140, 60])]
RUN_LENGTHS = {"size": [100, 200], "counts": [6000, 8000, 6000]}


def shape(kind, points, label="mug", **keys):
    return {"label": label, "shape_type": kind, "points": points, **keys}


def encoded(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize("kind", ["coco", "voc"])
@pytest.mark.parametrize("degrees", [0, 30, 90, 315])
def test_cvat_rotates_a_box_clockwise_about_its_centre(write, load, coco, voc, kind, degrees):
    attribute = f"<attribute><name>rotation</name><value>{degrees}.0</value></attribute>"
    xml = voc(extra=f"<attributes>{attribute}</attributes>", edges=(60, 40, 140, 60))
    content = coco("1.png", segmentation=[], attributes={"rotation": degrees})
    write({"set/1.png": None} | ({"set/1.xml": xml} if kind == "voc" else {"set/a.json": content}))
    (mug,) = load("set").train[0].annotations
    drawn = Image.new("L", (200, 100))
    drawn.paste(255, (60, 40, 140, 60))
    drawn = drawn.rotate(-degrees)  # Pillow rotates counter-clockwise
    assert mug.box == pytest.approx(drawn.getbbox(), abs=0.9)
    if degrees:
        ours, theirs = mug.mask.drawn((100, 200), 1), np.asarray(drawn) > 0
        assert (ours & theirs).sum() / (ours | theirs).sum() > 0.9
    else:
        assert mug.mask is None


def test_a_painted_mask_counts_and_is_not_rotated_again_but_a_crowd_is_ignored(write, load, coco):
    content = coco("1.png", "2.png", segmentation=RUN_LENGTHS, iscrowd=1)
    content["annotations"][0]["attributes"] = {"occluded": False, "rotation": 90}
    write({"1.png": None, "2.png": None, "a.json": content})
    (painted,), (crowd,) = (sample.annotations for sample in load("a.json").train)
    assert not painted.ignored and crowd.ignored
    assert painted.box == (60, 40, 140, 60) and painted.mask.drawn((100, 200), 1).sum() == 8000


def test_run_lengths_of_another_size_are_refused(write, load, coco):
    content = coco("1.png", segmentation=RUN_LENGTHS | {"size": [200, 100]})
    write({"1.png": None, "a.json": content})
    with pytest.raises(UserError, match="drawn on 100 × 200"):
        load("a.json")


def test_a_class_whose_objects_are_all_ignored_is_refused(write, load, coco):
    content = coco("1.png", "2.png")
    content["annotations"][1] |= {"category_id": 2, "iscrowd": 1}
    write({"1.png": None, "2.png": None, "a.json": content})
    with pytest.raises(UserError, match="Every object of 'pen'"):
        load("a.json")


def test_cvats_own_xml_is_refused(write, load):
    write({"set/annotations.xml": "<annotations/>", "set/images/1.png": None})
    with pytest.raises(UserError, match="not a Pascal VOC file"):
        load("set")


@pytest.mark.parametrize("folders", [["JPEGImages", "Visualization"], ["day1", "day2"], ["photos"]])
def test_a_coco_file_annotates_the_folders_beside_it(write, contents, coco, folders):
    write({f"set/{folder}/1.jpg": None for folder in folders})
    write({"set/annotations.JSON": coco(f"{folders[0]}/1.jpg")})
    assert contents("set") == {f"{folders[0]}/1.jpg": MUG}


@pytest.mark.parametrize(("folder", "listed"), [("mug", "mug/1.jpg"), ("cup", "../new/7.jpg")])
def test_a_coco_file_beside_class_folders_is_not_read(write, contents, coco, folder, listed):
    write({f"set/{folder}/1.jpg": None, "set/labels.json": coco(listed)})
    assert contents("set") == {f"{folder}/1.jpg": [(folder, None)]}


@pytest.mark.parametrize("file", ["train/_annotations.csv", "images/../truth.csv"])
def test_the_folder_of_an_unread_export_is_no_class(write, load, file):
    write({f"set/{file.split('/')[0]}/1.jpg": None, f"set/{file}": "filename,class"})
    with pytest.raises(UserError, match=f"also holds {Path(file).name}"):
        load("set")


@pytest.mark.parametrize("kind", ["oriented_rectangle", "rotation"])
def test_a_rotated_rectangle_is_the_polygon_of_its_corners(write, load, kind):
    corners = [[50, 10], [90, 50], [70, 70], [30, 30]]
    write({"set/1.png": None, "set/1.json": {"shapes": [shape(kind, corners)]}})
    (mug,) = load("set").train[0].annotations
    assert mug.box == (30, 10, 90, 70) and mug.mask.parts[0].tolist() == corners


def test_a_labelme_mask_keeps_its_pixels_and_joins_its_group(write, load):
    patch = np.tri(10, 20, dtype=np.uint8)
    painted = shape("mask", [[30, 40], [49, 49]], mask=encoded(patch))
    outlined = shape("polygon", [[100, 10], [120, 10], [120, 30]], group_id=1)
    shapes = [painted, painted | {"group_id": 1}, outlined]
    write({"set/1.png": None, "set/1.json": {"shapes": shapes}})
    alone, group = load("set").train[0].annotations
    expected = np.pad(patch, ((40, 50), (30, 150))) > 0
    assert alone.box == (30, 40, 50, 50) and (alone.mask.drawn((100, 200), 1) == expected).all()
    both = group.mask.drawn((100, 200), 1)
    assert group.box == (30, 10, 120, 50) and both[expected].all() and both[12, 115]
    write({"set/1.json": {"shapes": [painted | {"mask": "AAAA"}]}})
    with pytest.raises(UserError, match="shape 1: its mask is not"):
        load("set")


def test_an_embedded_image_is_read_and_no_other_photo_is_taken_for_it(write, load):
    pixels = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    content = {"shapes": [shape("rectangle", [[5, 5], [20, 20]])], "imagePath": "1.png"}
    write({"set/day2/1.json": content | {"imageData": encoded(pixels)}, "set/day1/1.png": None})
    (sample,) = load("set").train
    assert (sample.image.read().pixels == pixels).all() and sample.labels == {"mug"}
    write({"set/day2/1.json": content | {"imageData": "AAAA"}})
    with pytest.raises(UserError, match=r"the imageData of .*1\.json"):
        load("set")


def test_an_ignored_region_has_no_class_and_survives_an_export(write, load):
    shapes = [
        shape("rectangle", [[60, 40], [140, 40], [140, 60], [60, 60]]),
        shape("rectangle", [[0, 0], [30, 20]], "__ignore__"),
        shape("rectangle", [[0, 50], [30, 70]], difficult=True),
    ]
    write({"set/1.png": None, "set/1.json": {"shapes": shapes}})
    samples = load("set").train
    (listing,) = export(samples, [], Path("out"), 1)
    for (sample,) in (samples, load(listing).train):
        assert sample.labels == {"mug"}
        assert sample.annotations == (
            Annotation("mug", Box(60, 40, 140, 60)),
            Annotation("", Box(0, 0, 30, 20), ignored=True),
            Annotation("mug", Box(0, 50, 30, 70), ignored=True),
        )


def test_label_studios_portrait_photos(write, load, coco):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 100)).save("1.jpg", exif=exif)
    content = coco("1.jpg", image={"width": 200, "height": 100}, bbox=[10, 120, 40, 60])
    # The same rectangle as a polygon: x is scaled by 200 / 100, and y by 100 / 200.
    polygon = {"segmentation": [[20, 60, 100, 60, 100, 90, 20, 90]], "bbox": [20, 60, 80, 30]}
    content["annotations"].append(content["annotations"][0] | polygon)
    write({"a.json": content | {"info": {"contributor": "Label Studio"}}, "other.json": content})
    rectangle, outlined = load("a.json").train[0].annotations
    assert rectangle.box == outlined.box == Box.around(outlined.mask.parts[0]) == (10, 120, 50, 180)
    with pytest.raises(UserError, match="drawn on 200 × 100"):
        load("other.json")


@pytest.mark.parametrize("path", ["coco/a.json", "voc", "labelme", "list.csv"])
def test_normalised_coordinates_are_refused(write, load, coco, voc, path):
    write({f"{folder}/1.png": None for folder in ("coco", "voc", "labelme")})
    write(
        {
            "coco/a.json": coco("1.png", bbox=[0.7, 0.5, 0.5, 0.002]),
            "voc/1.xml": voc(edges=(0.1, 0.2, 0.5, 0.6)),
            "labelme/1.json": {"shapes": [shape("rectangle", [[0, 0], [1, 1]])]},
            "list.csv": "image,label,left,top,right,bottom\nvoc/1.png,mug,0.1,0.2,0.5,0.6",
        }
    )
    with pytest.raises(UserError, match="from 0 to 1, but they must be pixels"):
        load(path)


def test_a_listed_object_cannot_be_ignored_without_a_box(write, load):
    write({"1.png": None, "list.csv": "image,label,iscrowd\n1.png,mug,1"})
    with pytest.raises(UserError, match="line 2 is to be ignored, but has no box"):
        load("list.csv")


@pytest.mark.parametrize("text", ["", '{"images": [{"file_name": "photos/1.jpg"'])
def test_a_truncated_coco_file_does_not_leave_its_folders_as_classes(write, load, text):
    write({"set/photos/1.jpg": None, "set/annotations.json": text})
    with pytest.raises(UserError, match=r"annotations\.json"):
        load("set")


def test_a_coco_file_with_a_category_called_shapes_is_not_labelme(write, contents, coco):
    content = coco("1.png")
    content["categories"][0]["supercategory"] = "shapes"
    write({"set/1.png": None, "set/_annotations.coco.json": content})
    assert contents("set") == {"1.png": MUG}
