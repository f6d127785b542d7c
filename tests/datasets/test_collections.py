"""The downloader, against a server of our own on loopback."""

import hashlib
import http.server
import io
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from coilbench.checks.errors import UserError
from coilbench.datasets.coil.collections import CoilArchive, PhotoCollection, obtain
from coilbench.datasets.coil.download import download

NAMES = ["obj1__0.png", "obj1__1.png", "obj2__0.png", "obj2__1.png"]


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def server(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append(self.path)
            content = served.files.get(self.path)
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write((content or b"")[: served.cut])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.requests, served.cut = {}, [], None
        served.url = f"http://127.0.0.1:{served.server_port}"
        monkeypatch.setenv("COILBENCH_MIRROR", served.url)
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def archive(server):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as contents:
        for name in [*NAMES, "convert.pl"]:
            contents.writestr(f"tiny/{name}", name)
    server.files["/tiny.zip"] = buffer.getvalue()
    return CoilArchive("tiny", "x/tiny.zip", f"sha256:{sha256(buffer.getvalue())}", 2, range(2))


def test_an_archive_is_fetched_once(archive, server):
    for _ in range(2):
        assert [path.read_text() for path in obtain(archive, Path("data"))] == NAMES
    assert server.requests == ["/tiny.zip"]


def test_an_interrupted_download_leaves_nothing_and_the_next_one_works(archive, server):
    server.cut = 100
    with pytest.raises(UserError, match="Could not download"):
        obtain(archive, Path("data"))
    assert not list(Path("data").iterdir())
    server.cut = None
    assert len(obtain(archive, Path("data"))) == 4


def test_a_wrong_digest_is_refused(archive):
    with pytest.raises(UserError, match="digest"):
        obtain(replace(archive, digest=f"sha256:{sha256(b'other')}"), Path("data"))
    assert not list(Path("data").iterdir())


def test_an_archive_put_in_place_by_hand_is_used(archive, server):
    Path("tiny.zip").write_bytes(server.files["/tiny.zip"])
    assert len(obtain(archive, Path())) == 4
    assert not server.requests


def test_the_second_address_is_tried(server, monkeypatch):
    monkeypatch.delenv("COILBENCH_MIRROR")
    server.files["/new/a"] = b"abc"
    download([f"{server.url}/old/a", f"{server.url}/new/a"], f"sha256:{sha256(b'abc')}", Path("a"))
    assert Path("a").read_bytes() == b"abc"


def test_only_the_missing_photos_are_fetched(server):
    server.files = {"/1.jpg": b"one", "/2.jpg": b"two"}
    Path("list").write_text(f"train/1.jpg {sha256(b'one')}\ntest/2.jpg {sha256(b'two')}\n")
    photos = PhotoCollection(registry=Path("list"))
    obtain(photos, Path())[0].unlink()
    assert [path.read_text() for path in obtain(photos, Path())] == ["one", "two"]
    assert server.requests == ["/1.jpg", "/2.jpg", "/1.jpg"]


def test_a_nested_folder_is_found_and_missing_files_are_named(archive):
    Path("tiny/tiny").mkdir(parents=True)
    for name in NAMES:
        Path("tiny/tiny", name).touch()
    obtain(archive, Path())[2].unlink()
    with pytest.raises(UserError, match=r"lacks 1 of 4 images: obj2__0\.png"):
        obtain(archive, Path())


def test_offline_says_which_file_goes_where(cli):
    message = cli.refused("run", "data_dir=here")
    assert str(Path("here/coil-100.zip").absolute()) in message
    assert "dataset=demo" in message
