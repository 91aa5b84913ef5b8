"""A model hub on the loopback address, whose answers to downloads a test dictates byte for byte.

A hub states each file's checksum itself, so, unlike a dataset's mirror, it can serve one that matches.
"""

import hashlib
import json
import socket
import struct
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np

from support import clusters, npy_data, write_config, write_safetensors

WEIGHTS_PATH = "/own/net/resolve/main/model.safetensors"


def reply(status: int, body: bytes = b"", **headers: object) -> bytes:
    """An underscore in a header's name stands for a dash. Content_Length=None leaves that header out."""
    headers = {"Connection": "close", "Content_Length": len(body), **headers}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items() if value is not None]
    return f"HTTP/1.1 {status} \r\n{''.join(lines)}\r\n".encode() + body


class ScriptedHub(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        tensors = {"dense1.weight": np.eye(3, dtype=np.float32), "dense1.bias": np.ones(3, np.float32)}
        self.weights = Path(write_safetensors("served.safetensors", tensors)).read_bytes()
        description = json.dumps({"mean": [0.25, 0.5, 0.75], "std": [0.5, 2, 4]}).encode()
        self.files = {"model.safetensors": self.weights, "config.json": description}
        self.script: dict[str, bytes] = {}  # by path, what a GET gets in place of the file
        self.once: list[bytes] = []  # what the next GETs get, before that
        self.ranges = False  # are served
        self.resets = False  # each GET's connection, rather than closing it
        self.downloads: list[tuple[str, str | None]] = []  # path and authorization


class Handler(BaseHTTPRequestHandler):
    server: ScriptedHub

    def send(self, answer: bytes) -> None:
        with suppress(ConnectionError):
            self.wfile.write(answer)

    def do_HEAD(self) -> None:
        content = self.server.files.get(Path(self.path).name)
        if content is None:
            self.send(reply(404, X_Repo_Commit="c0" * 20))
        else:
            digest = hashlib.sha256(content).hexdigest()
            self.send(reply(200, Content_Length=len(content), ETag=digest, X_Repo_Commit="c0" * 20))

    def do_GET(self) -> None:
        hub = self.server
        hub.downloads.append((self.path, self.headers["Authorization"]))
        first = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.ranges else 0
        if hub.once:
            self.send(hub.once.pop(0))
        elif self.path in hub.script:
            self.send(hub.script[self.path])
        else:
            self.send(reply(206 if first else 200, hub.files[Path(self.path).name][first:]))
        if hub.resets:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()


def run_from_hub() -> list[str]:
    data = npy_data(*clusters(12, (3, 2, 2)), layout="nchw", val=0)
    model = ["global_avg_pool", {"dense": "$classes"}]
    return [
        "run",
        write_config(data=data, model=model, weights="hf:own/net", device="cpu"),
        "--out",
        "kept/out",
    ]
