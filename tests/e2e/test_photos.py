"""The `images` type, `resized_crop`, and predicting on photos."""

import csv
import io
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image, ImageOps

from photos import centre_by_pillow, encoded, noise, photo_config, write_classes
from support import (
    LINEAR,
    Array,
    Event,
    Trainer,
    assert_same_weights,
    fake_set,
    npy_data,
    read_preprocessing,
    read_weights,
    write_config,
    write_file,
    write_safetensors,
)

HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40)
WEBP = b"RIFF\x30\0\0\0WEBPVP8 " + bytes(40)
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


def survey(trainer: Trainer, *arguments: str, status: int = 0) -> Event:
    return trainer("check", "--data", "--json", *arguments, status=status).event("data")


def class_counts(report: Event, split: int = 0) -> dict[str, int]:
    return dict(zip(report["classes"], report["splits"][split]["class_counts"], strict=True))


def rows_of(text: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text)))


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


# Classes and folders


def test_classes_are_mapped_by_name(trainer: Trainer) -> None:
    write_classes("photos", ["blue", "green", "red"])
    write_classes("val", ["blue", "red"], 3)
    write_classes("test", ["red"], 2)
    run = trainer.run(photo_config(val="val", test="test"), "--out", "out")
    assert (run.event("start")["val_samples"], run.column("epoch", "val_accuracy")[-1]) == (6, 1)
    assert trainer.eval("out")["confusion"] == [[0, 0, 0], [0, 0, 0], [0, 0, 2]]
    assert trainer.eval("out", "val")["confusion"] == [[3, 0, 0], [0, 0, 0], [0, 0, 3]]
    write_classes("val", ["yellow"], 1)
    trainer.refuses("run", "net.yaml", says=["val", "'yellow'", "blue, green, red"])
    trainer.refuses("eval", "out", "val", says=["'yellow'"])


@pytest.mark.parametrize("labels", [[str(n) for n in range(1, 11)], ["-1", "1"], ["=1+1", "a,b", "é"]])
def test_labels_are_sorted_and_predicted_as_written(trainer: Trainer, labels: list[str]) -> None:
    for place, label in enumerate(labels):
        write_file(f"photos/{label}/0.png", encoded(noise(8, 8, place)))
    trainer.run(photo_config(), "--out", "out", "epochs=8")
    assert read_preprocessing("out")["classes"] == labels
    rows = rows_of(trainer("predict", "out", *(f"photos/{label}" for label in labels)).stdout)
    assert [row[1] for row in rows] == ["label", *(label.replace("=", "'=") for label in labels)]


def test_clutter_is_passed_over(trainer: Trainer) -> None:
    write_classes("photos")
    photo = encoded(noise(4, 4))
    for name in (
        ".ipynb_checkpoints/0.png",
        "red/.ipynb_checkpoints/0.png",
        "__MACOSX/red/0.png",
        "cover.png",
    ):
        write_file(f"photos/{name}", photo)
    for name in (".DS_Store", "red/._0.jpg", "red/Thumbs.db", "Thumbs.db", "red/0.mat", "notes/read.txt"):
        write_file(f"photos/{name}", b"\0clutter")
    os.mkfifo("photos/red/pipe.jpg")
    Path("photos/green").symlink_to("unplugged")
    result = trainer("check", "--data", "--json", photo_config())
    assert class_counts(result.event("data")) == {"blue": 4, "red": 4}
    assert result.event("data")["problem_count"] == 0
    for name in ("cover.png", "photos/notes", "photos/green"):
        assert name in result.stderr


def test_nested_folders_links_and_odd_names(trainer: Trainer) -> None:
    write_classes("photos", each=1)
    write_classes("elsewhere", ["green"], 2)
    odd = ["deep/er/0.JPG", "folder.jpg/0.Png", 'a "b", c\n%s.jpeg', os.fsdecode(b"gr\xfcn.png")]
    for name in odd:
        write_file(f"photos/red/{name}", encoded(noise(4, 4)))
    write_file(os.fsdecode(b"photos/gr\xfcn/0.png"), encoded(noise(4, 4)))
    Path("photos/green").symlink_to("../elsewhere/green")
    Path("photos/blue/linked.bmp").symlink_to("0.bmp")
    Path("photos/blue/loop").symlink_to("..")
    Path("photos/blue/itself").symlink_to("itself")
    assert class_counts(survey(trainer, photo_config("photos/"))) == {
        "blue": 2,
        "green": 2,
        "grün": 1,
        "red": 5,
    }
    trainer.run("net.yaml", "--out", "out")
    names = ["0.bmp", odd[2], odd[0], odd[1], "gr?n.png"]  # JSON holds only UTF-8
    assert trainer("predict", "--json", "out", "photos/red").column("prediction", "input") == [
        f"photos/red/{name}" for name in names
    ]
    Path("photos/red/gone.jpg").symlink_to("nowhere.jpg")
    trainer.refuses("run", "net.yaml", says=["red/gone.jpg"])


