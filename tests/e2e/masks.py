"""Photos with masks, and a 1x1 convolution whose given weights let NumPy work out every number."""

import shutil
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pytest
from PIL import Image

from photos import encoded, noise
from support import Array, Event, Result, Trainer, Where, write_config, write_file, write_safetensors

SIZE, IGNORED = 8, 255
VALUES = np.array([2, 10, 200])  # in another order as text
COLOURS = 255 * np.eye(3, dtype=np.uint8)
WEIGHTS = np.array([[4, -1, 0.5], [-2, 5, 0], [1, -1, 3]], np.float32)  # a pure colour gives its own class
HEAD = {"conv": {"filters": "$classes", "kernel": 1, "bias": False}}
STILL = {"type": "sgd", "lr": 1e-30}
ORIENTATION = 0x112


def config(data: Mapping[str, Any] | None = None, **settings: Any) -> str:
    own = {"type": "segmentation", "path": "photos", "masks": "masks", "size": SIZE, "ignore": IGNORED}
    start = write_safetensors("start.safetensors", {"conv1.weight": WEIGHTS[:, :, None, None]})
    usual = {"model": [HEAD], "weights": start, "optimizer": STILL, "batch_size": 4, "device": "cpu"}
    return write_config(data={**own, "val": 0, "normalize": "none", **(data or {})}, **usual | settings)


def classes(seed: int = 0, width: int = SIZE, height: int = SIZE) -> Array:
    return np.random.default_rng(seed).integers(0, 3, (height, width))


def write_pair(name: str, photo: Array, mask: Array, prefix: str = "") -> None:
    write_file(f"{prefix}photos/{name}.bmp", encoded(photo, "BMP"))
    write_file(f"{prefix}masks/{name}.png", encoded(mask.astype(np.uint8)))


def write_painted(*names: str, prefix: str = "") -> None:
    """Each pixel has the colour of its class, so only a mask that is out of place gives an error."""
    for name in names:
        own = classes(zlib.crc32(f"{prefix}{name}".encode()))
        write_pair(name, COLOURS[own], VALUES[own], prefix)


def write_noisy(count: int = 7, seed: int = 0, prefix: str = "") -> tuple[Array, Array]:
    """Photos, and their classes with -1 for none. Photo N has N rows ignored, and the last has all."""
    photos = np.stack([noise(SIZE, SIZE, seed + number) for number in range(count)])
    labels = np.stack([classes(seed + number) for number in range(count)])
    for number in range(count):
        labels[number, : number if number < count - 1 else SIZE] = -1
        write_pair(str(number), photos[number], np.append(VALUES, IGNORED)[labels[number]], prefix)
    return photos, labels


def softmax(logits: Array) -> Array:
    powers = np.exp(logits)
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def probabilities(photos: Array) -> Array:
    return softmax(photos / 255 @ WEIGHTS.T)


def scores(predicted: Array, labels: Array) -> dict[str, Any]:
    rows, wanted = predicted[labels >= 0], labels[labels >= 0]
    confusion = np.bincount(3 * wanted + rows.argmax(1), minlength=9).reshape(3, 3)
    unions = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
    return {
        "loss": pytest.approx(-np.log(rows[np.arange(len(rows)), wanted]).mean(), rel=1e-5),
        "accuracy": pytest.approx(confusion.trace() / len(rows)),
        "miou": pytest.approx((confusion.diagonal()[unions > 0] / unions[unions > 0]).mean()),
        "confusion": confusion.tolist(),
        "pixels": len(rows),
    }


def assert_scores(event: Event, expected: Mapping[str, Any], prefix: str = "") -> None:
    names = {"": list(expected), "train_": ["loss", "accuracy"], "val_": ["loss", "accuracy", "miou"]}[prefix]
    assert {name: event[prefix + name] for name in names} == {name: expected[name] for name in names}


def assert_all_in_place(trainer: Trainer, samples: int, *overrides: str) -> Result:
    shutil.rmtree("out", ignore_errors=True)
    strongest = write_safetensors("eye.safetensors", {"conv1.weight": np.eye(3)[:, :, None, None]})
    result = trainer.run(config(weights=strongest), "--out", "out", *overrides)
    assert result.event("start")["train_samples"] == samples
    assert result.event("epoch")["train_accuracy"] == 1
    return result


def png(values: Array, depth: int, *, palette: bool = False, interlaced: bool = False) -> bytes:
    """Pillow writes neither interlaced files nor grey of 2 and 4 bits."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    parts = [values[y::down, x::across] for y, down, x, across in adam7] if interlaced else [values]
    bits = [row[:, None] >> np.arange(depth)[::-1] & 1 for part in parts for row in part]
    header = struct.pack(">IIBBBBB", *values.shape[::-1], depth, 3 * palette, 0, 0, interlaced)
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header),
            chunk(b"PLTE", noise(2**depth, 1).tobytes()) if palette else b"",
            chunk(b"IDAT", zlib.compress(b"".join(b"\0" + np.packbits(row).tobytes() for row in bits))),
            chunk(b"IEND", b""),
        ]
    )


def read_mask(path: Where) -> Array:
    with Image.open(path) as image:
        return np.asarray(image)
