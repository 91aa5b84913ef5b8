"""What the benchmark and the GPU report train, and the generated data that they train on."""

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
    shape: tuple[int, ...]
    classes: int
    cpu_samples: int
    gpu_samples: int  # whole batches, and enough of them that the end of an epoch is rare
    tokens: str = ""  # char or word: a sample is then a window of text, and each step has a target
    boxes: int = 0  # in each photo, for a detector

    def samples(self, device: str) -> int:
        return self.cpu_samples if device == "cpu" else self.gpu_samples


class Workload(NamedTuple):
    data: Data
    shipped: str = ""  # the config that it starts from
    config: str = ""  # the settings of its own
    convolves: bool = False
    is_recurrent: bool = False


def fine_tuning(shipped: str, batch_size: int = 32) -> Workload:
    """Every layer is trained, as after the thaw. Random weights are as fast, and need no download."""
    config = f"""\
data: {{type: npy, augment: [resized_crop: 0.35, flip]}}
weights: none
freeze: none
batch_size: {batch_size}
"""
    return Workload(PHOTOS, shipped, config, convolves=True)


def detection(shipped: str, batch_size: int) -> Workload:
    config = f"""\
data: {{type: detection, size: {SCENES.shape[1]}, augment: flip}}
weights: none
monitor: val_loss
batch_size: {batch_size}
"""
    return Workload(SCENES, shipped, config, convolves=True)


def tabular(batch_size: int) -> Workload:
    config = f"""\
data: {{type: npy}}
model: [dense: 32, relu, dense: 32, relu, dense: 2]
optimizer: {{type: adam, lr: 3e-4}}
batch_size: {batch_size}
"""
    return Workload(TABLE, config=config)


def lstm(data: Data, embedding: int, units: int, layers: int, batch_size: int) -> Workload:
    config = f"""\
data: {{type: text}}
model: [embedding: {embedding}, lstm: {{units: {units}, repeat: {layers}}}, dense: $classes]
optimizer: {{type: adam, lr: 2e-3, clip_norm: 1.0}}
batch_size: {batch_size}
"""
    return Workload(data, config=config, is_recurrent=True)


def gpt(data: Data, width: int, heads: int, blocks: int, batch_size: int) -> Workload:
    config = f"""\
data: {{type: text}}
blocks:
  transformer:
    layers:
      - residual: [layer_norm, attention: {{heads: {heads}, causal: true}}]
      - residual: [layer_norm, dense: {4 * width}, gelu, dense: {width}]
model:
  - embedding: {{name: tokens, size: {width}, init: 0.02}}
  - position_embedding
  - transformer: {{repeat: {blocks}}}
  - layer_norm
  - dense: {{tie: tokens, units: $classes, bias: false}}
optimizer: {{type: adamw, lr: 3e-4, clip_norm: 1.0}}
batch_size: {batch_size}
"""
    return Workload(data, config=config)


CIFAR = Data("colour", (3, 32, 32), 10, 50_000, 51_200)
MNIST = Data("grey", (1, 28, 28), 10, 60_000, 61_440)
TABLE = Data("table", (50,), 2, 204_800, 1_024_000)
PHOTOS = Data("photos", (3, 224, 224), 37, 1024, 4096)
SCENES = Data("scenes", (3, 512, 512), 90, 128, 512, boxes=7)  # COCO's mean
LETTERS = Data("letters", (64,), 65, 16_000, 28_800, "char")
WORDS = Data("words", (70,), 30_000, 32_000, 32_000, "word")
PAGES = Data("pages", (1024,), 50_304, 2048, 2048, "word")
WORKLOADS = {
    "cifar10_vgg16": Workload(CIFAR, "cifar10_vgg16", convolves=True),
    "cifar10_resnet18": Workload(CIFAR, "cifar10_resnet18", convolves=True),
    "cifar10_fast": Workload(
        CIFAR._replace(gpu_samples=50_000), "cifar10_fast", "batch_size: 2000\n", convolves=True
    ),
    "fashion_mnist_cnn": Workload(MNIST._replace(gpu_samples=60_000), "fashion_mnist_cnn", convolves=True),
    "quickstart": Workload(MNIST, "quickstart", convolves=True),
    "mnist_mlp": Workload(MNIST, "mnist_mlp"),
    "tabular_32": tabular(batch_size=32),
    "tabular_2048": tabular(batch_size=2048),
    "char_lstm": lstm(LETTERS, embedding=128, units=256, layers=2, batch_size=32),
    "word_lstm": lstm(WORDS, embedding=400, units=1152, layers=3, batch_size=64),
    "char_gpt": gpt(LETTERS, width=128, heads=4, blocks=4, batch_size=12),
    "gpt2": gpt(PAGES, width=768, heads=12, blocks=12, batch_size=16),
    "finetune_resnet18": fine_tuning("pets_resnet18"),
    "finetune_resnet50": fine_tuning("pets_resnet50"),
    "efficientnet_b0": fine_tuning("pets_efficientnet_b0"),
    "efficientdet_d0": detection("efficientdet_d0", batch_size=8),
    "resnet50": fine_tuning("pets_resnet50", batch_size=256),
    "mobilenet_v3": fine_tuning("pets_mobilenet_v3", batch_size=128),
}
GROUPS = {"finetune": ["finetune_resnet18", "finetune_resnet50"]}
CPU_WORKLOADS = [
    *("cifar10_vgg16", "cifar10_resnet18", "fashion_mnist_cnn", "quickstart", "mnist_mlp"),
    *("tabular_32", "tabular_2048", "char_lstm", "char_gpt", *GROUPS["finetune"]),
    *("efficientnet_b0", "efficientdet_d0"),
]
# With their precisions. The most important come first, because time may run out before the last.
GPU_WORKLOADS = {
    "cifar10_vgg16": ["bf16", "tf32", "fp32"],
    "cifar10_resnet18": ["bf16", "tf32"],
    "char_gpt": ["bf16"],
    "char_lstm": ["tf32"],
    "tabular_32": ["fp32"],
    "cifar10_fast": ["bf16"],
    "resnet50": ["bf16"],
    "gpt2": ["bf16"],
    "mobilenet_v3": ["bf16"],
    "word_lstm": ["fp16"],
    "fashion_mnist_cnn": ["bf16"],
    "mnist_mlp": ["fp32"],
    "tabular_2048": ["fp32"],
}


