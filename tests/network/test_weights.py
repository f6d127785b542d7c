"""Where the weights come from. The hub here is a server of our own."""

import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

from coilbench.network.weights import DIGESTS, SMALL

CUE = "dataset=demo", "experiment=smoke", "features=dinov2"


@pytest.fixture
def own_hub(tiny_network):
    """Serves the tiny network under any name while it is `up`, and notes what is asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.append(self.path)
            path = tiny_network / self.path.rpartition("/")[2]
            content = path.read_bytes() if server.up and path.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    def coilbench(*words):
        """The client reads its address once, so this is another process."""
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": "home"}
        kept = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        command = sys.executable, "-m", "coilbench", *words
        return subprocess.run(command, capture_output=True, text=True, env=kept | own)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.up, server.asked, server.coilbench = True, [], coilbench
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_network_is_fetched_on_first_use_and_never_again(own_hub):
    arguments = "run", *CUE, "features.dinov2.source=our/tiny"
    assert own_hub.coilbench(*arguments, "cache_dir=first").returncode == 0
    assert any(path.endswith("model.safetensors") for path in own_hub.asked)
    own_hub.asked.clear()
    assert own_hub.coilbench(*arguments, "cache_dir=second").returncode == 0
    assert not own_hub.asked


def test_a_download_with_another_hash_is_refused(own_hub):
    answer = own_hub.coilbench("run", "model=holistic_dino")
    assert answer.returncode == 2
    assert DIGESTS[SMALL] in answer.stderr and "Delete it" in answer.stderr


def test_without_the_hub_a_run_says_what_to_do_and_the_demo_goes_on(own_hub):
    own_hub.up = False
    answer = own_hub.coilbench("run", "model=holistic_dino")
    assert answer.returncode == 2
    assert "model.source=FOLDER" in answer.stderr and "Traceback" not in answer.stderr
    answer = own_hub.coilbench("reproduce", "demo", "experiment=smoke")
    assert answer.returncode == 0, answer.stderr
    assert "Skipped holistic_dino" in answer.stdout.replace("\\", "")
    assert "| keypoints" in answer.stdout


def without_a_layer(folder):
    arrays = load_file(folder / "model.safetensors")
    save_file({k: v for k, v in arrays.items() if ".3." not in k}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "config.json").unlink(), "lacks config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot read"),
        (lambda folder: (folder / "config.json").write_text(json.dumps([])), "is not DINOv2"),
        (lambda folder: os.truncate(folder / "model.safetensors", 50_000), "Cannot read"),
        (without_a_layer, "incomplete"),
    ],
)
def test_a_folder_that_cannot_serve_is_refused_with_the_cause(cli, tiny_network, spoil, cause):
    spoil(Path(shutil.copytree(tiny_network, "network")))
    assert cause in cli.refused("run", *CUE, "features.dinov2.source=network")
