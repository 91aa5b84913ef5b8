"""How masks are found, read and resized."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from masks import (
    COLOURS,
    ORIENTATION,
    SIZE,
    VALUES,
    assert_all_in_place,
    assert_scores,
    classes,
    config,
    png,
    probabilities,
    scores,
    write_noisy,
    write_painted,
)
from photos import encoded, noise
from support import Array, Trainer, write_file


def test_every_kind_of_png_keeps_its_values(trainer: Trainer) -> None:
    kinds = [(depth, palette) for depth in (1, 2, 4, 8) for palette in (False, True)] + [(16, False)]
    masks = []
    for depth, palette in kinds:
        for interlaced in (False, True):
            mask = np.array([0, 1, 2**depth - 1])[classes(len(masks))]
            masks.append((mask, png(mask, depth, palette=palette, interlaced=interlaced)))
    grey = VALUES[classes()].astype(np.uint8)
    masks += [(grey, encoded(np.dstack(layers))) for layers in ([grey, ~grey], [grey] * 3)]
    for number, (_, content) in enumerate(masks):
        write_file(f"photos/{number}.bmp", encoded(noise(SIZE, SIZE), "BMP"))
        write_file(f"masks/{number}.png", content)
    found = trainer("check", config({"ignore": None}, weights=None), "--data", "--json").event("data")
    values, counts = np.unique([mask for mask, _ in masks], return_counts=True)
    assert found["classes"] == [str(value) for value in values]
    assert found["splits"][0]["class_counts"] == counts.tolist()


def test_masks_are_resized_by_nearest_value_and_turned_by_exif(trainer: Trainer) -> None:
    def turned(pixels: Array, orientation: int) -> bytes:
        """A file that shows as `pixels`."""
        exif = Image.Exif()
        exif[ORIENTATION] = {6: 8, 8: 6}.get(orientation, orientation)
        with Image.open(write_file("turning.png", encoded(pixels, exif=exif))) as image:
            stored = np.asarray(ImageOps.exif_transpose(image))
        exif[ORIENTATION] = orientation
        return encoded(stored, exif=exif)

    sizes = [(16, 24), (21, 13), (5, 3), (32, 8)]
    for number in range(16):
        mask = classes(number, *sizes[number % 4]).astype(np.uint8)
        small = np.asarray(Image.fromarray(mask).resize((SIZE, SIZE), Image.Resampling.NEAREST))
        photo = COLOURS[small].repeat(mask.shape[0], 0).repeat(mask.shape[1], 1)
        write_file(f"photos/{number}.png", turned(photo, 1 + number % 8))
        write_file(f"masks/{number}.png", turned(VALUES[mask].astype(np.uint8), max(1, number - 7)))
    assert_all_in_place(trainer, 16)


def test_bad_masks_are_named_or_skipped(trainer: Trainer) -> None:
    write_painted("good", "colour", "jpeg", "cut", "missing", "doubled", "misshapen")
    whole = Path("masks/cut.png").read_bytes()
    write_file("masks/colour.png", encoded(noise(SIZE, SIZE)))
    write_file("masks/jpeg.png", encoded(noise(SIZE, SIZE)[..., 0], "JPEG"))
    write_file("masks/cut.png", whole[:-20])
    Path("masks/missing.png").unlink()
    write_file("masks/doubled.PNG", whole)
    write_file("masks/misshapen.png", encoded(np.zeros((SIZE, 2 * SIZE), np.uint8)))
    reasons = {
        "colour.png": "has colours",
        "jpeg.png": "lossy",
        "cut.png": "cut short",
        "missing.bmp": "no mask",
        "doubled.bmp": "several masks",
        "misshapen.png": "16x8",
    }
    trainer.refuses("run", config(), says=["doubled.bmp", "data.on_error=skip"])
    trainer.refuses("run", config(), "data.on_error=skip", says=["data.mask_classes=values"])
    notes = assert_all_in_place(
        trainer, 1, "data.on_error=skip", "data.mask_classes=values"
    ).stderr.splitlines()
    for name, reason in reasons.items():
        assert any(name in line and reason in line for line in notes), name
    assert any("6 of 7" in line for line in notes)
    trainer.refuses("eval", "out", "photos", says=["doubled.bmp"])
    Path("photos/doubled.bmp").unlink()
    Path("photos/missing.bmp").unlink()
    trainer.refuses("run", config({"mask_classes": "values"}), says=["colour.png", "data.on_error=skip"])


def test_masks_are_found_by_place_or_by_stem(trainer: Trainer) -> None:
    write_painted("a/1", "b/1", "b/deep/2", "c/3")
    Path("masks/c/3.png").rename("masks/3.png")
    assert_all_in_place(trainer, 4)
    assert_all_in_place(trainer, 2, "data.path=photos/b")
    Path("masks").rename("photos/masks")
    assert_all_in_place(trainer, 4, "data.masks=photos/masks")
    shutil.copytree("photos/masks/b", "photos/b", dirs_exist_ok=True)
    assert_all_in_place(trainer, 2, "data.path=photos/b", "data.masks=photos/b")


def test_a_photo_never_takes_the_mask_of_another(trainer: Trainer) -> None:
    write_painted("a/1", "b/1")
    Path("masks/b/1.png").unlink()
    trainer.refuses("run", config(), says=["photos/b/1.bmp has no mask"])
    Path("masks/a/1.png").rename("masks/1.png")
    trainer.refuses("run", config(), says=["photos/a/1.bmp", "several photos", "masks/1.png"])


def test_an_edited_mask_is_read_anew(trainer: Trainer) -> None:
    photos, labels = write_noisy(3)
    trainer.run(config(), "--out", "out")
    labels[0] = classes(99)
    write_file("masks/0.png", encoded(VALUES[labels[0]].astype(np.uint8)))
    assert_scores(trainer.eval("out", "photos"), scores(probabilities(photos), labels))
    trainer.refuses("run", config(), "--out", "out", "--resume", "epochs=2", says=["data"])
