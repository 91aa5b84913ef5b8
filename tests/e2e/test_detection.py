"""Training, scoring and using a detector. test_boxes.py has the files that its boxes come from."""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image

from detectors import HEIGHT, TOWER, WIDTH, detector_config, write_photo, write_rectangles
from support import Trainer, assert_same_weights, read_weights, write_config, write_file, write_safetensors

SCORES = ("val_loss", "val_box_loss", "val_map", "val_map50")
LEFT, RIGHT = (0, 0, WIDTH // 2, HEIGHT), (WIDTH // 2, 0, WIDTH, HEIGHT)


def fixed_detector(trainer: Trainer, *overrides: str, scores: tuple[float, float] = (0.2, 0.9)) -> str:
    """Its two anchors are the halves of a photo, which it takes for blue and for red with these scores."""
    write_photo("a", [("red", *LEFT), ("blue", *RIGHT)])
    write_photo("b", [("red", *LEFT), ("red", *RIGHT)])
    start = {
        "head.classes.predict.weight": np.zeros((2, 3, 1, 1)),
        "head.classes.predict.bias": np.log([score / (1 - score) for score in scores]),
        "head.boxes.predict.weight": np.zeros((4, 3, 1, 1)),
        "head.boxes.predict.bias": np.zeros(4),
    }
    head = {"name": "head", "kernel": 1, "anchor_size": 1, "scales": 1, "ratios": 1}
    model = [{"avg_pool": {"kernel": [24, 16]}}, {"detection_head": head}]
    config = detector_config(model=model, weights=write_safetensors("start.safetensors", start))
    trainer.run(config, "steps=0", *overrides, "--out", "out")
    return "out"


def found_boxes(trainer: Trainer, *arguments: str) -> list[tuple[Any, ...]]:
    boxes = trainer("predict", "out", "photos/a.bmp", "--json", *arguments).event("prediction")["boxes"]
    return [(box["label"], round(box["score"], 5), *np.round(box["box"], 3)) for box in boxes]


# Training


@pytest.mark.optimized(reason="it trains for 300 steps")
def test_it_learns_to_find_rectangles(trainer: Trainer) -> None:
    truth = write_rectangles(24)
    config = detector_config(
        optimizer={"type": "adam", "lr": 0.01}, schedule="one_cycle", epochs=60, monitor="val_map"
    )
    result = trainer.run(config, "--out", "out")
    assert result.event("start")["task"] == "boxes"
    scores = trainer.eval("out")
    assert scores["map"] == max(result.column("epoch", "val_map")) > 0.7
    assert scores["map50"] > 0.95
    answers = trainer("predict", "out", "photos", "--json", "--min-score", "0.5", "loss.nms=0.1")
    for found, boxes in zip(answers.column("prediction", "boxes"), truth, strict=True):
        found, boxes = sorted(found, key=lambda box: box["box"]), sorted(boxes, key=lambda box: box[1:])
        assert [box["label"] for box in found] == [box[0] for box in boxes]
        np.testing.assert_allclose([box["box"] for box in found], [box[1:] for box in boxes], atol=5)


@pytest.mark.parametrize("how", ["micro_batch=2", "device=[cpu,cpu,cpu]", "recompute=all"])
def test_a_batch_may_be_split_in_any_way(trainer: Trainer, how: str) -> None:
    write_rectangles()
    config = detector_config()
    whole, parts = trainer.run(config, "--out", "whole"), trainer.run(config, how, "--out", "parts")
    assert_same_weights(read_weights("parts"), read_weights("whole"), 1e-5)
    for name in ("train_loss", *SCORES):
        assert parts.column("epoch", name) == pytest.approx(whole.column("epoch", name), rel=1e-4)
    assert whole.column("epoch", "val_map")[-1] > 0


def test_a_resume_repeats_the_bits(trainer: Trainer) -> None:
    write_rectangles()
    config = detector_config(tower=[*TOWER, "batch_norm"])
    whole = trainer.run(config, "data.augment=[flip]", "--out", "whole")
    trainer.run(config, "data.augment=[flip]", "--out", "parts", "--stop-after", "4 steps")
    rest = trainer.run(config, "data.augment=[flip]", "--out", "parts", "--resume")
    weights = read_weights("whole")
    assert_same_weights(read_weights("parts"), weights)
    assert all(rest.event("epoch")[name] == whole.column("epoch", name)[-1] for name in SCORES)
    # The levels share a tower's convolutions, but not its batch norms.
    assert {"head.boxes.0.conv1.weight", "head.boxes.1.batch_norm1.running_var"} <= set(weights)
    assert "head.boxes.1.conv1.weight" not in weights


def test_background_validation_scores_boxes_too(trainer: Trainer) -> None:
    write_rectangles()
    config = detector_config(report={"validate": "cpu", "every": "3 steps"}, batch_size=4, epochs=4)
    result = trainer.run(config, "--out", "out")
    epochs = {event["step"]: event for event in result.events("epoch")}
    first = result.events("validation")[0]
    assert first["background"]
    assert [first[name] for name in SCORES] == pytest.approx([epochs[first["step"]][name] for name in SCORES])


def test_a_profile_tells_the_backward_pass_from_the_forward_one(trainer: Trainer) -> None:
    write_rectangles(3)
    layers = trainer("check", detector_config(), "--profile", "--json").event("profile")["layers"]
    assert all("backward_algorithm" in layer for layer in layers if "conv" in layer["name"])


# Scores and answers


def test_eval_gives_the_precision_of_each_class(trainer: Trainer) -> None:
    scores = trainer.eval(fixed_detector(trainer))
    red = (34 + 67 * 3 / 4) / 101  # right, wrong, right, right; and blue is right at the second try
    assert scores["precisions"] == [
        {"label": "blue", "boxes": 1, "ap": pytest.approx(0.5), "ap50": pytest.approx(0.5)},
        {"label": "red", "boxes": 3, "ap": pytest.approx(red), "ap50": pytest.approx(red)},
    ]
    assert scores["map"] == pytest.approx((0.5 + red) / 2)
    assert scores["box_loss"] == pytest.approx(0, abs=1e-6)
    assert ["3", "83.42%", "83.42%", "red"] in map(str.split, trainer("eval", "out").stdout.splitlines())


def test_boxes_are_in_the_photos_own_pixels_down_to_a_score(trainer: Trainer) -> None:
    fixed_detector(trainer)
    reds, blues = [("red", 0.9, *LEFT), ("red", 0.9, *RIGHT)], [("blue", 0.2, *LEFT), ("blue", 0.2, *RIGHT)]
    assert found_boxes(trainer) == reds
    assert found_boxes(trainer, "--min-score", "0.1") == reds + blues
    assert found_boxes(trainer, "--min-score", "0", "loss.max_boxes=3") == reds + blues[:1]
    assert found_boxes(trainer, "--min-score", "1") == []


def test_a_photo_has_a_row_even_without_a_box_or_an_answer(trainer: Trainer) -> None:
    fixed_detector(trainer)
    write_file("cut.png", b"\x89PNG")
    header, *rows, bad = csv.reader(
        trainer("predict", "out", "photos/a.bmp", "cut.png", status=2).stdout.splitlines()
    )
    assert header == ["input", "label", "score", "left", "top", "right", "bottom"]
    assert [row[:2] for row in rows] == [["photos/a.bmp", "red"]] * 2
    np.testing.assert_allclose(np.array([row[3:] for row in rows], float), [LEFT, RIGHT], atol=1e-3)
    assert bad[0] == "cut.png"
    assert bad[1].startswith("error: ")
    lines = trainer("predict", "out", "photos/a.bmp", "--min-score", "0.95").stdout.splitlines()
    assert lines[1:] == ["photos/a.bmp,,,,,,"]


def test_drawings_show_the_boxes_and_are_not_taken_for_photos(trainer: Trainer) -> None:
    fixed_detector(trainer)
    for _ in range(2):
        drawings = trainer("predict", "out", "photos", "--out", "photos/drawn", "--json").column(
            "prediction", "drawing"
        )
        assert drawings == ["photos/drawn/a.png", "photos/drawn/b.png"]
    changed = (np.asarray(Image.open(drawings[0])) != np.asarray(Image.open("photos/a.bmp"))).any(2)
    assert changed[30].nonzero()[0].tolist() == [0, 1, 43, 44, 45, 46, 88, 89]
    assert changed[-1].all()


def test_the_export_has_boxes_and_scores(trainer: Trainer) -> None:
    event = trainer("export", fixed_detector(trainer), "net.onnx", "--json").event("export")
    assert event["outputs"] == {"boxes": [2, 4], "scores": [2, 2]}
    assert json.dumps(["blue", "red"], separators=(",", ":")).encode() in Path("net.onnx").read_bytes()


# Mistakes


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("loss=cross_entropy", ["loss: detection"]),
        ("loss={type: detection, ignore: 0.6}", ["ignore is 0.6", "match"]),
        ("model=[flatten, dense: $classes]", ["detection_head"]),
        ("model=[detection_head, relu]", ["must end in a detection_head"]),
        ("model=[flatten, detection_head]", ["image"]),
        ("model=[detection_head: {tower: [conv: 4]}]", ["keep a level's size"]),
        ("model=[detection_head: {kernel: 2}]", ["odd"]),
        ("model=[detection_head: {scales: 6}]", ["up to 16 anchors"]),
        ("model=[max_pool: 5, upsample: {scale: 5, as: up}, add: {from: [up, input]}]", ["data.size"]),
        ("model=[conv: 4, detection_head: {from: [input, conv1]}]", ["same channels"]),
    ],
)
def test_a_config_that_cannot_detect_is_refused(trainer: Trainer, override: str, says: list[str]) -> None:
    write_rectangles(3)
    trainer.refuses("run", detector_config(), override, says=says)


def test_a_head_needs_boxes(trainer: Trainer) -> None:
    data = {"type": "cifar10"}
    trainer.refuses("check", write_config(data=data, model=["detection_head"]), says=["type detection"])
    trainer.refuses(
        "check", write_config(data=data, model=["detection_head"], loss="detection"), says=["type: detection"]
    )


def test_flags_that_mean_nothing_for_boxes_are_refused(trainer: Trainer) -> None:
    fixed_detector(trainer)
    trainer.refuses("eval", "out", "--tta", says=["--tta"])
    for flags in (["--tta"], ["--probabilities"], ["--min-score", "2"], ["--min-score", "0.5", "--raw"]):
        trainer.refuses("predict", "out", "photos", *flags, says=[flags[0]])
