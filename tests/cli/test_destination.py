import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from coilbench.evaluation.recogniser import Recogniser

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="makes links and pipes")


@pytest.fixture
def predict(cli, class_folders):
    run = cli.run("dataset=folder", f"dataset.train={class_folders('photos')}", "model=nearest")
    return "predict", run.folder, "photos"


@pytest.mark.parametrize("earlier", [None, "image,predicted,score\nold.png,a,1\n"])
def test_a_link_is_written_through(cli, predict, earlier):
    Path("link.csv").symlink_to("real.csv")
    if earlier:
        Path("real.csv").write_text(earlier)
        Path("real.csv").chmod(0o600)
    cli.ok(*predict, "--csv", "link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_text() == cli.ok(*predict).out
    assert not earlier or Path("real.csv").stat().st_mode & 0o777 == 0o600
    assert not list(Path().glob("*partial*"))


def test_a_pipe_is_written_through(cli, predict):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe").read_text)
        cli.ok(*predict, "--csv", "pipe")
    assert Path("pipe").is_fifo()
    assert received.result() == cli.ok(*predict).out


def test_standard_output_by_its_name_is_appended_to(cli, predict):
    Path("log").write_text("before\n")
    with Path("log").open("a") as log:
        command = [sys.executable, "-m", "coilbench", *predict, "--csv", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log").read_text() == "before\n" + cli.ok(*predict).out


def test_an_interrupted_job_loses_neither_the_old_file_nor_the_finished_rows(
    cli, predict, monkeypatch
):
    lines = cli.ok(*predict).out.splitlines(keepends=True)
    original, seen = Recogniser.predict_pictures, []

    def stopping(self, pictures, *counts):
        seen.append({path.name: path.read_text() for path in Path().glob("out.csv*")})
        if len(seen) % 2 == 0:
            raise KeyboardInterrupt
        return original(self, pictures, *counts)

    monkeypatch.setattr(Recogniser, "predict_pictures", stopping)
    monkeypatch.setattr("coilbench.cli.answering.BLOCK", 4)
    assert cli(*predict, "--csv", "out.csv").status == 130
    assert list(seen[-1]) == ["out.csv"] and seen[-1]["out.csv"].count("\n") == 5  # while it ran
    Path("out.csv").write_text(lines[0] + "old.png,a,1\n")
    for name in ("out.csv.partial", "out.csv.partial1"):
        assert name in cli(*predict, "--csv", "out.csv").err
        assert seen[-1][name] == Path(name).read_text() == seen[1]["out.csv"]
    assert Path("out.csv").read_text() == lines[0] + "old.png,a,1\n"


@pytest.mark.parametrize("typo", ["no-such.png", "no-such.mp4", "no-such.csv"])
def test_a_job_that_reads_nothing_keeps_the_earlier_predictions(cli, predict, typo):
    cli.ok(*predict, "--output", "out.csv")
    earlier = Path("out.csv").read_text()
    answer = cli(*predict[:2], typo, "--output", "out.csv")
    assert answer.status == 1 and typo in answer.err and "out.csv is unchanged" in answer.err
    assert Path("out.csv").read_text() == earlier
    assert not list(Path().glob("*partial*"))