class Job(NamedTuple):
    """What one process trains."""

    workload: str
    config: str
    device: str
    precision: str
    threads: int
    channels_last: bool = False  # for PyTorch


def write_npy(path: Path, dtype: str, shape: tuple[int, ...], rows: Iterable[bytes]) -> None:
    header = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode())
        file.writelines(rows)
        file.flush()
        os.fsync(file.fileno())  # or it is written back during a timing


def write_arrays(data: Data, samples: int, folder: Path) -> list[str]:
    """Draws rows from a small stock, which is quick and keeps this process small."""
    inputs, labels = (folder / f"{data.name}_{samples}_{part}.npy" for part in ("inputs", "labels"))
    if not labels.exists():
        chance, size, images = random.Random(0), math.prod(data.shape), len(data.shape) == 3
        stock = [
            chance.randbytes(size) if images else bytes(array("f", (chance.gauss(0, 1) for _ in range(size))))
            for _ in range(256)
        ]
        write_npy(
            inputs, "|u1" if images else "<f4", (samples, *data.shape), chance.choices(stock, k=samples)
        )
        write_npy(labels, "|u1", (samples,), [bytes(chance.choices(range(data.classes), k=samples))])
    return ["data.type=npy", f"data.path={inputs}", f"data.labels={labels}"]


def write_text(data: Data, samples: int, folder: Path) -> list[str]:
    """The text starts with every token, so that with <unk> the vocabulary has exactly `classes` entries."""
    path, (context,) = folder / f"{data.name}_{samples}.txt", data.shape
    if not path.exists():
        tokens = [chr(ord("0") + i) if data.tokens == "char" else f"t{i} " for i in range(data.classes - 1)]
        rest = random.Random(0).choices(tokens, k=samples * context + 1 - len(tokens))
        path.write_text("".join(tokens + rest))
    sizes = [f"data.context={context}", f"data.vocabulary={data.classes}"]
    return [f"data.path={path}", f"data.tokens={data.tokens}", *sizes]


def random_boxes(data: Data, photo: int) -> list[tuple[float, float, float, float, int]]:
    """Each one's left, top, right and bottom, in fractions of the photo, and its class."""
    chance, boxes = random.Random(photo), []
    for _ in range(data.boxes):
        (left, right), (top, bottom) = (sorted([chance.random(), chance.random()]) for _ in range(2))
        boxes.append((left, top, right, bottom, chance.randrange(data.classes)))
    return boxes


def write_scenes(data: Data, samples: int, folder: Path) -> list[str]:
    """Photos of noise, with YOLO's files beside them."""
    path, size, (_, height, width) = folder / f"{data.name}_{samples}", math.prod(data.shape), data.shape
    header = f"P6 {width} {height} 255\n".encode()
    if not path.exists():
        path.mkdir()
        (path / "classes.txt").write_text("".join(f"class {i}\n" for i in range(data.classes)))
        for photo in range(samples):
            (path / f"{photo}.ppm").write_bytes(header + random.Random(photo).randbytes(size))
            lines = [
                f"{label} {(left + right) / 2} {(top + bottom) / 2} {right - left} {bottom - top}\n"
                for left, top, right, bottom, label in random_boxes(data, photo)
            ]
            (path / f"{photo}.txt").write_text("".join(lines))
    return [f"data.path={path}", f"data.boxes={path}"]


def write_data(data: Data, folder: Path, device: str = "cpu") -> list[str]:
    """Returns the overrides with which trainer reads it."""
    write = write_text if data.tokens else write_scenes if data.boxes else write_arrays
    return write(data, data.samples(device), folder)


def missing_config(name: str, configs: Path) -> str:
    """The file that the workload starts from, if the folder lacks it."""
    shipped = WORKLOADS[name].shipped
    return f"{shipped}.yaml" if shipped and not (configs / f"{shipped}.yaml").is_file() else ""


def config_for(name: str, configs: Path, folder: Path) -> str:
    workload, path = WORKLOADS[name], folder / f"{name}.yaml"
    shipped = json.dumps(str(configs.resolve() / f"{workload.shipped}.yaml"), ensure_ascii=False)
    path.write_text((f"include: {shipped}\n" if workload.shipped else "") + workload.config)
    return str(path)
