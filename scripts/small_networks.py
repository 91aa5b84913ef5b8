"""The small networks that the GPU report's checks train, and their data.

Their sizes are multiples of what tensor cores want, so that the fast candidates apply to them.
"""

import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from workloads import write_npy

Settings = dict[str, Any]
SAMPLES, IMAGE, FEATURES, CONTEXT, CLASSES = 100, (3, 8, 8), 50, 16, 4
# Rounding can tip the choice of max_pool or relu, so CPU and GPU are compared without them.
SMOOTH: Settings = {
    "vars": {"act": ["silu"], "pool": [{"avg_pool": 2}]},
    "optimizer": {"type": "sgd", "lr": 0.03, "momentum": 0.9, "clip_norm": 1},
}
SHARP: Settings = {
    "vars": {"act": ["relu"], "pool": [{"max_pool": 2}]},
    "optimizer": {"type": "adamw", "lr": 0.003, "clip_norm": 1},
}


def write_classes(folder: Path, name: str, shape: tuple[int, ...]) -> Settings:
    """Noisy bytes whose class shows along the first axis, which augmentation leaves alone."""
    chance, size = random.Random(0), math.prod(shape[1:])
    labels = bytes(index % CLASSES for index in range(SAMPLES))
    planes = (
        bytes(chance.randrange(192) + 64 * (place % CLASSES == label) for _ in range(size))
        for label in labels
        for place in range(shape[0])
    )
    write_npy(folder / f"{name}.npy", "|u1", (SAMPLES, *shape), planes)
    write_npy(folder / f"{name}_labels.npy", "|u1", (SAMPLES,), [labels])
    return {"type": "npy", "path": f"{name}.npy", "labels": f"{name}_labels.npy"}


def write_images(folder: Path) -> Settings:
    augment = [{"shift": 1}, "flip", {"cutout": 2}]
    return write_classes(folder, "images", IMAGE) | {"layout": "nchw", "augment": augment}


def write_rows(folder: Path) -> Settings:
    return write_classes(folder, "rows", (FEATURES,))


def write_text(folder: Path) -> Settings:
    """A few words in any order, so that the next letter depends on those before it."""
    words = random.Random(0).choices(["graph ", "kernel ", "stream ", "warp "], k=SAMPLES * CONTEXT)
    (folder / "words.txt").write_text("".join(words)[: SAMPLES * CONTEXT + 1])
    return {"type": "text", "path": "words.txt", "tokens": "char", "context": CONTEXT}


class Network(NamedTuple):
    write_data: Callable[[Path], Settings]
    settings: Settings


CNN = [
    {"conv": {"filters": 8, "padding": "same"}},
    "batch_norm",
    "$act",
    "$pool",
    {"residual": [{"conv": {"filters": 8, "padding": "same", "bias": False}}, "batch_norm"]},
    "$act",
    "flatten",
    {"dense": 16},
    "$act",
    {"dropout": 0.2},
    {"dense": "$classes"},
]
# As in the benchmark, so that it meets the same kernels.
MLP = [{"dense": 32}, "relu", {"dense": 32}, "relu", {"dense": "$classes"}]
LSTM = [{"embedding": 16}, {"lstm": {"units": 32, "repeat": 2}}, {"dense": "$classes"}]
GPT = [
    {"embedding": {"name": "tokens", "size": 64, "init": 0.1}},
    {"position_embedding": {"init": 0.1}},
    {"residual": ["layer_norm", {"attention": {"heads": 2, "causal": True}}]},
    {"residual": ["layer_norm", {"dense": 128}, "gelu", {"dense": 64}]},
    "layer_norm",
    {"dense": {"tie": "tokens", "units": "$classes", "bias": False}},
]
NETWORKS = {
    "cnn": Network(write_images, {"model": CNN}),
    "mlp": Network(write_rows, {"model": MLP, "optimizer": {"type": "adam", "lr": 0.001}}),
    "lstm": Network(write_text, {"model": LSTM}),
    "gpt": Network(write_text, {"model": GPT}),
}
# For two GPUs, where batch norm would see only a part of the batch.
# The wide layer fills a bucket of gradients.
SHARED_CNN = Network(write_images, {"model": [CNN[0], "$act", "flatten", {"dense": 520}, *CNN[-3:]]})
