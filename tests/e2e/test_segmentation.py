"""The `segmentation` type. A 1x1 convolution with given weights lets NumPy work out every number."""

import shutil
import struct
import subprocess
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image, ImageOps

from photos import encoded, noise
from support import (
    Array,
    Event,
    Result,
    Trainer,
    Where,
    assert_same_weights,
    files_under,
    read_metrics,
    read_preprocessing,
    read_weights,
    write_config,
    write_file,
    write_safetensors,
)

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


# Scores


def test_scores_are_means_over_the_pixels_that_count(trainer: Trainer) -> None:
    photos, labels = write_noisy()
    expected = scores(probabilities(photos), labels)
    net = config({"val": "photos", "shuffle": False}, batch_size=3)  # the last batch is all ignored
    result = trainer.run(net, "--out", "out", "report.every=1 step")
    assert_scores(result.event("epoch"), expected, "train_")
    assert_scores(result.event("epoch"), expected, "val_")
    found = trainer.eval("out")
    assert_scores(found, expected)
    assert (found["samples"], found["classes"]) == (7, ["2", "10", "200"])

    lines = [line.split() for line in trainer("eval", "out").stdout.splitlines()]
    first = lines.index(["pixels", "recall", "precision", "IoU", "class"]) + 1
    confusion = np.array(expected["confusion"])
    for own, (pixels, _, _, overlap, name) in enumerate(lines[first : first + 3]):
        union = confusion[own].sum() + confusion[:, own].sum() - confusion[own, own]
        assert (int(pixels), int(name)) == (confusion[own].sum(), VALUES[own])
        assert float(overlap.rstrip("%")) == pytest.approx(100 * confusion[own, own] / union, abs=0.06)


def test_other_places_are_mapped_by_value(trainer: Trainer) -> None:
    write_painted("0", "1")
    photo, labels = COLOURS[1 + classes(1) % 2], 1 + classes(2) % 2  # the first class is nowhere
    write_pair("0", photo, VALUES[labels], "val-")
    test_photos, test_labels = write_noisy(3, prefix="test-")
    places = {name: {"path": f"{name}-photos", "masks": f"{name}-masks"} for name in ("val", "test")}
    result = trainer.run(config(places), "--out", "out")
    assert_scores(result.event("epoch"), scores(probabilities(photo), labels), "val_")
    expected = scores(probabilities(test_photos), test_labels)
    assert_scores(trainer.eval("out"), expected)
    assert_scores(trainer.eval("out", "./test-photos/"), expected)

    photos, labels = write_noisy(2, seed=20, prefix="new-")
    found = trainer.eval("out", "new-photos", "data.masks=new-masks")
    assert_scores(found, scores(probabilities(photos), labels))
    assert "add data.masks=DIR" in trainer("eval", "out", "new-photos").stderr
    write_pair("0", photo, np.full((SIZE, SIZE), 7), "new-")
    trainer.refuses("eval", "out", "new-photos", "data.masks=new-masks", says=["class '7'"])


@pytest.mark.parametrize("split", ["micro_batch=7", "micro_batch=2", "device=[cpu,cpu]"])
def test_a_step_weighs_every_pixel_alike(trainer: Trainer, split: str) -> None:
    photos, labels = write_noisy()
    net = config({"val": "photos"}, model=[HEAD, "softmax"], optimizer={"type": "sgd", "lr": 1}, batch_size=7)
    result = trainer.run(net, split, "--out", "out")
    inputs = photos[labels >= 0] / 255
    errors = softmax(inputs @ WEIGHTS.T) - np.eye(3)[labels[labels >= 0]]
    stepped = WEIGHTS - errors.T @ inputs / len(inputs)
    assert_same_weights(read_weights("out"), {"conv1.weight": stepped[:, :, None, None]}, 1e-6)
    assert_scores(result.event("epoch"), scores(softmax(photos / 255 @ stepped.T), labels), "val_")


def test_miou_picks_the_best_and_is_validated_in_the_background(trainer: Trainer) -> None:
    write_noisy()
    write_painted("0", "1", prefix="val-")  # which training on noise spoils
    data = {"val": {"path": "val-photos", "masks": "val-masks"}}
    net = config(data, optimizer={"type": "sgd", "lr": 12}, batch_size=7, epochs=6, monitor="val_miou")
    result = trainer.run(net, "--out", "out", "report={every: 1 step, validate: cpu}")
    by_step = {event["step"]: event["val_miou"] for event in result.events("epoch")}
    assert len(set(by_step.values())) > 1
    assert trainer.eval("out")["miou"] == max(by_step.values())
    assert result.events("validation")
    for event in result.events("validation"):
        assert event["val_miou"] == by_step[event["step"]]
    logged = {
        int(row["step"]): float(row["val_miou"]) for row in read_metrics("out") if row["event"] == "epoch"
    }
    assert logged == pytest.approx(by_step)
    table = trainer("run", net, "epochs=1").stdout
    assert "val mIoU" in table
    assert f"{by_step[1]:.2%}" in table


