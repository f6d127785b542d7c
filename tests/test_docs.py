"""The examples in the docs, run as they are printed."""

import json
import re
import shlex
import shutil
from fractions import Fraction
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from coilbench.io.video import VideoWriter, read_frames

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def commands_in(page, heading=None):
    """The arguments of each `coilbench` command on a page, or in one of its sections."""
    text = page.read_text(encoding="utf-8")
    if heading:
        text = text.split(f"# {heading}\n")[1].split("\n##")[0]
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    lines = re.findall(r"^coilbench (.*)$", "".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def extending():
    """Writes the files that the page on own components prints, and returns the page."""
    page = DOCS / "extending.md"
    pattern = r"`(mine/[\w/.]+)`:\n\n```\w+\n(.*?)```"
    for name, content in re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    return page


def test_the_examples_of_own_components(cli, extending):
    answers = [cli.ok(*words) for words in commands_in(extending, "Running them")]
    assert "forest on stripes" in answers[0].out
    assert "error 0.00 %" in answers[0].out
    assert {row["predicted"] for row in answers[-1].rows} == {"across", "down"}
    assert "--config-dir" in cli.refused("predict", "first", "images")


def test_the_example_detector_finds_objects_and_is_stored(cli, extending, boxed_scenes, annotate):
    truth = boxed_scenes("scenes", 12)
    annotate("coco", "scenes", truth, outlined=True)
    demo, _, predicted = [cli.ok(*words) for words in commands_in(extending, "A detector")]
    assert re.search(r"\([01] of 12;", demo.out)
    assert json.loads(Path("matcher/result.json").read_bytes())["ap50"] >= 90
    found = {(Path(r["image"]).name, r["predicted"]) for r in predicted.rows if r["predicted"]}
    objects = {(name, label) for name in truth for label, *_ in truth[name]}
    assert len(found & objects) >= 0.75 * max(len(found), len(objects))


def test_the_example_detector_joins_a_table(cli, extending, class_folders, boxed_scenes, annotate):
    """Toys stand in for the real photos, and the quickest detector for the table's own rows."""
    class_folders("toys/train", [0])
    annotate("coco", "toys", boxed_scenes("toys", 1))
    collections = ["kitchen", "linemod", "tabletop", "cartons", "books", "cereals", "screws"]
    for name in collections:
        shutil.copytree("toys", f"data/real/{name}")
    alone, together = commands_in(extending, "Adding it to a table")
    cli.ok(*alone, "data_dir=data")
    cells = pd.read_csv("compared/real_photos.csv")[["row", "column"]]
    assert cells.to_numpy().tolist() == [["templates", name] for name in collections]
    subset = "rows=templates,kernel_density", "columns=kitchen"
    assert "Already finished" in cli.ok(*together, "data_dir=data", *subset).err
    assert pd.read_csv("compared/real_photos.csv")["row"].tolist() == [
        "kernel_density",
        "templates",
    ]


def test_the_python_example(cli, class_folders, capsys):
    cli.ok("run", "dataset=folder", f"dataset.train={class_folders('photos')}", "output_dir=things")
    Path("photos/green_pot/0.png").rename("new.png")
    text = (DOCS / "own-photos.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    assert "green_pot" in capsys.readouterr().out


def test_the_page_on_python(class_folders, capsys):
    (class_folders("photos") / "green_pot/0.png").rename("new.png")
    text = (DOCS / "python.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("first\ngreen_pot", "svc__C", "'std'"))


@pytest.mark.parametrize("model", ["holistic_dino", "nearest"])
def test_the_tutorial(cli, class_folders, toys, request, model):
    """As it is printed, and with a model that needs no download. Two toys keep it quick."""
    if model == "holistic_dino":
        request.getfixturevalue("hub")
    names = list(toys)[:2]
    class_folders("photos", [0, 6], names)
    for number, day in enumerate(("monday", "tuesday", "friday")):
        for folder in class_folders(day, [12 * number], names).iterdir():
            Path("sessions", folder.name).mkdir(parents=True, exist_ok=True)
            folder.rename(Path("sessions", folder.name, day))
    class_folders("new-photos", [1, 7], names)
    Image.fromarray(toys["green_pot"][2]).save("shelf.jpg")
    with Path("clip.mp4").open("wb") as file:
        video = VideoWriter(file, toys["red_tower"][0].shape, Fraction(10))
        for number, view in enumerate(toys["red_tower"]):
            video.write(view, number / 10)
        video.close()
    commands = commands_in(DOCS / "own-photos.md")
    assert commands[:2] == commands_in(ROOT / "README.md")[:2]
    for words in commands:
        cli.ok(*(word.replace("holistic_dino", model) for word in words))
    assert len(list(Path("marked").rglob("*.png"))) == 4
    assert pd.read_json("clip.jsonl", lines=True)["frame"].tolist() == [0, 10, 20, 30]
    assert len(list(read_frames(Path("marked/clip.mp4")))) == 4
    assert cli.ok("predict", "things2", "shelf.jpg").rows[0]["predicted"] == "green_pot"


def test_the_page_on_reports(cli):
    for words in commands_in(DOCS / "reports.md"):
        cli.ok(*words)
    assert Path("table.tex").read_text(encoding="utf-8").count(r"\pm") >= 4
    assert Path("curve.pdf").read_bytes().startswith(b"%PDF")
    assert Path("figures/curve-dataset.train_views.svg").exists()
    assert "variance between seeds" in Path("views/comparison.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))], ids=lambda p: p.name
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(
        r"\]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)$", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
