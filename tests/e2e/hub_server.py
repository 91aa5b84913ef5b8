"""Loopback servers that stand in for the hub and for its storage."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np

from support import write_safetensors

COMMIT, TOKEN = "c0" * 20, "hf_made_up"
MEAN, STD = [0.25, 0.5, 0.75], [0.5, 2, 4]
WEIGHTS = {"fc.weight": np.arange(9, dtype=np.float32).reshape(3, 3) / 4, "fc.bias": np.ones(3, np.float32)}


def digest(name: str, content: bytes) -> str:
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub(ThreadingHTTPServer):
    """It has one model, own/net. It keeps large files on another host, as the real one does."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub, self.storage = self, Storage(self)
        self.files = {
            "model.safetensors": Path(write_safetensors("served.safetensors", WEIGHTS)).read_bytes(),
            "config.json": json.dumps({"pretrained_cfg": {"mean": MEAN, "std": STD}}).encode(),
        }
        self.damaged: dict[str, bytes] = {}  # sent in place of the files
        self.lies: dict[str, str] = {}  # headers
        self.private = False
        # By method and file, the statuses and headers of the next answers.
        self.troubles: dict[tuple[str, str], list[tuple[int, dict[str, str]]]] = {}
        self.most_bytes: int | None = None  # of a body, after which the connection is cut
        self.ranges: list[str] = []
        self.requests: list[tuple[str, str, str | None]] = []  # method, path, authorization


class Storage(ThreadingHTTPServer):
    def __init__(self, hub: Hub) -> None:
        super().__init__(("127.0.0.2", 0), Handler)
        self.hub = hub


class Handler(BaseHTTPRequestHandler):
    server: Hub | Storage

    def answer(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        if status == 200 and "Range" in self.headers:
            self.server.hub.ranges.append(self.headers["Range"])
            first = int(self.headers["Range"][6:-1])
            headers = headers | {"Content-Range": f"bytes {first}-{len(body) - 1}/{len(body)}"}
            status, body = 206, body[first:]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))} | self.server.hub.lies).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: self.server.hub.most_bytes])

    def do_GET(self) -> None:
        hub, storage = self.server.hub, f"http://127.0.0.2:{self.server.hub.storage.server_port}"
        hub.requests.append((self.command, self.path, self.headers["Authorization"]))
        _, owner, model, _, revision, name = urlsplit(self.path).path.split("/")
        content, commit = hub.files.get(name, b""), {"X-Repo-Commit": COMMIT}
        if troubles := hub.troubles.get((self.command, name)):
            self.answer(*troubles.pop(0), b"<html>Sorry</html>")
        elif owner == "storage":
            self.answer(200, {}, hub.damaged.get(name, content))
        elif owner == "renamed":
            self.answer(307, {"Location": self.path.replace("renamed", "own")})
        elif owner == "elsewhere":
            self.answer(307, {"Location": storage + self.path.replace("elsewhere", "own")})
        elif hub.private and self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer(401, {})
        elif model != "net":
            self.answer(404, {})
        elif unquote(revision) not in ("main", "refs/pr/1", COMMIT):
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif not content:
            self.answer(404, commit | {"X-Error-Code": "EntryNotFound"})
        elif name.endswith(".safetensors"):
            linked = {"X-Linked-ETag": f'"{digest(name, content)}"', "X-Linked-Size": str(len(content))}
            self.answer(
                302, commit | linked | {"Location": f"{storage}/storage/net/resolve/{revision}/{name}"}
            )
        else:
            self.answer(
                200, commit | {"ETag": f'W/"{digest(name, content)}"'}, hub.damaged.get(name, content)
            )

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass
