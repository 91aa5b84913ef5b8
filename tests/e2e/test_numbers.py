"""Losses, weights and learning rates against float64 NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import reference
from support import (
    MLP,
    Array,
    Trainer,
    assert_same_weights,
    clusters,
    npy_data,
    read_preprocessing,
    read_weights,
    write_config,
    write_safetensors,
)

X, Y = clusters(40)
START = reference.random_mlp(5, 3)
BATCHES = [slice(0, 16), slice(16, 32), slice(32, 40)]


def mlp_config(labels: Array = Y, **settings: Any) -> str:
    """Starts from START, and takes X as it is, in the order of BATCHES."""
    return write_config(
        data=npy_data(X, labels, val=0, shuffle=False, normalize="none"),
        model=MLP,
        weights=write_safetensors("start.safetensors", START),
        batch_size=16,
        report={"every": "1 step"},
        **settings,
    )


def follow(optimizer: reference.Optimizer, batches: list[slice], smoothing: float = 0) -> list[float]:
    losses = []
    for batch in batches:
        loss, gradients = reference.mlp_gradients(
            optimizer.weights, X[batch], reference.cross_entropy(Y[batch], smoothing)
        )
        optimizer.step(gradients)
        losses.append(loss)
    return losses


@pytest.mark.parametrize(
    "settings",
    [
        {"type": "sgd", "lr": 0.1},
        {"type": "sgd", "lr": 0.1, "momentum": 0.9, "weight_decay": 0.1},
        {"type": "sgd", "lr": 0.1, "momentum": 0.8, "nesterov": True},
        {"type": "sgd", "lr": 0.1, "weight_decay": 0.2, "decay": "weights", "clip_norm": 0.5},
        {"type": "adam", "lr": 0.01},
        {"type": "adam", "lr": 0.01, "betas": [0.7, 0.9], "eps": 0.01, "weight_decay": 0.1},
        {"type": "adamw", "lr": 0.05},
        {"type": "adamw", "lr": 0.01, "weight_decay": 0.5, "decay": "weights", "clip_norm": 0.5},
        {"type": "rmsprop", "lr": 0.01},
        {"type": "rmsprop", "lr": 0.01, "alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1},
    ],
    ids=lambda settings: "-".join([settings["type"], *list(settings)[2:]]),
)
def test_an_optimizer_takes_the_reference_steps(trainer: Trainer, settings: dict[str, Any]) -> None:
    result = trainer.run(mlp_config(optimizer=settings, epochs=2), "--out", "run")
    optimizer = reference.Optimizer(START, settings)
    assert result.column("progress", "train_loss") == pytest.approx(follow(optimizer, 2 * BATCHES), rel=2e-5)
    assert_same_weights(read_weights("run"), optimizer.weights, 2e-5)


def test_label_smoothing_changes_loss_and_gradient(trainer: Trainer) -> None:
    settings = {"type": "sgd", "lr": 0.1}
    config = mlp_config(optimizer=settings, loss={"type": "cross_entropy", "label_smoothing": 0.2})
    result = trainer.run(config, "--out", "run")
    optimizer = reference.Optimizer(START, settings)
    assert result.column("progress", "train_loss") == pytest.approx(follow(optimizer, BATCHES, 0.2), rel=1e-5)
    assert_same_weights(read_weights("run"), optimizer.weights, 1e-5)


def test_metrics_are_means_over_samples_not_batches(trainer: Trainer) -> None:
    config = mlp_config(optimizer={"lr": 0})
    epoch = trainer.run(config, "data.val={path: x.npy, labels: y.npy}", "--out", "run").event("epoch")
    scored = trainer.eval("run")
    logits = reference.mlp(START, X)
    loss, accuracy = reference.cross_entropy(Y)(logits)[0], np.mean(logits.argmax(1) == Y)
    assert [epoch["train_loss"], epoch["val_loss"], scored["loss"]] == pytest.approx([loss] * 3)
    assert [epoch["train_accuracy"], epoch["val_accuracy"], scored["accuracy"]] == pytest.approx(
        [accuracy] * 3
    )
    assert scored["error_rate"] == pytest.approx(1 - accuracy)
    assert scored["confusion"] == reference.confusion(logits, Y)


@pytest.mark.parametrize("micro_batch", [1, 5, 8, 100])
def test_micro_batches_add_up_to_one_batch(trainer: Trainer, micro_batch: int) -> None:
    settings = {"type": "sgd", "lr": 0.1, "momentum": 0.9, "clip_norm": 1}
    result = trainer.run(mlp_config(optimizer=settings, micro_batch=micro_batch), "--out", "run")
    optimizer = reference.Optimizer(START, settings)
    assert result.event("start")["micro_batch"] == min(micro_batch, 16)
    assert result.column("progress", "train_loss") == pytest.approx(follow(optimizer, BATCHES), rel=1e-5)
    assert_same_weights(read_weights("run"), optimizer.weights, 1e-5)


def test_micro_batches_keep_dropout_and_augmentation(trainer: Trainer) -> None:
    config = write_config(
        data=npy_data(*clusters(24, (3, 8, 8)), augment=[{"shift": 2}, "flip", {"cutout": 3}]),
        model=[{"conv": 4}, "tanh", {"dropout": 0.3}, "flatten", {"dense": "$classes"}],
        optimizer={"type": "sgd", "lr": 0.1},
        batch_size=12,
    )
    trainer.run(config, "--out", "whole")
    trainer.run(config, "micro_batch=5", "--out", "parts")
    assert_same_weights(read_weights("parts"), read_weights("whole"), 1e-5)


@pytest.mark.parametrize("kind", ["mse", "mae"])
def test_regression_trains_standardised_and_reports_own_units(trainer: Trainer, kind: str) -> None:
    targets = (X[:, :3] * [1000, 20, 0.5] + [50_000, -3, 0]).astype(np.float32)
    mean, std = targets.mean(0, np.float64), targets.std(0, np.float64)
    settings = {"type": "sgd", "lr": 0.05}
    trainer.run(mlp_config(targets, loss=kind, optimizer=settings), "--out", "run")
    assert read_preprocessing("run")["targets"] == {"mean": pytest.approx(mean), "std": pytest.approx(std)}

    optimizer = reference.Optimizer(START, settings)
    for batch in BATCHES:
        loss = reference.regression(kind, (targets[batch] - mean) / std)
        optimizer.step(reference.mlp_gradients(optimizer.weights, X[batch], loss)[1])
    assert_same_weights(read_weights("run"), optimizer.weights, 1e-5)

    error = reference.mlp(optimizer.weights, X) * std + mean - targets
    scored = trainer.eval("run", "--split", "train")
    assert scored["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)), rel=1e-4)
    assert scored["mae"] == pytest.approx(np.mean(np.abs(error)), rel=1e-4)
    assert "accuracy" not in scored


def cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def cycle(step: int, start: float, peak: float, end: float) -> float:
    """OneCycleLR over 20 steps, which peaks at step 0.3 * 20 - 1."""
    return cosine(start, peak, step / 5) if step <= 5 else cosine(peak, end, (step - 5) / 14)


# The share of `lr` that a step uses, counting from 0, in a run of 20 steps with 3 to an epoch.
SCHEDULES: dict[str, Callable[[int], float]] = {
    "constant": lambda step: 1,
    "{type: constant, warmup: 4 steps}": lambda step: min(1, (step + 1) / 4),
    "{type: step, every: 2 epochs, factor: 0.5}": lambda step: 0.5 ** (step // 6),
    "{type: step, every: 50%}": lambda step: 0.1 ** (step // 10),
    "cosine": lambda step: cosine(1, 0, step / 20),
    "{type: cosine, min_lr: 0.01, warmup: 1 epoch}": lambda step: (
        (step + 1) / 3 if step < 3 else cosine(1, 0.1, (step - 3) / 17)
    ),
    "linear": lambda step: 1 - step / 20,
    "{type: linear, min_lr: 0.05, warmup: 10%}": lambda step: (
        (step + 1) / 2 if step < 2 else 1 - (step - 2) / 36
    ),
    "one_cycle": lambda step: cycle(step, 1 / 25, 1, 1 / 25e4),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_schedule_sets_the_rate_of_each_step(trainer: Trainer, schedule: str) -> None:
    settings = {"type": "sgd", "lr": 0.1}
    result = trainer.run(mlp_config(optimizer=settings, steps=20), f"schedule={schedule}", "--out", "run")
    rates = [0.1 * SCHEDULES[schedule](step) for step in range(20)]
    assert result.column("progress", "lr") == pytest.approx(rates)
    optimizer = reference.Optimizer(START, settings)
    for step, rate in enumerate(rates):
        optimizer.settings.update(lr=rate, momentum=cycle(step, 0.95, 0.85, 0.95) * (schedule == "one_cycle"))
        follow(optimizer, [BATCHES[step % 3]])
    assert_same_weights(read_weights("run"), optimizer.weights, 2e-5)


def test_a_convolutional_network_scores_as_its_saved_weights_say(trainer: Trainer) -> None:
    images, labels = clusters(20, (3, 12, 10))
    model = [
        {"conv": {"filters": 32, "kernel": 4, "padding": "same"}},
        "batch_norm",
        "relu",
        {"residual": {"body": [{"conv": {"filters": 32, "padding": 1}}, {"leaky_relu": 0.2}]}},
        {"max_pool": {"kernel": 3, "stride": 2, "padding": 1}},
        {"conv": {"filters": 5, "stride": 2, "padding": "same"}},
        "silu",
        {"avg_pool": {"kernel": 2, "stride": 1}},
        {"dropout": 0.5},
        "flatten",
        {"dense": "$classes"},
    ]
    config = write_config(data=npy_data(images, labels, val=0, normalize="none"), model=model, batch_size=8)
    trainer.run(config, "threads=2", "--out", "run")
    weights = read_weights("run")
    x = reference.conv(weights, "conv1", images, padding=(1, 2))
    x = np.maximum(reference.batch_norm(weights, "batch_norm1", x), 0)
    body = reference.conv(weights, "conv2", x, padding=(1, 1))
    x = reference.windows(x + np.maximum(body, 0.2 * body), 3, 2, (1, 1), -np.inf).max((4, 5))
    # `same` at stride 2 pads the 6 rows by (0, 1) and the 5 columns by (1, 1).
    x = reference.conv(weights, "conv3", np.pad(x, [(0, 0), (0, 0), (0, 1), (1, 1)]), stride=2)
    x = reference.windows(x / (1 + np.exp(-x)), 2, 1).mean((4, 5))
    logits = reference.dense(weights, "dense1", x.reshape(20, -1))
    scored = trainer.eval("run", "--split", "train")
    assert scored["loss"] == pytest.approx(reference.cross_entropy(labels)(logits)[0], rel=1e-4)
    assert scored["confusion"] == reference.confusion(logits, labels)


def test_batch_norm_keeps_running_statistics_as_pytorch_does(trainer: Trainer) -> None:
    data = npy_data(X, Y, val=0, shuffle=False, normalize="none")
    model = [{"batch_norm": {"momentum": 0.25}}, {"dense": "$classes"}]
    trainer.run(write_config(data=data, model=model, batch_size=16), "--out", "run")
    mean, variance = np.zeros(5), np.ones(5)
    for batch in BATCHES:
        mean += 0.25 * (X[batch].mean(0) - mean)
        variance += 0.25 * (X[batch].var(0, ddof=1) - variance)
    assert read_weights("run")["batch_norm1.running_mean"] == pytest.approx(mean, rel=1e-4)
    assert read_weights("run")["batch_norm1.running_var"] == pytest.approx(variance, rel=1e-4)
