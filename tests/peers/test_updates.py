"""Losses, optimizers, schedules, and the ways in which samples become steps."""

import numpy as np
import pytest
import torch
from pairing import random_inputs, random_labels
from torch.optim import lr_scheduler

SHAPE = (9,)
# No bias comes straight before the norm: Adam would make whole steps out of its gradient's rounding errors.
MODEL = "model: [dense: 12, tanh, batch_norm, dense: 10, silu, dense: $classes]\n"
PLAIN = "model: [dense: 12, tanh, dense: $classes]\n"


def measurements(columns):
    """Targets whose columns differ in mean and in spread."""
    spread, mean = np.array([30, 0.2, 4], np.float32), np.array([100, -1, 0], np.float32)
    return (random_inputs(24, (3,), seed=5) * spread + mean)[:, :columns]


@pytest.mark.parametrize("smoothing", [0, 0.2, 1])
@pytest.mark.parametrize("classes", [2, 21])
def test_cross_entropy(lab, smoothing, classes):
    lab.compare(f"{MODEL}loss: {{label_smoothing: {smoothing}}}", SHAPE, targets=random_labels(24, classes))


def test_cross_entropy_of_huge_logits(lab):
    lab.compare("model: [dense: $classes, scale: 300]\noptimizer: {type: sgd, lr: 1e-4}", SHAPE)


def test_a_last_softmax_is_not_applied_twice(lab):
    lab.compare("model: [dense: $classes, softmax]", SHAPE)


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize("columns", [1, 3])
def test_regression(lab, loss, columns):
    lab.compare(f"{MODEL}loss: {loss}", SHAPE, targets=measurements(columns))


def test_regression_keeps_a_last_softmax(lab):
    lab.compare("model: [dense: $classes, softmax]\nloss: mse", SHAPE, targets=measurements(3))


@pytest.mark.parametrize(
    "optimizer",
    [
        *("sgd", "adam", "adamw", "rmsprop"),
        "{type: sgd, lr: 0.1, momentum: 0.9}",
        "{type: sgd, lr: 0.1, momentum: 0.8, nesterov: true, weight_decay: 0.1}",
        "{type: sgd, lr: 0.1, weight_decay: 0.1, decay: weights}",
        "{type: sgd, lr: 0.5, clip_norm: 0.1, weight_decay: 0.1, momentum: 0.5}",
        "{type: sgd, lr: 0.1, clip_norm: 1000}",
        "{type: adam, lr: 0.02, betas: [0.7, 0.9], eps: 0.01}",
        "{type: adam, lr: 0.02, betas: [0, 0.99], weight_decay: 0.1}",
        "{type: adam, lr: 0.02, weight_decay: 0.1, decay: weights, clip_norm: 0.2}",
        "{type: adamw, lr: 0.02}",
        "{type: adamw, lr: 0.02, weight_decay: 0.5, decay: weights}",
        "{type: adamw, lr: 0.02, weight_decay: 0.5, eps: 0.01, clip_norm: 0.2}",
        "{type: rmsprop, alpha: 0.8, eps: 0.01}",
        "{type: rmsprop, lr: 0.002, momentum: 0.7, weight_decay: 0.1}",
    ],
)
def test_optimizer(lab, optimizer):
    lab.compare(f"{MODEL}optimizer: {optimizer}\nsteps: 7", SHAPE)


@pytest.mark.parametrize(
    "schedule",
    [
        "{type: constant, warmup: 4 steps}",
        "{type: step, every: 1 epoch, factor: 0.5}",
        "{type: step, every: 4 steps, warmup: 50%}",
        "cosine",
        "{type: cosine, min_lr: 0.004, warmup: 1 epoch}",
        "linear",
        "{type: linear, min_lr: 0.004, warmup: 0.5 epochs}",
        "one_cycle",
        "{type: one_cycle, warmup: 5 steps, momentum: [0.8, 0.3]}",
        "{type: one_cycle, momentum: off}",
    ],
)
@pytest.mark.parametrize("optimizer", ["sgd, lr: 0.1", "adamw, lr: 0.02, weight_decay: 0.3"])
def test_schedule(lab, schedule, optimizer):
    lab.compare(f"{MODEL}optimizer: {{type: {optimizer}}}\nschedule: {schedule}\nepochs: 4", SHAPE)


@pytest.mark.parametrize("optimizer", ["sgd, lr: 0.1, nesterov: true", "rmsprop, lr: 0.002"])
def test_one_cycle_supplies_the_momentum(lab, optimizer):
    lab.compare(f"{MODEL}optimizer: {{type: {optimizer}}}\nschedule: one_cycle\nsteps: 10", SHAPE)


def warmed_cosine(optimizer):
    rise = lr_scheduler.LinearLR(optimizer, 1 / 5, total_iters=4)
    return lr_scheduler.SequentialLR(optimizer, [rise, lr_scheduler.CosineAnnealingLR(optimizer, 25)], [5])


