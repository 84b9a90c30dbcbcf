"""A stand-in for the Hugging Face hub, on loopback, with a cache of its own."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        repo, rest = "/".join(parts[:2]), parts[2:]
        files = self.server.repos.get(repo)
        if files is None:
            return self.send(b"{}", 404)
        if rest[:1] == ["tree"]:
            tree = [
                {"type": "file", "path": name, "size": len(body), "oid": digest(body)}
                for name, body in files.items()
            ]
            return self.send(json.dumps(tree).encode())
        if rest[:1] != ["resolve"]:
            names = [{"rfilename": name} for name in files]
            return self.send(json.dumps({"id": repo, "sha": COMMIT, "siblings": names}).encode())
        name = "/".join(rest[2:])
        if self.command == "GET":
            self.server.sent.append(f"{repo}/{name}")
        return self.send(files[name], whole=f"{repo}/{name}" not in self.server.cut)

    do_HEAD = do_GET

    def send(self, body, status=200, whole=True):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", digest(body))
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body if whole else body[: len(body) // 2])

    def log_message(self, *args):
        pass


def digest(body):
    return hashlib.sha1(body).hexdigest()


@contextmanager
def serving(cache):
    """Its `repos` map names to files. A file in `cut` is sent only in part."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        server.repos, server.sent, server.cut = {}, [], set()
        server.cache = cache
        url = f"http://127.0.0.1:{server.server_port}"
        patch.setenv("JURYGRAPH_CACHE", str(server.cache))
        patch.setenv("HF_ENDPOINT", url)
        patch.setenv("HF_HOME", str(server.cache / "hub"))
        patch.setenv("HF_HUB_OFFLINE", "0")
        patch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        # The hub client read the environment when it was imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        patch.setattr(constants, "ENDPOINT", url)
        patch.setattr(constants, "HF_HUB_CACHE", str(server.cache / "hub"))
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