@pytest.mark.parametrize(("augment", "shifts"), [("flip", [0]), ("shift", [0, 1, -1])])
def test_tta_averages_each_pixel_where_it_lies(trainer: Trainer, augment: str, shifts: list[int]) -> None:
    photos, labels = write_noisy(3)
    kernel = np.random.default_rng(0).normal(size=(3, 3, 3, 3)).astype(np.float32)
    start = write_safetensors("wide.safetensors", {"conv1.weight": kernel})
    model = [{"conv": {"filters": 3, "padding": 1, "bias": False}}]
    trainer.run(config({"augment": [augment]}, model=model, weights=start), "--out", "out")

    def moved(values: Array, by: int) -> Array:
        padded = np.pad(values, [(0, 0), (1, 1), (1, 1), (0, 0)])
        return padded[:, 1 + by : 1 + by + SIZE, 1 + by : 1 + by + SIZE]

    def answer(inputs: Array) -> Array:
        padded = np.pad(inputs, [(0, 0), (1, 1), (1, 1), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
        return softmax(np.einsum("nhwcij,kcij->nhwk", windows, kernel))

    total = np.zeros(photos.shape)
    for by in shifts:
        for way in (1, -1):
            total += moved(answer(moved(photos / 255, by)[:, :, ::way])[:, :, ::way], -by)
    expected = scores(total / total.sum(-1, keepdims=True), labels)
    assert_scores(trainer.eval("out", "--split", "train", "--tta"), expected)
    trainer("predict", "out", "photos/1.bmp", "--tta", "--out", "found")
    assert np.array_equal(read_mask("found/1.png"), VALUES[total[1].argmax(-1)])


def test_check_counts_pixels(trainer: Trainer) -> None:
    _, labels = write_noisy()
    (split,) = trainer("check", config(), "--data", "--json").event("data")["splits"]
    assert (split["samples"], split["class_counts"]) == (7, np.bincount(labels[labels >= 0]).tolist())
    assert "pixels of class" in trainer("check", config(), "--data").stdout


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("model=[conv: $classes]", ["6x6", "8x8"]),
        ("model=[flatten, dense: $classes]", ["8x8"]),
        ("model=[conv: {filters: 4, kernel: 1}]", ["$classes"]),
        ("loss=mse", ["cross_entropy"]),
        ("data.masks=null", ["masks"]),
        ("data.masks=photos", ["a folder of their own"]),
    ],
)
def test_settings_that_cannot_segment_are_refused(trainer: Trainer, override: str, says: list[str]) -> None:
    write_painted("0")
    trainer.refuses("run", config(weights=None), override, says=says)


# Reading masks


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


# Augmentation


@pytest.mark.parametrize(
    "augment", ["flip", "flip: alternate", "shift: 3, flip", "shift: {pixels: 3, mode: reflect}, flip"]
)
def test_masks_move_with_their_images(trainer: Trainer, augment: str) -> None:
    write_painted(*"012345")
    assert_all_in_place(trainer, 6, f"data.augment=[{augment}]", "micro_batch=3")


def test_masks_are_cropped_with_their_images(trainer: Trainer) -> None:
    for number in range(8):
        blocks = classes(number, 4, 4).repeat(8, 0).repeat(8, 1)
        write_pair(str(number), COLOURS[blocks], VALUES[blocks])
    result = trainer.run(config({"size": 32, "augment": ["resized_crop", "flip"]}))
    assert 0.97 < result.event("epoch")["train_accuracy"] < 1  # colours mix along the edges


def test_augmented_runs_resume_exactly_and_split_alike(trainer: Trainer) -> None:
    write_noisy()
    data = {"augment": ["resized_crop", {"shift": 2}, "flip"]}
    net = config(data, optimizer={"type": "sgd", "lr": 0.5, "momentum": 0.9}, epochs=3, micro_batch=2)
    trainer.run(net, "--out", "whole")
    trainer.run(net, "--out", "paused", "--stop-after", "3 steps")
    trainer.run(net, "--out", "at-once", "micro_batch=4")
    trainer.run(net, "--out", "ranks", "device=[cpu,cpu]")
    Path("masks").rename("moved")
    trainer.run(net, "--out", "paused", "--resume", "data.masks=moved")
    assert_same_weights(read_weights("paused"), read_weights("whole"))
    assert_same_weights(read_weights("at-once"), read_weights("whole"), 1e-5)
    assert_same_weights(read_weights("ranks"), read_weights("whole"), 1e-5)


# Predicting


def read_mask(path: Where) -> Array:
    with Image.open(path) as image:
        return np.asarray(image)


