"""Photos whose targets are in a table."""

import shutil
from typing import Any

import pytest

from photos import photo_config, write_classes
from support import Event, Trainer, assert_same_weights, read_weights, write_file

PHOTOS = [(colour, f"{colour}/{number}") for colour in ("blue", "red") for number in range(4)]


@pytest.fixture(autouse=True)
def photos(trainer: Trainer) -> None:
    write_classes("photos")


def table(header: str, row: str, **keys: Any) -> str:
    """`row` is a template, in which `red` is 0 or 1."""
    rows = [row.format(colour=colour, name=name, red=int(colour == "red")) for colour, name in PHOTOS]
    write_file("labels.csv", "\n".join([header, *reversed(rows)]))
    return photo_config(labels="labels.csv", **{"file": "image", "target": "colour", **keys})


def answer(trainer: Trainer, photo: str) -> Event:
    return trainer("predict", "--json", "out", f"photos/{photo}.bmp").event("prediction")


@pytest.mark.parametrize(
    ("header", "row", "keys"),
    [
        ("id,image,seen,colour", "7,{name}.bmp,2020-01-01,{colour}", {}),
        ("\ufeffColour;Image\r", "{colour}; ./{name} \r\n;\r", {}),
        ("image\tcolour", "D:\\photos\\{name}.BMP\t{colour}", {}),
        ("", "{name}.bmp,{colour}", {"file": 1, "target": 2}),
        ("", '{{"image": "{name}", "colour": "{colour}"}}', {}),
    ],
)
def test_a_table_trains_as_folders_do(trainer: Trainer, header: str, row: str, keys: dict[str, Any]) -> None:
    trainer.run(photo_config(), "--out", "folders")
    trainer.run(table(header, row, **keys), "--out", "out")
    assert_same_weights(read_weights("out"), read_weights("folders"))


def test_several_labels(trainer: Trainer) -> None:
    config = table("image,colour", "{name},plain {colour}", label_separator="space")
    trainer.run(config, "loss=binary_cross_entropy", "optimizer=adam", "optimizer.lr=0.1", "--out", "out")
    assert {"red"} <= set(answer(trainer, "red/1")["labels"]) <= {"red", "plain"}
    write_file("other.csv", "image,colour\nred/0,red\nblue/0,green")
    trainer.refuses("eval", "out", "photos", "data.labels=other.csv", says=["'green'"])
    shutil.copytree("photos", "others")
    trainer.refuses("eval", "out", "others", says=["add data.labels=FILE"])


def test_numbers(trainer: Trainer) -> None:
    config = table("image;age;size", "{name};{red}0,5;-{red}00", target=["age", "size"])
    model = "model=[global_avg_pool, dense: 2]"
    trainer.run(config, "loss=mse", model, "optimizer.lr=0.2", "epochs=10", "--out", "out")
    assert answer(trainer, "red/1")["value"] == pytest.approx([10.5, -100], rel=0.05)
    trainer.refuses(
        "eval", "out", "photos", "data.target=[size, age]", says=["'size' where the model predicts 'age'"]
    )


def test_validation_has_a_table_of_its_own(trainer: Trainer) -> None:
    write_file("val.csv", "colour|image\nred|red/3\nred|red/2")
    result = trainer.run(
        table("image,colour", "{name},{colour}", val={"path": "photos", "labels": "val.csv"}), "--out", "out"
    )
    assert "passing over 6 of the photos" in result.stderr
    assert trainer.eval("out")["confusion"] == [[0, 0], [0, 2]]


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ("red/9,red", "names 'red/9', but photos has no such photo"),
        ("1,red", "several such photos"),
        ("red/1.bmp,blue", "more than one row for photos/red/1.bmp"),
        (",red", "names ''"),
    ],
)
def test_a_row_needs_a_photo_of_its_own(trainer: Trainer, row: str, says: str) -> None:
    config = table("image,colour", "{name},{colour}")
    with open("labels.csv", "a") as file:
        file.write(f"\n{row}")
    trainer.refuses("check", config, says=[says])
    assert trainer.check(config, "data.on_error=skip")["train_samples"] == 8


def test_an_unreadable_photo_takes_its_row_with_it(trainer: Trainer) -> None:
    write_file("photos/blue/0.bmp", "no photo")
    trainer.run(photo_config(on_error="skip"), "--out", "folders")
    trainer.run(table("image,colour", "{name},{colour}", on_error="skip"), "--out", "out")
    assert_same_weights(read_weights("out"), read_weights("folders"))


def test_columns_that_do_not_fit(trainer: Trainer) -> None:
    config = table("image,colour", "{name},{colour}")
    trainer.refuses("check", config, "data.file=imag", says=["no column 'imag' for data.file", "'image'"])
    trainer.refuses("check", config, "data.file=colour", says=["both data.file and data.target"])
