"""The masks that `predict` writes."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from masks import COLOURS, ORIENTATION, SIZE, VALUES, classes, config, png, read_mask, write_painted
from photos import encoded, noise
from support import Result, Trainer, files_under, read_preprocessing, write_config, write_file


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
