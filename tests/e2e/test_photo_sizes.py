"""Photos of any proportions, and models at another size than they were trained at."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photos import encoded, noise, photo_config, write_classes
from support import Trainer, read_preprocessing, write_config, write_file

POOLED = "model=[conv: {filters: 4, padding: 1}, relu, global_avg_pool, dense: $classes]"


def raw(trainer: Trainer, *arguments: str) -> list[float]:
    return list(trainer("predict", "--json", "--raw", "out", *arguments).event("prediction")["values"])


def test_a_photo_is_cropped_to_the_proportions_of_size(trainer: Trainer) -> None:
    write_classes("photos")
    trainer.run(photo_config(size=[4, 10], augment=["resized_crop"]), "--out", "out")
    assert read_preprocessing("out")["shape"] == [4, 10, 3]
    write_file("tall.png", encoded(noise(10, 12)))
    write_file("centre.png", encoded(noise(10, 12)[4:8]))
    assert raw(trainer, "tall.png") == raw(trainer, "centre.png")


def test_answers_at_another_size_are_those_of_a_model_of_that_size(trainer: Trainer) -> None:
    write_classes("photos")
    config = photo_config()
    trainer.run(config, POOLED, "--out", "out")
    photo, size = "photos/red/1.bmp", "data.size=[5, 12]"
    answer, score = raw(trainer, photo, size), trainer.eval("out", "photos", size)["loss"]
    assert answer != raw(trainer, photo)
    assert "Nx3x5x12" in trainer("export", "out", "model.onnx", size).stdout
    Path("out").rename("small")
    trainer.run(config, POOLED, size, "weights=small", "optimizer.lr=1e-30", "epochs=1", "--out", "out")
    assert answer == pytest.approx(raw(trainer, photo))
    assert score == pytest.approx(trainer.eval("out", "photos")["loss"])


def test_weights_for_each_place_take_one_size(trainer: Trainer) -> None:
    write_classes("photos")
    trainer.run(photo_config(), "--out", "out")
    for command in ("eval", "photos"), ("predict", "photos"), ("export", "model.onnx"):
        trainer.refuses(command[0], "out", command[1], "data.size=[4, 16]", says=["takes only 8x8"])


def test_masks_of_any_proportions(trainer: Trainer) -> None:
    mask = np.zeros((12, 24), np.uint8)
    mask[:6, 8:] = 1
    write_file("photos/1.png", encoded(200 * mask))
    write_file("masks/1.png", encoded(mask))
    data = {"type": "segmentation", "path": "photos", "masks": "masks", "size": [6, 12], "val": 0}
    model = [{"conv": {"filters": "$classes", "kernel": 1}}]
    config = write_config(data=data, model=model, optimizer={"type": "sgd", "lr": 1}, epochs=20)
    trainer.run(config, "--out", "out")
    assert trainer.eval("out", "photos", "data.size=[12, 18]")["pixels"] == 12 * 18
    trainer("predict", "out", "photos", "data.size=[12, 48]", "--out", "found")
    np.testing.assert_array_equal(np.asarray(Image.open("found/1.png")), mask)
