"""How a run knows its JPEG photos. Release 0.1.0 paused the runs in tests/released/jpeg after 4 steps."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photos import encoded, noise
from support import ROOT, Trainer, read_metrics, read_safetensors, write_file

RUNS = ["centres", "crops", "masks"]
PHOTO = Path("photos/dark/0.jpg")
OTHER_DATA = "is not the data"


@pytest.fixture(autouse=True)
def recorded(trainer: Trainer) -> None:
    shutil.copytree(ROOT / "tests/released/jpeg", ".", dirs_exist_ok=True)


def resume(name: str) -> list[str]:
    return ["run", f"{name}.yaml", "--out", f"runs/{name}", "--resume"]


def with_segment(marker: int, body: bytes) -> bytes:
    content = PHOTO.read_bytes()
    return content[:2] + bytes([0xFF, marker, 0, len(body) + 2]) + body + content[2:]


def last_loss(rows: list[dict[str, str]]) -> float:
    return float([row["val_loss"] for row in rows if row["val_loss"]][-1])


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_resumes_to_nearly_the_same_end(trainer: Trainer, name: str) -> None:
    assert "another JPEG decoder" in trainer(*resume(name), "--stop-after", "6 steps").stderr
    assert "another JPEG decoder" not in trainer(*resume(name)).stderr
    finished = list(csv.DictReader(Path(f"runs/{name}.csv").read_text().splitlines()))
    assert last_loss(read_metrics(f"runs/{name}")) == pytest.approx(last_loss(finished), rel=0.02)


@pytest.mark.parametrize("name", ["centres", "masks"])
def test_eval_knows_the_photos_of_a_released_run(trainer: Trainer, name: str) -> None:
    command = ["eval", f"runs/{name}", "data.path=photos", *(["data.masks=masks"] if name == "masks" else [])]
    assert OTHER_DATA not in trainer(*command).stderr
    write_file(PHOTO, encoded(noise(20, 14), "JPEG"))
    assert OTHER_DATA in trainer(*command).stderr


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("released", [True, False])
def test_changed_photos_are_refused_and_tagged_ones_are_not(
    trainer: Trainer, name: str, released: bool
) -> None:
    if not released:
        shutil.rmtree("runs")
        trainer.run(f"{name}.yaml", "--out", f"runs/{name}", "--stop-after", "4 steps")
    turn = Image.Exif()
    turn[0x0112] = 3
    tagged, requantised = with_segment(0xFE, b"a comment"), bytearray(PHOTO.read_bytes())
    requantised[requantised.index(b"\xff\xdb") + 5] += 5
    for changed in (encoded(noise(20, 14), "JPEG"), with_segment(0xE1, turn.tobytes()), bytes(requantised)):
        write_file(PHOTO, changed)
        trainer.refuses(*resume(name), says=[OTHER_DATA])
    write_file(PHOTO, tagged)
    trainer(*resume(name))


def test_the_changed_mask_of_a_jpeg_is_refused(trainer: Trainer) -> None:
    trainer.run("masks.yaml", "--out", "new", "--stop-after", "4 steps")
    write_file("masks/dark/0.png", encoded(np.zeros((14, 20), np.uint8)))
    trainer.refuses(*resume("masks"), says=[OTHER_DATA])
    trainer.refuses("run", "masks.yaml", "--out", "new", "--resume", says=[OTHER_DATA])


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [("centres", "f191e8a746ee8499"), ("crops", "233cb02fb10e158f"), ("masks", "563129531d1c756a")],
)
def test_the_fingerprint_is_the_same_in_every_build(trainer: Trainer, name: str, fingerprint: str) -> None:
    trainer.run(f"{name}.yaml", "--out", "new", "--stop-after", "1 steps")
    assert read_safetensors("new/last.safetensors")[1]["data_fingerprint"] == fingerprint