@pytest.mark.parametrize(
    ("pattern", "counts"),
    [
        (r"^(.+)_\d+$", {"great_dane": 2, "pug": 1}),
        (r"(.+?)_", {"great": 2, "pug": 1}),
        (r"(\d+)", {"2": 2, "10": 1}),
        (r"(?:great_(dane)|(pug))", {"dane": 2, "pug": 1}),
    ],
)
def test_label_finds_the_class_in_the_stem(trainer: Trainer, pattern: str, counts: dict[str, int]) -> None:
    for name in ("great_dane_2.jpg", "more/great_dane_10.png", "pug_2.jpg"):
        write_file(f"photos/{name}", encoded(noise(4, 4)))
    assert list(class_counts(survey(trainer, photo_config(), f"data.label={pattern}")).items()) == list(
        counts.items()
    )


def test_mistakes_with_folders_and_labels_name_the_fix(trainer: Trainer) -> None:
    for name in ("cat_1.png", "cover.png", "dog_1.png"):
        write_file(f"flat/{name}", encoded(noise(4, 4)))
    write_classes("set/train")
    write_classes("set/test")
    config, label = photo_config("flat"), r"data.label=(.+)_\d+"
    trainer.refuses("run", config, says=["flat", "data.label="])
    trainer.refuses("run", config, "data.label=.+", says=["no group"])
    trainer.refuses("run", config, "data.label=(.+", says=["not a regular expression"])
    trainer.refuses("run", config, "data.label=(x)", "data.on_error=skip", says=["finds no class"])
    trainer.refuses("run", config, label, says=["cover.png", "data.label"])
    assert trainer.run(config, label, "data.on_error=skip").event("start")["train_samples"] == 2
    trainer.refuses("run", config, "data.path=set", says=["splits", "data.val"])
    trainer.refuses("run", config, "data.path=flat/cat_1.png", says=["is a file"])
    trainer.refuses("run", config, "data.path=set/train", "loss=mse", says=["cross_entropy"])
    trainer.refuses("run", config, "data.channels=2", says=["1 for grey"])


def test_every_class_is_held_out(trainer: Trainer) -> None:
    write_classes("photos", ["blue", "green", "red"], 5)
    report = survey(trainer, photo_config(val=0.2))
    assert [split["class_counts"] for split in report["splits"]] == [[4, 4, 4], [1, 1, 1]]


# Photos that cannot be read