@pytest.mark.parametrize(
    ("schedule", "make"),
    [
        ({"type": "step", "every": "7 steps", "factor": 0.3}, lambda o: lr_scheduler.StepLR(o, 7, 0.3)),
        ({"type": "cosine", "min_lr": 0.01}, lambda o: lr_scheduler.CosineAnnealingLR(o, 30, 0.01)),
        ({"type": "linear", "min_lr": 0.01}, lambda o: lr_scheduler.LinearLR(o, 1, 0.1, 30)),
        ({"type": "cosine", "warmup": "5 steps"}, warmed_cosine),
        ("one_cycle", lambda o: lr_scheduler.OneCycleLR(o, 0.1, total_steps=30)),
    ],
    ids=["StepLR", "CosineAnnealingLR", "LinearLR", "SequentialLR", "OneCycleLR"],
)
def test_reported_rates_are_those_of_pytorchs_schedulers(lab, schedule, make):
    config = {
        "model": [{"dense": 3}],
        "optimizer": {"type": "sgd", "lr": 0.1},
        "schedule": schedule,
        "steps": 30,
    }
    progress, _ = lab.train(config, random_inputs(960, SHAPE), random_labels(960))
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.1)
    scheduler, rates = make(optimizer), []
    for _ in range(30):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert [event["lr"] for event in progress] == pytest.approx(rates, rel=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        "optimizer: {type: sgd, lr: 0.2, momentum: 0.9, weight_decay: 0.1, clip_norm: 0.3}",
        "optimizer: {type: adamw, lr: 0.02, weight_decay: 0.5}\nschedule: {type: cosine, min_lr: 0.01}",
    ],
    ids=["sgd", "adamw"],
)
def test_lr_scale(lab, settings):
    model = """model:
      - dense: {units: 7, lr_scale: 0}
      - dense: {units: 8, lr_scale: 3}
      - tanh
      - batch_norm: {lr_scale: 0}
      - residual: {lr_scale: 0.5, body: [dense: 8, tanh, dense: {units: 8, lr_scale: 0.5}]}
      - dense: {units: 8, lr_scale: 0}
      - tanh
      - dense: $classes
    """
    lab.compare(f"{model.rstrip()}\n{settings}\nsteps: 5", SHAPE)


@pytest.mark.parametrize("model", [PLAIN, MODEL], ids=["plain", "batch_norm"])
@pytest.mark.parametrize("micro_batch", [5, 6, 11])
def test_micro_batch(lab, model, micro_batch):
    settings = "optimizer: {type: sgd, lr: 0.1, momentum: 0.9, clip_norm: 0.5}\nbatch_size: 12\nepochs: 2"
    lab.compare(f"{model}{settings}\nmicro_batch: {micro_batch}", SHAPE, samples=31)


def test_micro_batch_of_one(lab):
    lab.compare(f"{PLAIN}micro_batch: 1\nloss: mse", SHAPE, targets=measurements(3))


def test_micro_batch_leaves_no_lone_sample_under_batch_norm(lab):
    model = "model: [conv: 4, tanh, batch_norm, global_max_pool, dense: $classes]\n"
    lab.compare(f"{model}batch_size: 7\nmicro_batch: 2", (2, 6, 6))


@pytest.mark.parametrize("drop_last", ["false", "true"])
def test_a_short_last_batch(lab, drop_last):
    lab.compare(f"{MODEL}epochs: 2\ndata: {{drop_last: {drop_last}}}", SHAPE, samples=21)


@pytest.mark.parametrize(
    "normalize", ["none", "auto", "imagenet", "{mean: [0.1, 0.5, 0.7], std: [0.5, 1, 0.2]}"]
)
def test_normalisation_of_bytes(lab, normalize):
    images = np.random.default_rng(0).integers(0, [[[60]], [[256]], [[150]]], (24, 3, 6, 5), dtype=np.uint8)
    scaled = images / 255
    mean, std = {
        "none": ([0] * 3, [1] * 3),
        "auto": (scaled.mean((0, 2, 3)), scaled.std((0, 2, 3))),
        "imagenet": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    }.get(normalize, ([0.1, 0.5, 0.7], [0.5, 1, 0.2]))
    seen = (scaled - np.reshape(mean, (3, 1, 1))) / np.reshape(std, (3, 1, 1))
    config = f"model: [conv: 4, tanh, flatten, dense: $classes]\ndata: {{normalize: {normalize}}}"
    lab.compare(config, (3, 6, 5), inputs=images, seen=seen)


def test_normalisation_of_columns(lab):
    table = measurements(3)
    exact = table.astype(np.float64)
    seen = (exact - exact.mean(0)) / exact.std(0)
    lab.compare(f"{PLAIN}data: {{normalize: auto}}", (3,), inputs=table, seen=seen)


def test_images_with_channels_last(lab):
    images = random_inputs(24, (3, 6, 5))
    config = "model: [conv: 4, tanh, flatten, dense: $classes]\ndata: {layout: nhwc}"
    lab.compare(config, (3, 6, 5), inputs=np.ascontiguousarray(images.transpose(0, 2, 3, 1)), seen=images)


@pytest.mark.parametrize(
    "freeze", ["{until: dense2}", "{until: dense2, epochs: 1}", "{until: dense3, epochs: 2}"]
)
@pytest.mark.parametrize(
    "optimizer",
    [
        "{type: adam, lr: 0.02}",
        "{type: adamw, lr: 0.02, weight_decay: 0.5, clip_norm: 0.2}",
        "{type: sgd, lr: 0.1, momentum: 0.9, weight_decay: 0.1}",
    ],
)
def test_freeze(lab, freeze, optimizer):
    lab.compare(f"{MODEL}optimizer: {optimizer}\nfreeze: {freeze}\nepochs: 3", SHAPE)
