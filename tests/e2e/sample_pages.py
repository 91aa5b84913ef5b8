"""Reads back the page that `check --page` writes."""

import base64
import html
import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from support import Array


class Figure(NamedTuple):
    photos: list[Array]  # each [H, W, 3]
    mask: Array | None  # [H, W, 4]
    boxes: dict[str, Array]  # by class: left, top, right and bottom in pixels
    caption: list[str]


def images_in(figure: str, kind: str) -> list[Array]:
    found = re.findall(f'<img class="{kind}" alt="" src="data:image/png;base64,([^"]*)">', figure)
    return [np.array(Image.open(io.BytesIO(base64.b64decode(text, validate=True)))) for text in found]


def read_figure(figure: str) -> Figure:
    photos = [pixels[..., :3] for pixels in images_in(figure, "photo")]
    height, width, _ = photos[0].shape
    boxes = {}
    for *numbers, name in re.findall(
        r"left:(.*?)%;top:(.*?)%;width:(.*?)%;height:(.*?)%.*?<b>(.*?)</b>", figure
    ):
        corner, sides = np.array(numbers, float).reshape(2, 2) * (width, height) / 100
        boxes[html.unescape(name)] = np.append(corner, corner + sides)
    caption = re.findall("<span>(?:<i.*?</i>)?(.*?)</span>", figure.partition("<figcaption>")[2])
    return Figure(
        photos, next(iter(images_in(figure, "mask")), None), boxes, list(map(html.unescape, caption))
    )


def read_page(path: Path) -> list[Figure]:
    return [read_figure(figure) for figure in re.findall("<figure>(.*?)</figure>", path.read_text())]