def bad_photos() -> dict[str, tuple[bytes, str]]:
    jpeg, png = encoded(noise(64, 64), "JPEG"), encoded(noise(64, 64))
    return {
        "empty.jpg": (b"", "empty"),
        "half.jpg": (jpeg[: len(jpeg) // 2], "cut"),
        "half.png": (png[: len(png) // 2], "cut"),
        "phone.HEIC": (HEIC, "HEIC"),
        "phone.jpg": (HEIC, "HEIC"),
        "vast.ppm": (b"P6 20000 20000 255\n", "megapixels"),
        "web.webp": (WEBP, "WebP"),
    }


def test_each_unreadable_photo_is_named(trainer: Trainer) -> None:
    write_classes("photos")
    for name, (content, reason) in bad_photos().items():
        bad = write_file(f"photos/red/{name}", content)
        trainer.refuses("run", photo_config(), says=[str(bad), reason, "on_error=skip"])
        bad.unlink()


def test_unreadable_photos_are_skipped_counted_and_reported(trainer: Trainer) -> None:
    write_classes("photos")
    trainer.run(photo_config(), "--out", "clean")
    for name, (content, _) in bad_photos().items():
        write_file(f"photos/blue/{name}", content)
    trainer.refuses("run", "net.yaml", says=["empty.jpg", "7 samples", "check --data"])
    run = trainer.run("net.yaml", "--out", "skipped", "data.on_error=skip")
    assert "7 of 15" in run.stderr
    assert all(name in run.stderr for name in bad_photos())
    assert_same_weights(read_weights("skipped"), read_weights("clean"))
    report = survey(trainer, "net.yaml", status=2)
    assert (report["problem_count"], class_counts(report)) == (7, {"blue": 4, "red": 4})
    assert all(name in problem for name, problem in zip(bad_photos(), report["problems"], strict=True))
    assert survey(trainer, "net.yaml", "data.on_error=skip") == report
    trainer.refuses("eval", "skipped", "photos", says=["empty.jpg"])  # a score is of all the photos or none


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


# Predicting


@pytest.mark.parametrize("flags", [[], ["--tta"]])
def test_eval_and_predict_agree(trainer: Trainer, flags: list[str]) -> None:
    for number in range(6):
        write_file(f"photos/{number % 2}/{number}.png", encoded(noise(30 - 3 * number, 20, number)))
    trainer.run(photo_config(augment=["resized_crop", "flip"]), "--out", "out", "epochs=1")
    answers = trainer("predict", "--json", "out", "photos", *flags).events("prediction")
    right = [answer["probabilities"][int(Path(answer["input"]).parent.name)] for answer in answers]
    for data in (["photos"], ["--split", "train"]):
        assert trainer.eval("out", *data, *flags)["loss"] == pytest.approx(-np.log(right).mean(), rel=1e-5)


def test_tta_averages_a_photo_and_its_mirror(trainer: Trainer) -> None:
    write_classes("photos")
    trainer.run(photo_config(), "--out", "out", "epochs=1")
    write_file("a.png", encoded(noise(8, 8)))
    write_file("b.png", encoded(noise(8, 8)[:, ::-1]))
    both = trainer("predict", "--json", "out", "a.png", "b.png").column("prediction", "probabilities")
    averaged = trainer("predict", "--json", "--tta", "out", "a.png").event("prediction")["probabilities"]
    assert abs(both[0][0] - both[1][0]) > 1e-3
    np.testing.assert_allclose(averaged, np.mean(both, axis=0), atol=1e-6)


def test_predict_answers_files_and_folders_in_order(trainer: Trainer) -> None:
    write_classes("photos", each=2)
    trainer.run(photo_config(), "--out", "out")
    write_file("phone.heic", HEIC)
    shutil.move("photos", "new")  # the checkpoint is all that it needs
    inputs = ["new/red/1.bmp", "phone.heic", "new/blue", "absent.jpg", "new/red/0.bmp"]
    result = trainer("predict", "out", *inputs, "micro_batch=4", status=2, env={"OMP_NUM_THREADS": "2"})
    rows = rows_of(result.stdout)
    assert [[row[0], row[1].partition(":")[0]] for row in rows] == [
        ["input", "label"],
        ["new/red/1.bmp", "red"],
        ["phone.heic", "error"],
        ["new/blue/0.bmp", "blue"],
        ["new/blue/1.bmp", "blue"],
        ["absent.jpg", "error"],
        ["new/red/0.bmp", "red"],
    ]
    assert "HEIC" in rows[2][1]
    assert "2 of 6" in result.stderr


def test_predict_answers_each_line_before_the_next(trainer: Trainer) -> None:
    write_classes("photos", each=2)
    trainer.run(photo_config(), "--out", "out")
    lines = {"photos/red/0.bmp\n": "red", "\n": "error", "photos\n": "error", "photos/blue/1.bmp\r\n": "blue"}
    with trainer.spawn(
        "predict", "out", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        assert process.stdin
        assert process.stdout
        for line, label in lines.items():
            process.stdin.write(line.encode())
            (row,) = rows_of(process.stdout.readline().decode())
            assert (row[0], row[1].partition(":")[0]) == (line.strip(), label)
        process.stdin.close()
        assert process.wait() == 0


@pytest.mark.parametrize("kind", ["cifar10", "mnist"])
def test_models_of_published_sets_take_photos(trainer: Trainer, kind: str) -> None:
    fake = fake_set(kind, 20, 3)
    trainer.run(
        write_config(data={"type": kind, "path": str(fake.write("set"))}, model=LINEAR), "--out", "out"
    )
    for number, image in enumerate(fake.test[0]):
        write_file(f"photos/{number}.png", encoded(image.transpose(1, 2, 0).squeeze()))
    answers = trainer("predict", "--json", "out", "photos").column("prediction", "probabilities")
    right = np.array(answers)[np.arange(3), fake.test[1]]
    assert trainer.eval("out")["loss"] == pytest.approx(-np.log(right).mean(), rel=1e-5)
    with trainer.spawn("predict", "out", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        (row,) = rows_of(process.communicate(b"photos/0.png")[0].decode())
    assert float(row[2]) == pytest.approx(max(answers[0]), rel=1e-5)


def test_the_shipped_config_needs_only_a_path(trainer: Trainer) -> None:
    write_classes("photos", each=3)
    run = trainer.run("images_cnn", "data.path=photos", "steps=1")
    assert (run.event("start")["train_samples"], run.event("done")["reason"]) == (5, "completed")
