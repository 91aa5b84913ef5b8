"""Folders of photos for the tests, and what Pillow makes of them."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from support import LINEAR, Array, Where, write_config, write_file


def encoded(pixels: Array | Image.Image, form: str = "PNG", **options: Any) -> bytes:
    content = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(content, form, **options)
    return content.getvalue()


def noise(width: int, height: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def write_classes(root: Where, colours: Sequence[str] = ("blue", "red"), each: int = 4) -> None:
    """Photo N of a class is ROOT/COLOUR/N.bmp: that colour, with some noise."""
    for colour in colours:
        for number in range(each):
            plain = np.asarray(Image.new("RGB", (12 + number, 10), colour))
            pixels = plain // 4 * 3 + noise(12 + number, 10, number) // 4
            write_file(Path(root, colour, f"{number}.bmp"), encoded(pixels, "BMP"))


def photo_config(path: str = "photos", **data: Any) -> str:
    """A linear model that soon tells colours apart."""
    data = {"type": "images", "path": path, "size": 8, "val": 0, **data}
    return write_config(
        data=data, model=LINEAR, optimizer={"type": "sgd", "lr": 0.02}, epochs=3, batch_size=4
    )


def centre_by_pillow(image: Image.Image, size: int) -> Array:
    """As torchvision's Resize and CenterCrop."""
    width, height = (size * side // min(image.size) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + size, top + size)))


HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40)


def rows_of(text: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text)))
