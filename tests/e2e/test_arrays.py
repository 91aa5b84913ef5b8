"""Reading .npy files: types, orders, layouts, labels and values that are not finite."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import reference
from support import (
    LINEAR,
    Array,
    Trainer,
    clusters,
    npy_data,
    read_preprocessing,
    read_weights,
    write_arrays,
    write_config,
    write_file,
)

WHOLE = np.random.default_rng(0).integers(0, 100, (30, 4))
IMAGES = np.random.default_rng(1).integers(0, 256, (30, 3, 6, 5)).astype(np.uint8)
LABELS = np.arange(30) % 3


def linear_config(inputs: Array, labels: Array = LABELS, **keys: Any) -> str:
    data = npy_data(inputs, labels, val=0, normalize="none", **keys)
    return write_config(data=data, model=LINEAR, optimizer={"lr": 0})


def assert_reads_as(trainer: Trainer, config: str, inputs: Array, classes: Array = LABELS) -> str:
    """The loss of an untrained linear model depends on every value and its place. Gives the run's folder."""
    result = trainer.run(config)
    run = str(result.event("done")["out"])
    logits = reference.dense(read_weights(run), "dense1", inputs.reshape(len(inputs), -1))
    expected = reference.cross_entropy(classes)(logits)[0]
    assert result.event("epoch")["train_loss"] == pytest.approx(expected, rel=1e-5)
    return run


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", ">f2", ">f4", ">f8", ">i2", ">i8"]
)
def test_signed_types_keep_their_values(trainer: Trainer, dtype: str) -> None:
    assert_reads_as(trainer, linear_config((WHOLE - 50).astype(dtype)), WHOLE - 50)


@pytest.mark.parametrize("dtype", ["u2", "u4", "u8", ">u2"])
def test_wide_unsigned_types_are_not_scaled(trainer: Trainer, dtype: str) -> None:
    assert_reads_as(trainer, linear_config((600 * WHOLE).astype(dtype)), 600 * WHOLE)


def test_bytes_are_scaled_to_one_and_booleans_are_not(trainer: Trainer) -> None:
    assert_reads_as(trainer, linear_config(WHOLE.astype(np.uint8)), WHOLE / 255)
    assert_reads_as(trainer, linear_config(WHOLE > 50), WHOLE > 50)


def test_one_axis_is_one_feature(trainer: Trainer) -> None:
    assert_reads_as(trainer, linear_config(WHOLE[:, 0]), WHOLE[:, :1])


@pytest.mark.parametrize("values", [WHOLE, IMAGES / 7], ids=["table", "images"])
def test_fortran_order_is_read_and_an_edit_is_seen(trainer: Trainer, values: Array) -> None:
    assert_reads_as(trainer, linear_config(np.asfortranarray(values)), values)
    assert_reads_as(trainer, linear_config(np.asfortranarray(-values)), -values)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_newer_file_versions_are_read(trainer: Trainer, version: tuple[int, int]) -> None:
    config = linear_config(WHOLE)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, WHOLE, version)
    assert_reads_as(trainer, config, WHOLE)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("values", [IMAGES, IMAGES.astype(np.float32) / 255], ids=["bytes", "floats"])
def test_a_clear_layout_is_found_from_the_shape(trainer: Trainer, layout: str, values: Array) -> None:
    stored = values if layout == "nchw" else np.ascontiguousarray(values.transpose(0, 2, 3, 1))
    assert_reads_as(trainer, linear_config(stored), IMAGES / 255)


def test_a_doubtful_layout_must_be_given(trainer: Trainer) -> None:
    images = IMAGES[..., :4]
    trainer.refuses("run", linear_config(images), says=["x.npy", "3x6x4", "data.layout"])
    assert_reads_as(trainer, linear_config(images, layout="nchw"), images / 255)
    assert_reads_as(trainer, linear_config(images, layout="nhwc"), images.transpose(0, 3, 1, 2) / 255)


def test_three_axes_are_sequences_unless_a_layout_makes_them_grey_images(trainer: Trainer) -> None:
    config = linear_config(IMAGES[:, 0])
    convolves = "model=[conv: 2, flatten, dense: $classes]"
    assert trainer.check(config)["input"] == [6, 5]
    assert trainer.check(config, convolves, "data.layout=nhwc")["input"] == [1, 6, 5]
    assert trainer.check(config, convolves)["layers"][0]["parameters"] == 2 * 5 * 3 + 2
    oblong = "model=[conv: {filters: 2, kernel: [3, 1]}, flatten, dense: $classes]"
    trainer.refuses("check", config, oblong, says=["conv1", "layout"])


