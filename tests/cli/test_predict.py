from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coilbench.reports.draw import class_colour

NAMES = ["=SUM(A1)", "007", "écrou, [大] 'x'"]


@pytest.fixture
def run(cli, class_folders):
    class_folders("a=b, ${c} (é)", names=NAMES)
    return cli.run("dataset=folder", "dataset.train=a=b, ${c} (é)", "model=nearest").folder


def test_names_come_back_unchanged_but_never_as_formulas(cli, run, class_folders):
    class_folders("new", [1], names=["10", "2", "1"])
    rows = cli.ok("predict", run, "./new").rows
    assert [row["image"] for row in rows] == ["./new/1/1.png", "./new/2/1.png", "./new/10/1.png"]
    assert [row["predicted"] for row in rows] == [NAMES[2], "007", "'=SUM(A1)"]


def test_a_bad_file_is_named_and_the_others_are_done(cli, run, class_folders):
    class_folders("new", [1])
    Path("new/empty.jpg").touch()
    answer = cli("predict", run, "new", "absent.png", "--csv", "out.csv")
    assert answer.status == 1
    assert "empty.jpg" in answer.err and "absent.png" in answer.err
    assert len(Path("out.csv").read_text().splitlines()) == 4


def test_every_image_gets_a_drawing_of_its_own(cli, run, class_folders):
    class_folders("new", [1])
    for _ in range(2):  # the second time, its own drawings are replaced
        cli.ok("predict", run, *Path("new").iterdir(), "--draw", "marked")
    assert sorted(path.name for path in Path("marked").iterdir()) == ["1-2.png", "1-3.png", "1.png"]


def test_no_file_of_the_users_is_overwritten(cli, run, class_folders):
    image = class_folders("new", [1]) / "green_pot/1.png"
    before = image.read_bytes()
    assert "would overwrite" in cli.refused("predict", run, "new", "--draw", "new")
    assert "would overwrite" in cli.refused("predict", run, "new", "--csv", image)
    assert image.read_bytes() == before


def test_boxes_refer_to_the_upright_image_and_an_empty_scene_has_an_empty_row(cli, class_folders):
    arguments = f"dataset.train={class_folders('one', [0])}", "model.empty_scenes=2"
    run = cli.run("dataset=folder", "model=holistic_robust", *arguments).folder
    upright = Image.open("one/green_pot/0.png").crop((-20, -150, 180, 150))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save("phone.jpg", exif=exif, quality=95)
    Image.new("L", (200, 200), 90).save("flat.png")
    found, nothing = cli.ok("predict", run, "phone.jpg", "flat.png", "--draw", "marked").rows
    assert [float(found[key]) for key in ("x", "y")] == pytest.approx([84, 214], abs=4)
    assert list(nothing.values()) == ["flat.png", *[""] * 11]
    drawn = np.asarray(Image.open("marked/phone.jpg")).astype(int)
    lines = np.argwhere(np.abs(drawn - class_colour(1)).sum(axis=2) < 120)
    assert lines[:, 0].max() == pytest.approx(214 + 50, abs=12)


def test_an_unfinished_run_and_impossible_counts_are_refused(cli, run):
    assert "not a finished run" in cli.refused("predict", ".", ".")
    assert "cannot exceed 1" in cli.refused("predict", run, ".", "--min-objects", 2)


def test_a_decision_out_of_range_is_refused_by_the_name_of_its_option(cli):
    for option, value in (("--min-confidence", 1.5), ("--min-objects", -1), ("--max-objects", 0)):
        message = cli.refused("predict", "run", "a.png", option, value)
        assert f"{option} must be" in message and "null" not in message
    crossed = "--min-objects", 3, "--max-objects", 2
    assert "cannot exceed" in cli.refused("predict", "run", "a.png", *crossed)
