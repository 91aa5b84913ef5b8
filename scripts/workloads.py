"""What the benchmark trains, and the generated data that it trains on."""

import json
import math
import os
import random
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Data(NamedTuple):
    name: str
    samples: int
    shape: tuple[int, ...]
    classes: int
    is_text: bool = False  # a sample is then a window of characters, and each step has a target


class Workload(NamedTuple):
    data: Data
    convolves: bool = False
    config: str = ""  # the text of its own
    fine_tunes: str = ""  # a shipped config; without either, the workload is the shipped config of its name


CIFAR = Data("colour", 50_000, (3, 32, 32), 10)
MNIST = Data("grey", 60_000, (1, 28, 28), 10)
TABLE = Data("table", 204_800, (50,), 2)
PHOTOS = Data("photos", 1024, (3, 224, 224), 37)
TEXT = Data("text", 16_000, (64,), 65, is_text=True)
TABULAR_CONFIG = """\
data: {type: npy}
model: [dense: 32, relu, dense: 32, relu, dense: 2]
optimizer: {type: adam, lr: 3e-4}
"""
LSTM_CONFIG = """\
data: {type: text}
model: [embedding: 128, lstm: {units: 256, repeat: 2}, dense: $classes]
optimizer: {type: adam, lr: 2e-3, clip_norm: 1.0}
batch_size: 32
"""
GPT_CONFIG = """\
data: {type: text}
blocks:
  transformer:
    layers:
      - residual: [layer_norm, attention: {heads: 4, causal: true}]
      - residual: [layer_norm, dense: 512, gelu, dense: 128]
model: [embedding: 128, position_embedding, transformer: {repeat: 4}, layer_norm, dense: $classes]
optimizer: {type: adamw, lr: 1e-3, clip_norm: 1.0}
batch_size: 12
"""
WORKLOADS = {
    "cifar10_vgg16": Workload(CIFAR, convolves=True),
    "cifar10_resnet18": Workload(CIFAR, convolves=True),
    "fashion_mnist_cnn": Workload(MNIST, convolves=True),
    "quickstart": Workload(MNIST, convolves=True),
    "mnist_mlp": Workload(MNIST),
    "tabular_32": Workload(TABLE, config=f"{TABULAR_CONFIG}batch_size: 32\n"),
    "tabular_2048": Workload(TABLE, config=f"{TABULAR_CONFIG}batch_size: 2048\n"),
    "char_lstm": Workload(TEXT, config=LSTM_CONFIG),
    "char_gpt": Workload(TEXT, config=GPT_CONFIG),
    "finetune_resnet18": Workload(PHOTOS, convolves=True, fine_tunes="pets_resnet18"),
    "finetune_resnet50": Workload(PHOTOS, convolves=True, fine_tunes="pets_resnet50"),
}
GROUPS = {"finetune": [name for name, workload in WORKLOADS.items() if workload.fine_tunes]}
# The quickest to compile goes first, and leaves its spare time to the others.
CUDA_WORKLOADS = ["tabular_32", "cifar10_vgg16", "cifar10_resnet18"]
# Every layer is trained, as after the thaw. Random weights are as fast, and need no download.
FINE_TUNING_CONFIG = """\
data: {type: npy, augment: [resized_crop: 0.35, flip]}
weights: none
freeze: none
"""


class Job(NamedTuple):
    """What one process trains."""

    workload: str
    config: str
    device: str
    precision: str
    threads: int
    channels_last: bool = False
    compiled: bool = False


def write_npy(path: Path, dtype: str, shape: tuple[int, ...], rows: Iterable[bytes]) -> None:
    header = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode())
        file.writelines(rows)
        file.flush()
        os.fsync(file.fileno())  # or it is written back during a timing


def write_arrays(data: Data, folder: Path) -> tuple[Path, Path]:
    """Draws rows from a small stock, which is quick and keeps this process small."""
    inputs, labels = folder / f"{data.name}.npy", folder / f"{data.name}_labels.npy"
    if not inputs.exists():
        chance, size, images = random.Random(0), math.prod(data.shape), len(data.shape) == 3
        stock = [
            chance.randbytes(size) if images else bytes(array("f", (chance.gauss(0, 1) for _ in range(size))))
            for _ in range(256)
        ]
        rows = chance.choices(stock, k=data.samples)
        write_npy(inputs, "|u1" if images else "<f4", (data.samples, *data.shape), rows)
        write_npy(
            labels, "|u1", (data.samples,), [bytes(chance.choices(range(data.classes), k=data.samples))]
        )
    return inputs, labels


def write_data(data: Data, folder: Path) -> list[str]:
    """Returns the overrides with which trainer reads it."""
    if not data.is_text:
        inputs, labels = write_arrays(data, folder)
        return ["data.type=npy", f"data.path={inputs}", f"data.labels={labels}"]
    path, letters = folder / f"{data.name}.txt", [chr(ord("0") + i) for i in range(data.classes)]
    if not path.exists():
        path.write_text("".join(random.Random(0).choices(letters, k=data.samples * data.shape[0] + 1)))
    return [f"data.path={path}", "data.tokens=char", f"data.context={data.shape[0]}"]


def shipped_config(name: str, configs: Path) -> Path:
    return configs.resolve() / f"{WORKLOADS[name].fine_tunes or name}.yaml"


def config_for(name: str, configs: Path, folder: Path) -> str:
    workload, shipped, path = WORKLOADS[name], shipped_config(name, configs), folder / f"{name}.yaml"
    if workload.config:
        path.write_text(workload.config)
    elif workload.fine_tunes:
        path.write_text(f"include: {json.dumps(str(shipped), ensure_ascii=False)}\n{FINE_TUNING_CONFIG}")
    else:
        return str(shipped)
    return str(path)