@pytest.mark.parametrize(
    ("ordered", "names"),
    [
        (np.array([-3, 2, 10]), ["-3", "2", "10"]),
        (np.array([1, 7, 200], np.uint8), ["1", "7", "200"]),
        (np.array([1, 2, 300], ">i4"), ["1", "2", "300"]),
        (np.array([0.0, 1.0, 5.0]), ["0", "1", "5"]),
        (np.array(["ant", "bee", "żuk 🐞"]), ["ant", "bee", "żuk 🐞"]),
        (np.array(["ant", "bee", "wasp"], ">U9"), ["ant", "bee", "wasp"]),
        (np.array([b"ant", b"bee", b"wasp"]), ["ant", "bee", "wasp"]),
        (np.array(["2", "9", "10"]), ["2", "9", "10"]),
        (np.array(["10", "9", "other"]), ["10", "9", "other"]),
    ],
)
def test_classes_are_sorted_by_name_or_value(trainer: Trainer, ordered: Array, names: list[str]) -> None:
    classes = 2 - LABELS
    run = assert_reads_as(trainer, linear_config(WHOLE, ordered[classes]), WHOLE, classes)
    assert read_preprocessing(run)["classes"] == names


def test_labels_too_many_to_keep_are_read_from_their_file(trainer: Trainer) -> None:
    labels = (np.arange(2**21 + 1) % 7 == 0).astype(np.uint8)
    run = trainer.run(linear_config(255 * labels, labels + 5, limit=500), "optimizer.lr=1", "epochs=3")
    assert run.column("epoch", "train_accuracy")[-1] == 1


def test_labels_may_be_a_column_or_booleans(trainer: Trainer) -> None:
    assert_reads_as(trainer, linear_config(WHOLE, LABELS[:, None]), WHOLE)
    assert_reads_as(trainer, linear_config(WHOLE, LABELS > 0), WHOLE, np.minimum(LABELS, 1))


@pytest.mark.parametrize(
    ("inputs", "labels", "says"),
    [
        (WHOLE, LABELS[:29], ["y.npy", "29", "30"]),
        (WHOLE, LABELS + 0.5, ["y.npy", "0.5", "mse"]),
        (WHOLE, 2 * np.eye(3)[LABELS], ["y.npy", "sample 0", "not from 0 to 1", "loss: mse"]),
        (WHOLE, 0 * LABELS, ["class", "'0'"]),
        (WHOLE, LABELS.astype(object), ["y.npy", "astype"]),
        (WHOLE[:0], LABELS[:0], ["x.npy", "no samples"]),
        (WHOLE.astype(str), LABELS, ["x.npy", "numbers"]),
        (WHOLE.astype(complex), LABELS, ["x.npy", "c16"]),
        (np.zeros(30, [("a", "f4")]), LABELS, ["x.npy", "named fields"]),
        (np.zeros((30, 2, 2, 2, 2)), LABELS, ["x.npy", "axes"]),
        (WHOLE, np.zeros((30, 1, 1)), ["y.npy", "3 axes"]),
        (WHOLE, LABELS * 1e20, ["y.npy", "sample 1", "too large"]),
        (WHOLE, np.array([b"a", b"\xff"] * 15), ["y.npy", "sample 1", "not valid text"]),
        (WHOLE * 1e300, LABELS, ["x.npy", "sample 0"]),
    ],
)
def test_arrays_that_cannot_be_used_are_explained(
    trainer: Trainer, inputs: Array, labels: Array, says: list[str]
) -> None:
    trainer.refuses("run", linear_config(inputs, labels), says=says)


DAMAGES: dict[str, Callable[[bytes], bytes]] = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[:-1],
    "header": lambda content: content[:40],
    "not a .npy": lambda content: b"1,2,3,4\n5,6,7,8\n",
    ".npz": lambda content: b"PK\x03\x04" + content,
    "no valid type": lambda content: content.replace(b"descr", b"dtype"),
    "shape": lambda content: content.replace(b"(30, 4)", b"(30,-4)"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_named(trainer: Trainer, damage: str) -> None:
    config = linear_config(WHOLE)
    write_file("x.npy", DAMAGES[damage](Path("x.npy").read_bytes()))
    trainer.refuses("run", config, says=["x.npy", damage])


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_value_that_is_not_finite_stops_the_run_or_is_skipped(trainer: Trainer, value: float) -> None:
    inputs = WHOLE.astype(np.float32)
    inputs[[7, 22], 2] = value
    trainer.refuses("run", linear_config(inputs), says=["x.npy", "sample 7", "on_error"])
    config = linear_config(inputs, on_error="skip")
    run = assert_reads_as(trainer, config, np.delete(WHOLE, [7, 22], 0), np.delete(LABELS, [7, 22]))
    assert trainer.eval(run, "--split", "train")["samples"] == 28
    notes = trainer.run(config, "data.normalize=auto").stderr
    assert all(piece in notes for piece in ("sample 7", "sample 22", "2 of 30"))


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
def test_a_missing_label_stops_the_run_or_is_skipped(trainer: Trainer, loss: str) -> None:
    labels = LABELS.astype(np.float32)
    labels[4] = np.nan
    config = linear_config(WHOLE, labels)
    assert trainer.run(config, f"loss={loss}", "data.on_error=skip").event("start")["train_samples"] == 29
    trainer.refuses("run", config, f"loss={loss}", says=["y.npy", "sample 4"])


def test_validation_samples_are_never_skipped(trainer: Trainer, net: str) -> None:
    inputs, labels = clusters(9)
    inputs[3, 0] = np.nan
    place = write_arrays(inputs, labels, "val_")
    trainer.refuses("run", net, f"data.val={place}", "data.on_error=skip", says=["val_x.npy", "sample 3"])
