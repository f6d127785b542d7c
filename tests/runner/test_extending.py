"""The examples in the docs, run as they are printed."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_examples_of_own_components(cli):
    text = (DOCS / "extending.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"`(mine/[\w/.]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    commands = re.findall(r"^coilbench (.*)$", text, re.MULTILINE)
    answers = [cli.ok(*shlex.split(command)) for command in commands]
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
