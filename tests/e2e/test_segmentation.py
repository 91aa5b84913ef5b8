"""Training and scoring with the `segmentation` type."""

from pathlib import Path

import numpy as np
import pytest

from masks import (
    COLOURS,
    HEAD,
    SIZE,
    VALUES,
    WEIGHTS,
    assert_all_in_place,
    assert_scores,
    classes,
    config,
    probabilities,
    read_mask,
    scores,
    softmax,
    write_noisy,
    write_painted,
    write_pair,
)
from support import Array, Trainer, assert_same_weights, read_metrics, read_weights, write_safetensors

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
