"""The pixels that a model gets from the `images` type, with and without `resized_crop`."""

import shutil
from typing import Any

import numpy as np
import pytest
from PIL import Image, ImageOps

from photos import centre_by_pillow, encoded, noise, write_classes
from support import (
    LINEAR,
    Array,
    Trainer,
    assert_same_weights,
    fake_set,
    npy_data,
    read_weights,
    write_config,
    write_file,
    write_safetensors,
)

SIZE = 12


def seen_by_predict(trainer: Trainer, files: dict[str, bytes], channels: int = 3) -> dict[str, Array]:
    """Each photo as [SIZE, SIZE, channels] in 0..255, from a model that gives back its input."""
    images = np.zeros((2, SIZE, SIZE, channels), np.uint8)
    data = npy_data(images, np.zeros((2, images[0].size), np.float32), val=0, layout="nhwc", normalize="none")
    count = images[0].size
    same = {"dense1.weight": np.eye(count, dtype=np.float32), "dense1.bias": np.zeros(count, np.float32)}
    weights = write_safetensors("same.safetensors", same)
    trainer.run(write_config(data=data, model=LINEAR, loss="mse", weights=weights), "--out", "mirror")
    for name, content in files.items():
        write_file(name, content)
    answers = trainer("predict", "--json", "mirror", *files).events("prediction")
    return {
        answer["input"]: 255 * np.reshape(answer["value"], (channels, SIZE, SIZE)).transpose(1, 2, 0)
        for answer in answers
    }


def seen_in_training(trainer: Trainer, data: dict[str, Any], shape: tuple[int, ...], *more: str) -> Array:
    """The second of two samples in 0..255, where the first is black: one step from zero copies it."""
    count = int(np.prod(shape))
    zeros = {"dense1.weight": np.zeros((2, count), np.float32), "dense1.bias": np.zeros(2, np.float32)}
    config = write_config(
        data={**data, "val": 0, "normalize": "none"},
        model=LINEAR,
        weights=write_safetensors("zeros.safetensors", zeros),
        optimizer={"type": "sgd", "lr": 4},
    )
    shutil.rmtree("step", ignore_errors=True)
    trainer.run(config, "--out", "step", *more)
    return 255 * read_weights("step")["dense1.weight"][1].reshape(shape[2], *shape[:2]).transpose(1, 2, 0)


def beside_black(pixels: Array, **keys: Any) -> dict[str, Any]:
    write_file("pair/a/black.png", encoded(np.zeros_like(pixels)))
    write_file("pair/b/photo.png", encoded(pixels))
    return {"type": "images", "path": "pair", "size": SIZE, **keys}


# Pixels


def test_resizing_and_cropping_match_pillow(trainer: Trainer) -> None:
    sizes = [
        (12, 12),
        (17, 12),
        (12, 15),
        (1, 1),
        (1, 40),
        (5, 3),
        (3000, 7),
        (13, 900),
        (373, 280),
        (96, 96),
    ]
    photos = {f"{width}x{height}.png": noise(width, height) for width, height in sizes}
    photos["checks.png"] = (np.indices((300, 401, 3))[:2].sum(0) % 2 * 255).astype(np.uint8)
    seen = seen_by_predict(trainer, {name: encoded(pixels) for name, pixels in photos.items()})
    for name, pixels in photos.items():  # Pillow rounds after each of its two passes
        expected = centre_by_pillow(Image.fromarray(pixels), SIZE)
        np.testing.assert_allclose(seen[name], expected, atol=1.01, err_msg=name)
    np.testing.assert_allclose(seen["17x12.png"], photos["17x12.png"][:, 2:14], atol=1e-3)
    np.testing.assert_allclose(seen["checks.png"], 127.5, atol=1)


def test_every_orientation_is_read_as_it_looks(trainer: Trainer) -> None:
    stored, files = Image.fromarray(noise(5, 3)).resize((60, 36), Image.Resampling.BILINEAR), {}
    for tag in range(10):  # 0 and 9 mean nothing
        exif = Image.Exif()
        exif[0x0112] = tag
        files[f"{tag}.jpg"] = encoded(stored, "JPEG", exif=exif, quality=95, subsampling=0)
    seen = seen_by_predict(trainer, files)
    for name in files:
        upright = ImageOps.exif_transpose(Image.open(name))
        np.testing.assert_allclose(seen[name], centre_by_pillow(upright, SIZE), atol=2.01, err_msg=name)


