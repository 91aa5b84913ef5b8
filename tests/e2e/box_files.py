"""Photos of coloured rectangles, and their boxes in each format."""

import json
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageDraw

from photos import encoded, noise
from support import Event, Where, write_config, write_file

WIDTH, HEIGHT = 64, 32


@dataclass(frozen=True)
class Box:
    label: str
    left: float
    top: float
    right: float
    bottom: float
    is_crowd: bool = False


Scenes = dict[str, list[Box]]

SCENES: Scenes = {
    "a": [Box("red", 4, 2, 20, 14), Box("blue", 30, 10, 60, 30)],
    "b": [Box("lime", 24, 4, 40, 28)],
    "c": [],
    "d": [Box("blue", 0, 0, 16, 16), Box("red", 44, 8, 64, 24), Box("lime", 20, 16, 36, 32)],
}


def draw(boxes: list[Box]) -> Image.Image:
    image = Image.fromarray(noise(WIDTH, HEIGHT) // 8)
    for box in boxes:
        ImageDraw.Draw(image).rectangle((box.left, box.top, box.right - 1, box.bottom - 1), box.label)
    return image


def write_photos(folder: Where = "photos", scenes: Scenes = SCENES) -> None:
    for stem, boxes in scenes.items():
        write_file(f"{folder}/{stem}.png", encoded(draw(boxes)))


def voc_text(boxes: list[Box], width: float = WIDTH, height: float = HEIGHT) -> str:
    objects = "".join(
        f"<object>\n<name>{box.label}</name><bndbox><xmin>{box.left}</xmin><ymin>{box.top}</ymin>"
        f"<xmax>{box.right}</xmax><ymax>{box.bottom}</ymax></bndbox></object>\n"
        for box in boxes
    )
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation><filename>renamed.jpg</filename>{size}\n{objects}</annotation>\n"


def write_voc(folder: str = "voc", scenes: Scenes = SCENES) -> str:
    for stem, boxes in scenes.items():
        write_file(f"{folder}/{stem}.xml", voc_text(boxes))
    return folder


def write_yolo(folder: str = "yolo", labels: tuple[str, ...] = ("red", "blue", "lime")) -> str:
    """It writes no names for the classes."""
    for stem, boxes in SCENES.items():
        lines = (
            f"{labels.index(box.label)} {(box.left + box.right) / 2 / WIDTH} "
            f"{(box.top + box.bottom) / 2 / HEIGHT} "
            f"{(box.right - box.left) / WIDTH} {(box.bottom - box.top) / HEIGHT}\n"
            for box in boxes
        )
        write_file(f"{folder}/{stem}.txt", "".join(lines))
    return folder


def coco_of(scenes: Scenes = SCENES) -> Event:
    """Its ids are neither small nor in order, and its annotations come first."""
    categories = {"lime": 9, "red": 3, "blue": 90}
    ids = {stem: 2**60 - number for number, stem in enumerate(scenes)}
    return {
        "annotations": [
            {
                "image_id": ids[stem],
                "category_id": categories[box.label],
                "bbox": [box.left, box.top, box.right - box.left, box.bottom - box.top],
                "iscrowd": int(box.is_crowd),
            }
            for stem, boxes in scenes.items()
            for box in boxes
        ],
        "images": [
            {"id": ids[stem], "file_name": f"{stem}.png", "width": WIDTH, "height": HEIGHT} for stem in scenes
        ],
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
    }


def write_coco(content: Any, path: str = "coco.json") -> str:
    return str(write_file(path, json.dumps(content, indent=1)))


def detector_config(boxes: str = "voc", epochs: int = 1, **data: Any) -> str:
    stage = [{"conv": {"filters": 16, "stride": 2, "padding": 1}}, "relu"]
    return write_config(
        data={"type": "detection", "path": "photos", "boxes": boxes, "size": [16, 24], "val": 0, **data},
        model=[*stage, *stage, {"detection_head": {"anchor_size": 1.5, "scales": 2}}],
        loss="detection",
        optimizer={"type": "adam", "lr": 0.01},
        epochs=epochs,
        batch_size=4,
    )
