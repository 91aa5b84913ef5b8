"""Release 0.1.0 paused the runs in tests/released/conversion after 4 steps. It dropped their photos' alpha,
took 1-bit and 8-bit white for two classes, and left out a WebP, a TIFF, a webcam's JPEG and a colour mask."""

import shutil

import numpy as np
import pytest

from image_files import png
from support import ROOT, Trainer, read_preprocessing, write_file

OTHER_DATA = "is not the data"


@pytest.fixture(autouse=True)
def recorded(trainer: Trainer) -> None:
    shutil.copytree(ROOT / "tests/released/conversion", ".", dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("name", "samples", "classes"), [("centres", 8, ["a", "b"]), ("masks", 7, ["0", "1", "255"])]
)
def test_a_released_run_keeps_its_samples_and_classes(
    trainer: Trainer, name: str, samples: int, classes: list[str]
) -> None:
    moved = ["data.path=photos", *(["data.masks=masks"] if name == "masks" else [])]
    for more in (["--stop-after", "6 steps"], []):
        assert OTHER_DATA not in trainer("eval", f"runs/{name}", *moved).stderr
        result = trainer.run(f"{name}.yaml", "--out", f"runs/{name}", "--resume", *more)
        assert result.event("start")["train_samples"] + result.event("start")["val_samples"] == samples
    assert result.event("done")["reason"] == "completed"
    assert read_preprocessing(f"runs/{name}")["classes"] == classes


def test_a_new_run_from_its_weights_reads_every_photo(trainer: Trainer) -> None:
    start = trainer.run("centres.yaml", "weights=runs/centres").event("start")
    assert start["train_samples"] + start["val_samples"] == 11


def test_a_changed_photo_is_still_refused(trainer: Trainer) -> None:
    write_file("photos/a/2.png", png(np.full((4, 4, 4), 9)))
    trainer.refuses("run", "centres.yaml", "--out", "runs/centres", "--resume", says=[OTHER_DATA])
