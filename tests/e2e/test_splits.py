"""Which samples are trained on, and in what order."""

from typing import Any

import numpy as np
import pytest

from support import LINEAR, MLP, Trainer, clusters, npy_data, write_arrays, write_config

pytestmark = pytest.mark.many_runs

SORTED_LABELS = np.repeat([0, 1, 2], [140, 50, 10])


def class_counts(trainer: Trainer, split: str, run: str = "run") -> list[int]:
    return [sum(row) for row in trainer.eval(run, "--split", split)["confusion"]]


@pytest.mark.parametrize(
    ("keys", "train", "val"),
    [
        ({}, [126, 45, 9], [14, 5, 1]),
        ({"val": 0.5}, [70, 25, 5], [70, 25, 5]),
        ({"val": {"last": 0.1}}, [140, 40, 0], [0, 10, 10]),
        ({"limit": 100, "val": 0.2}, [56, 20, 4], [14, 5, 1]),
        ({"limit": 1000}, [126, 45, 9], [14, 5, 1]),
    ],
)
def test_splits_take_their_share_of_each_class(
    trainer: Trainer, keys: dict[str, Any], train: list[int], val: list[int]
) -> None:
    config = write_config(data=npy_data(clusters(200)[0], SORTED_LABELS, **keys), model=MLP)
    start = trainer.run(config, "--out", "run").event("start")
    assert (start["train_samples"], start["val_samples"]) == (sum(train), sum(val))
    assert (class_counts(trainer, "train"), class_counts(trainer, "val")) == (train, val)


def test_a_class_of_one_sample_stays_in_training(trainer: Trainer) -> None:
    labels = np.repeat([0, 1], [19, 1])
    trainer.run(write_config(data=npy_data(clusters(20)[0], labels, val=0.5), model=MLP), "--out", "run")
    assert class_counts(trainer, "train") == [9, 1]


def test_validation_can_come_from_other_files_or_the_test_data(trainer: Trainer, net: str) -> None:
    place = write_arrays(*clusters(17, seed=1), "other_")
    by_path = trainer.run(net, f"data.val={place}")
    by_test = trainer.run(net, f"data.test={place}", "data.val=test")
    assert (by_path.event("start")["train_samples"], by_path.event("start")["val_samples"]) == (120, 17)
    assert by_test.event("epoch")["val_loss"] == by_path.event("epoch")["val_loss"]


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("data.val=1", ["data.val", "1"]),
        ("data.val=-0.1", ["data.val", "-0.1"]),
        ("data.val=500", ["data.val", "500"]),
        ("data.val=test", ["data.val", "data.test"]),
        ("data.val=same_x.npy", ["data.val", "labels"]),
        ("data.val={path: wide_x.npy, labels: wide_y.npy}", ["wide_x.npy", "6", "5"]),
        ("data.val={path: more_x.npy, labels: more_y.npy}", ["more_", "'3'"]),
        ("data.test={path: gone.npy, labels: y.npy}", ["gone.npy"]),
        ("data.val={last: }", ["data.val", "'last' is missing"]),
        ("data.limit=0", ["data.limit", "0"]),
    ],
)
def test_a_split_that_cannot_be_made_is_explained(
    trainer: Trainer, net: str, override: str, says: list[str]
) -> None:
    write_arrays(*clusters(seed=1), "same_")
    write_arrays(*clusters(shape=(6,)), "wide_")
    write_arrays(*clusters(classes=4), "more_")
    trainer.refuses("run", net, override, says=says)


def test_drop_last_leaves_out_a_short_batch(trainer: Trainer, net: str) -> None:
    assert trainer.run(net, "epochs=2").column("epoch", "step") == [7, 14]
    assert trainer.run(net, "epochs=2", "data.drop_last=true").column("epoch", "step") == [6, 12]
    assert trainer.run(net, "batch_size=1000").column("epoch", "step") == [1]
    trainer.refuses("run", net, "batch_size=1000", "data.drop_last=true", says=["drop_last", "108"])


def test_batch_norm_never_sees_a_lone_sample(trainer: Trainer, net: str) -> None:
    model = "model=[dense: 4, batch_norm, dense: $classes]"
    assert trainer.run(net, "batch_size=107").event("done")["step"] == 2
    lone = trainer.run(net, model, "batch_size=107")
    assert lone.event("done")["step"] == 1
    assert "note: " in lone.stderr
    assert "batch norm" in trainer.run(net, model, "batch_size=5", "micro_batch=2").stderr
    trainer.refuses("run", net, model, "batch_size=1", says=["batch_norm", "batch_size"])


def test_check_counts_the_runs_samples(trainer: Trainer, net: str) -> None:
    overrides = ("data.limit=50", "data.val=0.3")
    check, start = trainer.check(net, *overrides), trainer.run(net, *overrides).event("start")
    assert (
        (check["train_samples"], check["val_samples"])
        == (start["train_samples"], start["val_samples"])
        == (35, 15)
    )


def visits(trainer: Trainer, *overrides: str) -> list[list[int]]:
    """The samples of two epochs in order. Sample N is the number N, which the model gives as its error."""
    count = 40
    inputs = np.arange(count, dtype=np.float32)
    data = npy_data(inputs, np.zeros(count), val=0, normalize="none")
    model = [{"dense": {"units": 1, "init": "zeros", "bias": False}}]
    config = write_config(
        data=data,
        model=[{"residual": {"body": model}}],
        loss="mae",
        optimizer={"lr": 0},
        batch_size=1,
        epochs=2,
    )
    errors = trainer.run(config, "report.every=1 step", *overrides).column("progress", "train_mae")
    order = [round(error) for error in errors]
    return [order[: len(order) // 2], order[len(order) // 2 :]]


def test_without_shuffling_the_files_order_is_kept(trainer: Trainer) -> None:
    assert visits(trainer, "data.shuffle=false") == 2 * [list(range(40))]


def test_each_epoch_has_a_new_seeded_order_of_every_sample(trainer: Trainer) -> None:
    first, second = visits(trainer)
    assert sorted(first) == sorted(second) == list(range(40))
    assert len({tuple(first), tuple(second), tuple(range(40)), tuple(visits(trainer, "seed=1")[0])}) == 4
    assert visits(trainer) == [first, second]


@pytest.mark.parametrize("override", ["data.val=0.25", "data.limit=30"])
def test_a_subset_is_seeded_and_kept_through_the_run(trainer: Trainer, override: str) -> None:
    first, second = map(set, visits(trainer, override))
    assert len(first) == 30
    assert first == second != set(visits(trainer, override, "seed=1")[0])


@pytest.mark.parametrize("shape", [(150_001, 16), (301, 8000)], ids=["small-records", "large-records"])
def test_a_large_sorted_file_is_mixed_and_read_once_an_epoch(
    trainer: Trainer, shape: tuple[int, int]
) -> None:
    inputs = np.random.default_rng(0).random(shape, np.float32)
    labels = np.arange(shape[0]) >= shape[0] / 2
    config = write_config(data=npy_data(inputs, labels), model=LINEAR, optimizer={"lr": 0}, epochs=2)
    batch = f"batch_size={shape[0] // 6}"
    losses = trainer.run(config, batch, "--out", "run").column("epoch", "train_loss")
    assert losses == pytest.approx(2 * [trainer.eval("run", "--split", "train")["loss"]], rel=2e-6)
    # A constant answer is right as often as its class is in the batch.
    constant = "model=[dense: {units: 2, init: zeros}]"
    shares = trainer.run(config, batch, constant, "report.every=1 step").column("progress", "train_accuracy")
    assert shares[:5] == pytest.approx(5 * [0.5], abs=0.25)
