"""Predicting on photos."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from photos import HEIC, encoded, noise, photo_config, rows_of, write_classes
from support import LINEAR, Trainer, fake_set, write_config, write_file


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