@pytest.mark.parametrize("channels", [1, 3])
def test_formats_come_from_the_content_and_colours_are_converted(trainer: Trainer, channels: int) -> None:
    colour = Image.fromarray(noise(4, 3)).resize((32, 24), Image.Resampling.BILINEAR)
    grey, translucent = colour.convert("L"), colour.copy()
    translucent.putalpha(grey)
    on_white = Image.alpha_composite(Image.new("RGBA", colour.size, "white"), translucent)
    grainy = Image.fromarray(noise(32, 24)[..., 0])
    cases = {
        "png.jpg": (encoded(colour), colour),
        "gif.jpg": (encoded(colour.quantize(), "GIF"), colour.quantize()),
        "jpeg.png": (encoded(colour, "JPEG", quality=100, subsampling=0), colour),
        "cmyk.jpg": (encoded(colour.convert("CMYK"), "JPEG", quality=100), colour),
        "grey.jpg": (encoded(grey, "JPEG", quality=100), grey),
        "alpha.png": (encoded(translucent), on_white),
        "grey-alpha.png": (encoded(translucent.convert("LA")), on_white.convert("L")),
        "deep.png": (encoded(np.asarray(grey).astype(np.uint16) * 257), grey),
        "palette.png": (encoded(colour.quantize(9)), colour.quantize(9)),
        "palette.bmp": (encoded(colour.quantize(9), "BMP"), colour.quantize(9)),
        "progressive.jpg": (encoded(grainy, "JPEG", quality=100, progressive=True), grainy),
        "lossy.webp": (encoded(grey, "WEBP", quality=100), grey),
        "cmyk.tif": (encoded(colour.convert("CMYK"), "TIFF"), colour),
        "no-ending": (encoded(colour, "PPM"), colour),
    }
    seen = seen_by_predict(trainer, {name: content for name, (content, _) in cases.items()}, channels)
    for name, (_, image) in cases.items():
        expected = centre_by_pillow(image.convert("RGB").convert("L" if channels == 1 else "RGB"), SIZE)
        np.testing.assert_allclose(seen[name], np.atleast_3d(expected), atol=2.01, err_msg=name)


@pytest.mark.parametrize("channels", [1, 3])
def test_training_sees_the_centre(trainer: Trainer, channels: int) -> None:
    photo = Image.fromarray(noise(41, 20))
    seen = seen_in_training(
        trainer, beside_black(np.asarray(photo), channels=channels), (SIZE, SIZE, channels)
    )
    expected = centre_by_pillow(photo.convert("L") if channels == 1 else photo, SIZE)
    np.testing.assert_allclose(seen, np.atleast_3d(expected), atol=1.01)


# resized_crop


def ramps(width: int, height: int) -> Array:
    """Red gives a pixel's place across, and green its place down, from 0 to 255."""
    down, across = np.indices((height, width)) + 0.5
    return (
        np.dstack([across / width * 255, down / height * 255, np.full_like(down, 99)])
        .round()
        .astype(np.uint8)
    )


@pytest.mark.parametrize("kind", ["photos", "nhwc", "nchw", "float"])
def test_a_crop_is_a_box_of_the_whole_image(trainer: Trainer, kind: str) -> None:
    width, height = (48, 32) if kind == "photos" else (24, 20)
    if kind == "photos":
        data, shape = beside_black(ramps(width, height), size=24), (24, 24, 3)
    else:
        images, shape = np.stack([0 * ramps(width, height), ramps(width, height)]), (height, width, 3)
        images = images.astype(np.float32) / 255 if kind == "float" else images
        layout = "nhwc" if kind == "nhwc" else "nchw"
        data = npy_data(
            images if kind == "nhwc" else images.transpose(0, 3, 1, 2).copy(), np.arange(2), layout=layout
        )
    boxes = []
    for seed in range(5):
        seen = seen_in_training(trainer, {**data, "augment": [{"resized_crop": 0.3}]}, shape, f"seed={seed}")
        np.testing.assert_allclose(seen[..., 2], 99, atol=1e-3)
        box = []
        for ramp in (seen[..., 0], seen[..., 1].T):
            places = (np.arange(ramp.shape[1]) + 0.5) / ramp.shape[1]
            length, start = np.polyfit(places, ramp[0] / 255, 1)
            np.testing.assert_allclose(
                ramp, np.broadcast_to(255 * (start + length * places), ramp.shape), atol=3
            )
            assert start > -0.01
            assert start + length < 1.01
            box += [start, length]
        assert box[1] * box[3] > 0.29
        assert 0.73 < box[1] * width / (box[3] * height) < 1.36
        boxes.append(box)
    assert np.ptp(boxes, axis=0).min() > 0.05
    assert min(min(left, 1 - left - length) for left, length, _, _ in boxes) < 0.1  # past the centre crop


@pytest.mark.parametrize("kind", ["images", "cifar10"])
def test_crops_change_by_epoch_repeat_by_seed_and_spare_validation(trainer: Trainer, kind: str) -> None:
    write_classes("photos", each=8)
    path = "photos" if kind == "images" else str(fake_set(kind, 20).write("cifar"))
    data = {"type": kind, "path": path, "val": 0.25, "shuffle": False, "augment": ["resized_crop"]}
    sized = {**data, "size": 8} if kind == "images" else data
    config = write_config(data=sized, model=LINEAR, optimizer="sgd", epochs=3, batch_size=4)
    still = trainer.run(config, "optimizer.lr=1e-30")
    plain = trainer.run(config, "optimizer.lr=1e-30", "data.augment=none")
    assert len(set(still.column("epoch", "train_loss"))) == 3
    assert len(set(plain.column("epoch", "train_loss"))) == 1
    assert still.column("epoch", "val_loss") == plain.column("epoch", "val_loss")
    trainer.run(config, "--out", "whole")
    trainer.run("whole/config.yaml", "--out", "paused", "--stop-after", "5 steps")
    trainer.run(config, "--out", "paused", "--resume")
    assert_same_weights(read_weights("paused"), read_weights("whole"))


def test_crops_need_images(trainer: Trainer, net: str) -> None:
    trainer.refuses("run", net, "data.augment=[resized_crop]", says=["needs images"])
