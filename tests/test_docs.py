"""The examples in the docs, run as they are printed."""

import re
import shlex
from fractions import Fraction
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from coilbench.io.video import VideoWriter, frames_of

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = re.findall(r"^coilbench (.*)$", "".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_examples_of_own_components(cli):
    text = (DOCS / "extending.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"`(mine/[\w/.]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    answers = [cli.ok(*words) for words in commands_in(DOCS / "extending.md")]
    assert "forest on stripes" in answers[0].out
    assert "error 0.00 %" in answers[0].out
    assert {row["predicted"] for row in answers[-1].rows} == {"across", "down"}
    assert "--config-dir" in cli.refused("predict", "first", "images")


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


def test_the_tutorial(cli, class_folders, toys):
    """With a model that trains in a moment and needs no download."""
    class_folders("photos", [0, 6])
    for number, day in enumerate(("monday", "tuesday", "friday")):
        for folder in class_folders(day, [12 * number]).iterdir():
            Path("sessions", folder.name).mkdir(parents=True, exist_ok=True)
            folder.rename(Path("sessions", folder.name, day))
    class_folders("new-photos", [1, 7, 13, 19])
    Image.fromarray(toys["green_pot"][2]).save("shelf.jpg")
    with Path("clip.mp4").open("wb") as file:
        video = VideoWriter(file, toys["red_tower"][0].shape, Fraction(10))
        for number, view in enumerate(toys["red_tower"]):
            video.write(view, number / 10)
        video.close()
    commands = commands_in(DOCS / "own-photos.md")
    assert commands[:2] == commands_in(ROOT / "README.md")[:2]
    for words in commands:
        cli.ok(*(word.replace("holistic_dino", "nearest") for word in words))
    assert pd.read_json("clip.jsonl", lines=True)["frame"].tolist() == [0, 10, 20, 30]
    assert len(list(frames_of(Path("marked/clip.mp4")))) == 4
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
