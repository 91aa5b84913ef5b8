"""Normalisation and augmentation."""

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
    write_config,
)

LABELS = np.arange(40) % 2
IMAGES = np.random.default_rng(0).integers(0, [[[256]], [[128]], [[64]]], (40, 3, 8, 6)).astype(np.uint8)


def assert_normalises(trainer: Trainer, data: dict[str, Any], inputs: Array, mean: Array, std: Array) -> None:
    """`mean` and `std` broadcast over `inputs`, whose last quarter is held out."""
    config = write_config(data={**data, "val": {"last": 0.25}}, model=LINEAR)
    epoch = trainer.run(config, "--out", "run").event("epoch")
    stored = read_preprocessing("run")["inputs"]
    assert stored == {
        "mean": pytest.approx(mean.ravel(), rel=1e-5),
        "std": pytest.approx(std.ravel(), rel=1e-5),
    }
    logits = reference.dense(read_weights("run"), "dense1", ((inputs[30:] - mean) / std).reshape(10, -1))
    assert epoch["val_loss"] == pytest.approx(reference.cross_entropy(LABELS[30:])(logits)[0], rel=1e-3)
    assert trainer.eval("run")["loss"] == pytest.approx(epoch["val_loss"])


def test_columns_are_fitted_on_the_training_split_alone(trainer: Trainer) -> None:
    inputs = (clusters(40, (4,))[0] * [1, 1e-6, 1e6, 1] + [0, 0, 0, 1000]).astype(np.float32)
    inputs[30:, 0] += 20
    train = inputs[:30].astype(np.float64)
    assert_normalises(trainer, npy_data(inputs, LABELS), inputs, train.mean(0), train.std(0))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["nchw", "nhwc"])
@pytest.mark.parametrize("stored", [IMAGES, IMAGES / 255], ids=["bytes", "floats"])
def test_images_are_fitted_by_channel(trainer: Trainer, order: tuple[int, ...], stored: Array) -> None:
    data, train = npy_data(np.ascontiguousarray(stored.transpose(order)), LABELS), IMAGES[:30] / 255
    mean, std = train.mean((0, 2, 3), keepdims=True), train.std((0, 2, 3), keepdims=True)
    assert_normalises(trainer, data, IMAGES / 255, mean, std)


def test_a_constant_column_is_left_unscaled(trainer: Trainer) -> None:
    inputs = np.column_stack([np.full(40, 0.1), LABELS]).astype(np.float32)
    assert_normalises(trainer, npy_data(inputs, LABELS), inputs, np.array([0.1, 0.5]), np.array([1, 0.5]))


@pytest.mark.parametrize(
    ("normalize", "mean", "std"),
    [
        ("imagenet", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ({"mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}, [0.1, 0.2, 0.3], [1, 2, 3]),
        ({"mean": 0.5, "std": 0.25}, 3 * [0.5], 3 * [0.25]),
    ],
)
def test_given_statistics_are_used(
    trainer: Trainer, normalize: Any, mean: list[float], std: list[float]
) -> None:
    data = npy_data(IMAGES, LABELS, normalize=normalize)
    assert_normalises(trainer, data, IMAGES / 255, np.reshape(mean, (3, 1, 1)), np.reshape(std, (3, 1, 1)))


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("data.normalize={mean: [0, 0], std: [1, 1]}", ["data.normalize", "2", "3"]),
        ("data.normalize={mean: 0, std: 0}", ["std", "0"]),
        ("data.normalize={mean: 0}", ["std"]),
        ("data.augment=[flop]", ["flop", "flip"]),
        ("data.augment=[flip, flip]", ["flip", "repeated"]),
        ("data.augment=[cutout]", ["cutout", "size"]),
        ("data.augment=[shift: 6]", ["data.augment", "8x6"]),
    ],
)
def test_settings_that_do_not_fit_are_explained(trainer: Trainer, override: str, says: list[str]) -> None:
    trainer.refuses("run", write_config(data=npy_data(IMAGES, LABELS), model=LINEAR), override, says=says)


def test_vectors_cannot_be_augmented(trainer: Trainer, net: str) -> None:
    trainer.refuses("run", net, "data.augment=[flip]", says=["data.augment", "images"])


@pytest.mark.parametrize("augment", ["[shift: 2]", "[flip]", "[cutout: 3]"])
def test_augmentation_changes_training_only(trainer: Trainer, augment: str) -> None:
    config = write_config(data=npy_data(IMAGES, LABELS), model=LINEAR, optimizer={"lr": 0}, epochs=2)
    plain = trainer.run(config, "--out", "plain")
    changed = trainer.run(config, f"data.augment={augment}", "--out", "changed")
    losses = [plain.column("epoch", "train_loss")[0], *changed.column("epoch", "train_loss")]
    assert np.diff(sorted(losses)).min() > 1e-5
    assert changed.column("epoch", "val_loss") == plain.column("epoch", "val_loss")
    assert trainer.eval("changed", "--split", "train")["loss"] == pytest.approx(losses[0])


IMAGE = np.arange(1, 3 * 8 * 6 + 1, dtype=np.float32).reshape(3, 8, 6)


def views(trainer: Trainer, augment: Any) -> Array:
    """What one step's 100 copies of IMAGE look like to the model.

    Each copy is its own class, so the step leaves it in its own row of a zero weight, less a part that all
    rows share. The rows of 100 more samples, which are blank, hold that part alone.
    """
    copies = 100
    inputs = np.concatenate([np.broadcast_to(IMAGE, (copies, 3, 8, 6)), np.zeros((copies, 3, 8, 6))])
    config = write_config(
        data=npy_data(inputs, np.arange(2 * copies), val=0, normalize="none", augment=[augment]),
        model=["flatten", {"dense": {"units": "$classes", "init": "zeros", "bias": False}}],
        optimizer={"type": "sgd", "lr": 2 * copies},
        batch_size=2 * copies,
    )
    trainer.run(config, "--out", "run")
    rows = read_weights("run")["dense1.weight"].reshape(-1, 3, 8, 6)
    return np.asarray(np.rint(rows[:copies] - rows[-1]))


def test_flip_mirrors_about_half_from_left_to_right(trainer: Trainer) -> None:
    seen = views(trainer, "flip")
    mirrored, kept = (
        sum(np.array_equal(view, image) for view in seen) for image in (IMAGE[..., ::-1], IMAGE)
    )
    assert mirrored + kept == 100
    assert 30 < mirrored < 70


@pytest.mark.parametrize("mode", ["zero", "reflect"])
def test_shift_moves_images_every_way(trainer: Trainer, mode: str) -> None:
    margins = [(0, 0), (1, 1), (1, 1)]
    padded = np.pad(IMAGE, margins, "reflect") if mode == "reflect" else np.pad(IMAGE, margins)
    expected = {tuple(padded[:, row : row + 8, column : column + 6].flat) for row, column in np.ndindex(3, 3)}
    assert {tuple(view.flat) for view in views(trainer, {"shift": {"pixels": 1, "mode": mode}})} == expected


def test_cutout_blanks_one_square_that_may_cross_the_edge(trainer: Trainer) -> None:
    sizes = set()
    for view in views(trainer, {"cutout": 3}):
        rows, columns = np.nonzero(view[0] == 0)
        expected = IMAGE.copy()
        expected[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] = 0
        assert np.array_equal(view, expected)
        sizes.add((len(set(rows)), len(set(columns))))
    assert (3, 3) in sizes
    assert sizes <= {(2, 2), (2, 3), (3, 2), (3, 3)}
