"""Which files of a folder become samples, and of which class."""

import os
from pathlib import Path

import pytest

from photos import HEIC, encoded, noise, photo_config, rows_of, write_classes
from support import Event, Trainer, assert_same_weights, read_preprocessing, read_weights, write_file

WEBP = b"RIFF\x30\0\0\0WEBPVP8 " + bytes(40)


def survey(trainer: Trainer, *arguments: str, status: int = 0) -> Event:
    return trainer("check", "--data", "--json", *arguments, status=status).event("data")


def class_counts(report: Event, split: int = 0) -> dict[str, int]:
    return dict(zip(report["classes"], report["splits"][split]["class_counts"], strict=True))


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
