"""Photos of coloured rectangles with their boxes, and a small detector that soon finds them."""

from typing import Any

import numpy as np

from photos import encoded, noise
from support import write_config, write_file

COLOURS = {"blue": (0, 0, 255), "red": (255, 0, 0)}
WIDTH, HEIGHT = 90, 70
TOWER = [{"conv": {"filters": 12, "padding": "same"}}, "silu"]

Box = tuple[str, int, int, int, int]  # the class, left, top, right and bottom


def write_photo(stem: str, boxes: list[Box]) -> None:
    pixels, objects = noise(WIDTH, HEIGHT) // 4, ""
    for name, left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = COLOURS[name]
        sides = f"<xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
        objects += f"<object><name>{name}</name><bndbox>{sides}</bndbox></object>"
    write_file(f"photos/{stem}.bmp", encoded(pixels, "BMP"))
    write_file(f"boxes/{stem}.xml", f"<annotation>{objects}</annotation>")


def write_rectangles(count: int = 12) -> list[list[Box]]:
    """Photo N has N % 3 rectangles, each in its own half."""
    random, photos = np.random.default_rng(0), []
    for number in range(count):
        boxes = []
        for half in random.permutation(2)[: number % 3]:
            width, height = random.integers(16, 40, 2)
            left, top = 45 * half + random.integers(45 - width), random.integers(HEIGHT - height)
            boxes.append((str(random.choice(list(COLOURS))), left, top, left + width, top + height))
        write_photo(f"{number:02}", boxes)
        photos.append(boxes)
    return photos


def detector_settings(tower: list[Any] = TOWER, **settings: Any) -> dict[str, Any]:
    """It validates on the photos that it trains on."""
    place = {"path": "photos", "boxes": "boxes"}
    model = [
        {"conv": {"filters": 12, "kernel": 4, "stride": 4}},
        {"silu": {"as": "fine"}},
        {"avg_pool": {"kernel": 2, "as": "coarse"}},
        {"detection_head": {"name": "head", "from": ["fine", "coarse"], "tower": tower, "anchor_size": 2}},
    ]
    return {
        "data": {"type": "detection", **place, "val": place, "size": [24, 32]},
        "model": model,
        "loss": "detection",
        "optimizer": {"type": "sgd", "lr": 0.05},
        "batch_size": 5,
        "epochs": 2,
        "device": "cpu",
    } | settings


def detector_config(**settings: Any) -> str:
    return write_config(**detector_settings(**settings))