def answers(result: Result) -> Sequence[str]:
    return [event.get("mask") or event["message"] for event in result.events()]


@pytest.fixture
def trained(trainer: Trainer) -> str:
    write_painted("0", "1")
    trainer.run(config(), "--out", "out")
    return "out"


def test_masks_have_the_size_and_the_place_of_their_photos(trainer: Trainer, trained: str) -> None:
    large = classes(5).repeat(3, 0).repeat(5, 1)
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    write_file("new/a/cat.v2.png", encoded(np.rot90(COLOURS[large]), exif=exif))
    write_file("new/b/cat.v2.bmp", encoded(COLOURS[classes(6)], "BMP"))
    for _ in range(2):  # the first masks are not taken for photos
        result = trainer("predict", trained, "new/", "photos/0.bmp", "photos/0.bmp", "--out", "new/found")
        assert result.stdout.splitlines() == [
            "input,mask",
            "new/a/cat.v2.png,new/found/a/cat.v2.png",
            "new/b/cat.v2.bmp,new/found/b/cat.v2.png",
            *["photos/0.bmp,new/found/0.png"] * 2,
        ]
    found = read_mask("new/found/a/cat.v2.png")
    assert (found.shape, found.dtype) == (large.shape, np.uint8)
    assert np.array_equal(found[1::3, 2::5], VALUES[classes(5)])
    assert set(found.flat) == set(VALUES)
    assert np.array_equal(read_mask("new/found/b/cat.v2.png"), VALUES[classes(6)])


def test_large_values_are_written_in_16_bits(trainer: Trainer) -> None:
    mask = np.array([1, 256, 65535])[classes()]
    write_file("photos/0.bmp", encoded(COLOURS[classes()], "BMP"))
    write_file("masks/0.png", png(mask, 16))
    trainer.run(config(), "--out", "out")
    assert read_preprocessing("out")["classes"] == ["1", "256", "65535"]
    trainer("predict", "out", "photos", "--out", "found")
    assert np.array_equal(read_mask("found/0.png"), mask)


def test_standard_input_is_answered_line_by_line(trainer: Trainer, trained: str) -> None:
    write_file("other/0.bmp", encoded(noise(SIZE, SIZE), "BMP"))
    lines = [
        ("photos/0.bmp", "found/0.png"),
        ("gone.jpg", "error"),
        ("other/0.bmp", "would overwrite another photo's"),
        ("./photos/0.bmp", "found/0.png"),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with trainer.spawn("predict", trained, "-", "--out", "found", bufsize=0, **pipes) as process:
        assert process.stdin
        assert process.stdout
        for line, answer in lines:
            process.stdin.write(f"{line}\n".encode())
            assert answer in process.stdout.readline().decode()
            assert np.array_equal(read_mask("found/0.png"), read_mask("masks/0.png"))
        process.stdin.close()
        assert process.wait() == 0


def test_only_earlier_predictions_are_overwritten(trainer: Trainer, trained: str) -> None:
    write_file("new/0.bmp", encoded(noise(SIZE, SIZE), "BMP"))
    write_file("new/0.png", encoded(noise(SIZE, SIZE)))
    clash = trainer("predict", trained, "new", "photos/1.bmp", "--out", "found", "--json", status=2)
    assert answers(clash)[::2] == ["found/0.png", "found/1.png"]
    assert "another photo's" in answers(clash)[1]
    Path("found/1.png").replace("masks/1.png")  # a prediction that has become training data
    before = {path: path.read_bytes() for path in files_under(".")}
    for photos, out in [("new", "new"), ("photos", "masks"), ("photos/0.bmp", "new")]:
        result = trainer("predict", trained, photos, "--out", out, "--json", status=2)
        assert all("would overwrite" in answer for answer in answers(result))
    assert {path: path.read_bytes() for path in files_under(".")} == before


def test_out_must_be_a_folder(trainer: Trainer, trained: str) -> None:
    trainer.refuses("predict", trained, "photos", says=["--out DIR"])
    trainer.refuses("predict", trained, "photos", "--out", "net.yaml", says=["net.yaml is a file"])
    trainer.refuses("predict", trained, "photos", "--out", "found", "--probabilities", says=["masks"])


def test_other_masks_and_plain_photos_keep_their_own_entries(trainer: Trainer, data_home: Path) -> None:
    write_painted("cat_1", "dog_1")
    shutil.copytree("masks", "other-masks")
    plain = {"type": "images", "path": "photos", "label": "(.+)_", "size": SIZE, "val": 0}
    trainer.run(config())
    trainer.run(config({"masks": "other-masks"}))
    trainer.run(write_config(data=plain, model=["flatten", {"dense": "$classes"}]))
    assert len(files_under(data_home)) == 3
