from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from coilbench.datasets.images import find_images
from coilbench.reports.plot_files import save_plot


def test_images_are_found_in_any_case_and_hidden_files_are_skipped():
    images = ["2.JPG", "10.jpeg", "a.webp", "b.BMP", "c.tif", "d.pgm", "e.HEIC", "sub/f.png"]
    for name in [*images, "Thumbs.db", ".DS_Store", "._x.png", "__MACOSX/g.png", "notes.txt"]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("sub/loop").symlink_to("..")
    assert [path.as_posix() for path in find_images(Path())] == images


def test_a_cameras_depth_is_set_once_for_training_and_prediction(cli, class_folders):
    arguments = "dataset=folder", "model=nearest", "features=color"
    plain = cli.run(*arguments, f"dataset.train={class_folders('plain')}").folder
    for path in class_folders("deep").rglob("*.png"):
        cv2.imwrite(str(path), cv2.imread(str(path)).astype(np.uint16) * 16 + 7)
    assert "dataset.bits" in cli.refused("run", *arguments, "dataset.train=deep")
    run = cli.run(*arguments, "dataset.train=deep", "dataset.bits=12").folder

    def answers(*words):
        return [(row["predicted"], row["score"]) for row in cli.ok("predict", *words).rows]

    assert answers(run, "deep") == answers(plain, "plain") == answers(plain, "deep", "--bits", 12)


def test_our_svg_plots_are_skipped_and_other_svgs_are_refused(cli, class_folders):
    photos = class_folders("photos")
    arguments = "dataset=folder", "model=nearest", "features=color", f"dataset.train={photos}"
    run = cli.run(*arguments)
    answers = cli.ok("predict", run.folder, photos).rows
    for folder in (photos, min(photos.iterdir()), photos / "plots"):
        save_plot(Figure(), folder / "errors.svg")
    assert cli.run(*arguments).result["fingerprint"] == run.result["fingerprint"]
    assert cli.ok("predict", run.folder, photos).rows == answers
    (photos / "plots/logo.svg").write_text("<svg/>")
    assert "logo.svg" in cli.refused("run", *arguments)
