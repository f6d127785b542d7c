import hashlib
import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

# The variables that would keep a new process from behaving as it does for a new user.
NOT_INHERITED = ("HF_", "ORT_", "XDG_", "MPL", "COILBENCH_CACHE", "DO_NOT_TRACK", "DISABLE_TELE")


class Hub(http.server.ThreadingHTTPServer):
    """Serves the files of one folder as any model, and records every request.

    up : whether it has the files
    token : the one that it demands, if any
    requests : each one's path and headers
    home : the empty home folder of the processes that `python` starts
    """

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.up, self.token, self.requests = folder, True, None, []
        self.home = Path("home").absolute()
        self.home.mkdir()

    def paths(self):
        return {path for path, _ in self.requests}

    def python(self, *words):
        """The hub's client reads its address once, so each use is a new process."""
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "HOME": str(self.home)}
        kept = {key: v for key, v in os.environ.items() if not key.startswith(NOT_INHERITED)}
        command = sys.executable, *words
        return subprocess.run(command, capture_output=True, text=True, env=kept | own)

    def coilbench(self, *words):
        return self.python("-m", "coilbench", *words)


class Handler(http.server.BaseHTTPRequestHandler):
    def parse_request(self):
        parsed = super().parse_request()
        if parsed:
            self.server.requests.append((self.path, self.headers))
        return parsed

    def do_HEAD(self):
        hub = self.server
        path = hub.folder / self.path.rpartition("/")[2]
        allowed = not hub.token or self.headers["Authorization"] == f"Bearer {hub.token}"
        content = path.read_bytes() if allowed and hub.up and path.is_file() else b""
        revision = self.path.split("/")[-2]
        self.send_response(200 if content else 404 if allowed else 401)
        self.send_header("X-Repo-Commit", revision if len(revision) == 40 else "a" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        # As the real hub does, it offers the Xet transport, though at its own address.
        self.send_header("X-Xet-Hash", hashlib.sha256(content).hexdigest())
        self.send_header("X-Xet-Refresh-Route", f"http://127.0.0.1:{hub.server_port}/xet/token")
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def own_hub(tiny_network, in_scratch):
    with Hub(tiny_network) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()
