import json
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from coilbench.checks.errors import UserError
from coilbench.io.video import read_frames
from coilbench.reports.draw import class_colour

LABELS = ["red_tower", "green_pot", "blue_tent"]


def write_video(name, pictures, codec="libx264", ticks=None, sound=0):
    """Write a video at 10 fps, or with frames at `ticks` tenths, and `sound` seconds of silence."""
    options = {"movflags": "faststart"} if name.endswith(".mp4") else {}
    with av.open(name, "w", options=options) as container:
        stream = container.add_stream(codec, 10)
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.bit_rate = 2_000_000
        audio = sound and container.add_stream("aac", 8000, layout="mono")
        for tick, pixels in zip(ticks or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return Path(name)


@pytest.fixture
def run(cli, class_folders):
    return cli.run("dataset=folder", f"dataset.train={class_folders('photos')}").folder


@pytest.fixture
def views(toys):
    """Ten frames of each toy."""
    return [pixels for label in LABELS for pixels in toys[label][:10]]


def test_each_row_has_its_frame_and_time(cli, run, views):
    ticks = [*range(15), *range(40, 55)]
    video = write_video("a, é.mp4", views, ticks=ticks)
    *rows, still = cli.ok("predict", run, video, "photos/green_pot/0.png", "--every", 4).rows
    assert [(row["predicted"], int(row["frame"]), float(row["time"])) for row in rows] == [
        (LABELS[n // 10], n, ticks[n] / 10) for n in range(0, 30, 4)
    ]
    assert (still["frame"], still["time"]) == ("", "")
    assert "at least 1" in cli.refused("predict", run, video, "--every", 0)


@pytest.mark.parametrize("sound", [0, 5])
@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.avi", "a.ts", "a.flv"])
def test_a_whole_video_is_read_to_its_end(views, name, sound):
    frames = list(read_frames(write_video(name, views, sound=sound)))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 10, abs=0.01)
    assert np.abs(frames[-1].pixels.astype(int) - views[-1]).mean() < 3


def test_a_phones_video_is_read_upright(views):
    content = write_video("a.mp4", [np.rot90(view[:100]).copy() for view in views[:3]]).read_bytes()
    one, start = 1 << 16, content.index(b"tkhd") + 44
    clockwise = np.array([0, one, 0, -one, 0, 0, 0, 0, 1 << 30], ">i4").tobytes()
    Path("a.mp4").write_bytes(content[:start] + clockwise + content[start + len(clockwise) :])
    assert np.abs(next(read_frames(Path("a.mp4"))).pixels.astype(int) - views[0][:100]).mean() < 3


@pytest.mark.parametrize("share", [0.5, 0.7, 0.85])
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg"), ("a.avi", "mpeg4")],
)
def test_a_video_that_is_cut_short_is_noticed(views, name, codec, share):
    content = write_video(name, views, codec).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(UserError, match="is damaged after frame"):
        list(read_frames(Path(name)))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mp4", "mpeg4"), ("a.avi", "mjpeg")]
)
def test_a_hole_in_a_video_is_noticed(views, name, codec):
    content = bytearray(write_video(name, views, codec).read_bytes())
    start, length = len(content) // 2, len(content) // 6
    content[start : start + length] = bytes(length)
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match="is damaged after frame"):
        list(read_frames(Path(name)))


def test_the_finished_rows_and_drawings_of_a_damaged_video_are_kept(cli, run, views):
    content = write_video("a.avi", views, "mjpeg").read_bytes()
    whole = cli.ok("predict", run, "a.avi").rows
    Path("a.avi").write_bytes(content[: len(content) * 2 // 3])
    Path("empty.mp4").touch()
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.avi\n")
    given = "a.avi", "empty.mp4", "list.mp4", "gone.mov", "photos/green_pot/0.png"
    answer = cli("predict", run, *given, "--draw", "marked")
    *rows, still = answer.rows
    assert answer.status == 1 and still["predicted"] == "green_pot"
    assert 15 < len(rows) < 25
    for ours, its in zip(rows, whole, strict=False):
        assert float(ours.pop("score")) == pytest.approx(float(its["score"]), abs=1e-3)
        assert all(ours[column] == its[column] for column in ("predicted", "frame", "time"))
    assert f"a.avi is damaged after frame {len(rows) - 1}" in answer.err
    assert all(f"Cannot read the video {name}" in answer.err for name in given[1:4])
    assert len(list(read_frames(Path("marked/a.mp4")))) == len(rows)


def test_a_drawn_video_keeps_its_frame_rate_and_replaces_only_a_drawn_one(cli, run, views):
    video = write_video("a.avi", [view[:127, :125].copy() for view in views], "mjpeg")
    for _ in range(2):
        cli.ok("predict", run, video, "--every", 2, "--draw", "marked")
    capture = cv2.VideoCapture("marked/a.mp4")
    assert capture.get(cv2.CAP_PROP_FRAME_COUNT) == 15
    assert capture.get(cv2.CAP_PROP_FPS) == pytest.approx(5, abs=0.01)
    corner = capture.read()[1][1, 2, ::-1].tolist()
    assert corner == pytest.approx(class_colour(2), abs=40)
    write_video("a.mp4", views)
    assert "would overwrite the video" in cli.refused("predict", run, video, "--draw", ".")


def test_memory_does_not_grow_with_the_length(cli, run, views):
    def peak(repeats):
        video = write_video("a.avi", views * repeats, "mjpeg")
        tracemalloc.start()
        try:
            cli.ok("predict", run, video, "--draw", "marked", "-o", f"{repeats}.csv", "--n-jobs", 1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(30) < peak(10) + 100 * views[0].nbytes


def test_a_videos_coco_file_brings_its_frames_and_trains(cli, run, views):
    video = write_video("clip.mp4", views)
    assert "--output" in cli.refused("predict", run, video, "--format", "coco")
    cli.ok("predict", run, video, "--every", 5, "-o", "set/labels.json")
    images = json.loads(Path("set/labels.json").read_bytes())["images"]
    assert [each["file_name"] for each in images] == [
        f"clip-frames/clip-{n:06}.jpg" for n in range(0, 30, 5)
    ]
    again = cli.run("dataset=folder", "dataset.train=set/labels.json", "dataset.test_share=0")
    assert (
        cli.ok("predict", again.folder, "photos/blue_tent/0.png").rows[0]["predicted"] == LABELS[2]
    )
