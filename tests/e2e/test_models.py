"""From a list of layers to tensors: shapes, names, blocks, variables, initial values and errors."""

import math
from typing import Any

import numpy as np
import pytest
import yaml

from support import Tensors, Trainer, assert_same_weights, clusters, npy_data, read_weights, write_config

pytestmark = pytest.mark.many_runs

HEAD = "flatten, dense: $classes"


def model_config(layers: str, **settings: str) -> str:
    """A config for 3x12x10 images in 3 classes. The arguments are YAML, and `layers` needs no brackets."""
    parsed: dict[str, Any] = {key: yaml.safe_load(text) for key, text in settings.items()}
    return write_config(
        data=npy_data(*clusters(24, (3, 12, 10))), model=yaml.safe_load(f"[{layers}]"), **parsed
    )


def initial_weights(trainer: Trainer, config: str, *overrides: str) -> Tensors:
    return read_weights(trainer.run(config, "optimizer.lr=0", "steps=1", *overrides).event("done")["out"])


@pytest.mark.parametrize(
    ("layer", "shape", "parameters"),
    [
        ("conv: 4", [4, 10, 8], 4 * 27 + 4),
        ("conv: {filters: 4, padding: same, bias: false}", [4, 12, 10], 4 * 27),
        ("conv: {filters: 4, kernel: 4, stride: 3, padding: same}", [4, 4, 4], 4 * 48 + 4),
        ("conv: {filters: 4, kernel: [1, 5], stride: [2, 1], padding: [0, 1]}", [4, 6, 8], 4 * 15 + 4),
        ("conv: {filters: 4, dilation: 2}", [4, 8, 6], 4 * 27 + 4),
        ("conv: {filters: 6, groups: 3}", [6, 10, 8], 6 * 9 + 6),
        ("conv: {filters: 3, groups: depthwise}", [3, 10, 8], 3 * 9 + 3),
        ("conv_transpose: {filters: 4, kernel: 2, stride: 2}", [4, 24, 20], 4 * 12 + 4),
        (
            "conv_transpose: {filters: 6, stride: 2, padding: 1, output_padding: [1, 0], groups: 3}",
            [6, 24, 19],
            60,
        ),
        ("dense: {units: 5, per_pixel: true}", [5, 12, 10], 5 * 3 + 5),
        ("upsample", [3, 24, 20], 0),
        ("upsample: {scale: [1, 3], mode: bilinear}", [3, 12, 30], 0),
        ("max_pool: 3", [3, 4, 3], 0),
        ("avg_pool: {kernel: 3, stride: 2, padding: 1}", [3, 6, 5], 0),
        ("global_avg_pool", [3], 0),
        ("global_max_pool", [3], 0),
        ("flatten", [360], 0),
        ("batch_norm", [3, 12, 10], 6),
        ("batch_norm: {scale: false}", [3, 12, 10], 3),
        ("dropout: {rate: 0.2, locked: true}", [3, 12, 10], 0),
    ],
)
def test_a_layer_has_its_shape_and_trains(
    trainer: Trainer, layer: str, shape: list[int], parameters: int
) -> None:
    config = model_config(f"{layer}, {HEAD}")
    first = trainer.check(config)["layers"][0]
    assert (first["shape"], first["parameters"]) == (shape, parameters)
    losses = trainer.run(config, "epochs=3", "optimizer.lr=0.01").column("epoch", "train_loss")
    assert losses[-1] < losses[0]


def test_flops_count_a_multiply_and_an_add(trainer: Trainer) -> None:
    assert trainer.check(model_config(f"conv: 4, {HEAD}"))["flops"] == 2 * (320 * 27 + 320 * 3)


def test_tensors_have_pytorch_names_and_shapes(trainer: Trainer) -> None:
    config = model_config(
        "conv: {filters: 4, kernel: [3, 1], name: stem}, conv: {filters: 5, bias: false}, batch_norm,"
        "unit: {name: stage.9, repeat: 2}, unit, global_avg_pool, dense: $classes",
        blocks="unit: {layers: [residual: {body: [conv: {filters: 5, kernel: 1, bias: false}]}]}",
    )
    assert {name: values.shape for name, values in initial_weights(trainer, config).items()} == {
        "stem.weight": (4, 3, 3, 1),
        "stem.bias": (4,),
        "conv1.weight": (5, 4, 3, 3),
        "batch_norm1.weight": (5,),
        "batch_norm1.bias": (5,),
        "batch_norm1.running_mean": (5,),
        "batch_norm1.running_var": (5,),
        "stage.9.conv1.weight": (5, 5, 1, 1),
        "stage.10.conv1.weight": (5, 5, 1, 1),
        "conv2.weight": (5, 5, 1, 1),
        "dense1.weight": (3, 5),
        "dense1.bias": (3,),
    }


def test_blocks_vars_and_splices_equal_the_written_out_model(trainer: Trainer) -> None:
    flat = model_config(
        f"conv: 4, relu, conv: 4, relu, conv: {{filters: 6, kernel: 1}}, tanh, scale: 2, {HEAD}"
    )
    trainer.run(flat, "--out", "flat")
    nested = model_config(
        "stage: {width: $narrow}, $head",
        vars=f"{{narrow: 4, wide: 6, head: [{HEAD}]}}",
        blocks="""
          unit:
            defaults: {kernel: 3, after: [relu]}
            layers: [conv: {filters: $filters, kernel: $kernel}, $after]
          stage:
            layers:
              - unit: {filters: $width, repeat: 2}
              - unit: {filters: $wide, kernel: 1, after: [tanh, scale: 2]}
        """,
    )
    trainer.run(nested, "--out", "nested")
    assert_same_weights(read_weights("nested"), read_weights("flat"))


def test_a_var_can_be_overridden_but_not_misspelt(trainer: Trainer) -> None:
    config = model_config(f"conv: $width, {HEAD}", vars="{width: 4}")
    assert trainer.check(config, "vars.width=7")["layers"][0]["shape"] == [7, 10, 8]
    trainer.refuses("check", config, "vars.widht=7", says=["widht", "width"])


def test_repeats_have_weights_of_their_own(trainer: Trainer) -> None:
    weights = initial_weights(trainer, model_config(f"conv: {{filters: 3, repeat: 2}}, {HEAD}"))
    assert not np.any(weights["conv1.weight"] == weights["conv2.weight"])


def test_an_item_can_be_left_out_or_take_the_name_around_it(trainer: Trainer) -> None:
    body = "conv: {filters: 3, repeat: 0}, layer_scale: {name: .}"
    config = model_config(f"residual: {{name: block, body: [{body}]}}, {HEAD}")
    assert set(initial_weights(trainer, config)) == {"block.gamma", "dense1.weight", "dense1.bias"}


def test_the_seed_decides_the_initial_weights(trainer: Trainer) -> None:
    config = model_config(HEAD)
    first, again, other = (initial_weights(trainer, config, f"seed={seed}") for seed in (1, 1, 2))
    assert_same_weights(again, first)
    assert not np.any(other["dense1.weight"] == first["dense1.weight"])


FAN_IN, FAN_OUT = 3 * 25, 200 * 25


@pytest.mark.parametrize(
    ("init", "std", "uniform"),
    [
        ("", math.sqrt(1 / (3 * FAN_IN)), True),
        ("init: 0.02", 0.02, False),
        ("init: kaiming_normal", math.sqrt(2 / FAN_IN), False),
        ("init: kaiming_uniform", math.sqrt(2 / FAN_IN), True),
        ("init: xavier_normal", math.sqrt(2 / (FAN_IN + FAN_OUT)), False),
        ("init: xavier_uniform", math.sqrt(2 / (FAN_IN + FAN_OUT)), True),
        ("init: zeros", 0, True),
    ],
)
def test_init_sets_the_spread_of_the_weights(trainer: Trainer, init: str, std: float, uniform: bool) -> None:
    config = model_config(f"conv: {{filters: 200, kernel: 5, {init}}}, global_avg_pool, dense: $classes")
    weight = initial_weights(trainer, config)["conv1.weight"]
    assert weight.std() == pytest.approx(std, rel=0.03)
    assert abs(weight.mean()) <= 0.04 * std
    assert (np.abs(weight).max() <= 1.0001 * math.sqrt(3) * std) == uniform


def test_biases_and_norms_start_as_in_pytorch(trainer: Trainer) -> None:
    weights = initial_weights(trainer, model_config("flatten, dense: 500, batch_norm, dense: $classes"))
    assert np.abs(weights["dense1.bias"]).max() == pytest.approx(360**-0.5, rel=0.02)
    assert np.all(weights["batch_norm1.weight"] == 1)
    assert np.all(weights["batch_norm1.bias"] == 0)


def test_lr_scale_multiplies_a_layers_step(trainer: Trainer) -> None:
    config = model_config(
        "conv: {filters: 2, lr_scale: $low}, unit: {lr_scale: $high}, flatten, dense: $classes",
        blocks="unit: {layers: [conv: 2]}",
        vars="{low: 1, high: 1}",
        optimizer="{type: sgd, lr: 0.1, weight_decay: 0.1}",
    )
    start = initial_weights(trainer, config)
    trainer.run(config, "steps=1", "--out", "plain")
    trainer.run(config, "steps=1", "vars.low=0", "vars.high=3", "--out", "scaled")
    plain, scales = read_weights("plain"), {"conv1": 0, "conv2": 3, "dense1": 1}
    expected = {
        name: start[name] + scales[name.split(".")[0]] * (plain[name] - start[name]) for name in start
    }
    assert_same_weights(read_weights("scaled"), expected, 1e-6)
    assert np.array_equal(read_weights("scaled")["conv1.weight"], start["conv1.weight"])


def test_branches_may_come_from_a_blocks_option(trainer: Trainer) -> None:
    config = model_config(
        f"join: {{parts: [[], [conv: {{filters: $width, kernel: 1}}], []]}}, {HEAD}",
        blocks="join: {layers: [concat: $parts]}",
        vars="{width: 2}",
    )
    assert trainer.check(config)["layers"][1]["shape"] == [8 * 12 * 10]


def test_a_last_softmax_is_not_applied_twice(trainer: Trainer) -> None:
    trainer.run(model_config(HEAD), "--out", "logits")
    trainer.run(model_config(f"{HEAD}, softmax"), "--out", "softmax")
    assert_same_weights(read_weights("softmax"), read_weights("logits"))


@pytest.mark.parametrize(
    ("layers", "says"),
    [
        ("flatten, dense: 7", ["7", "3", "$classes"]),
        ("conv: 3", ["3x10x8", "flatten"]),
        ("conv: 3, dense: $classes", ["flatten"]),
        (f"conv: {{filters: 4, kernel: 11}}, {HEAD}", ["conv1", "11", "12x10"]),
        (f"max_pool: {{kernel: 2, repeat: 4}}, {HEAD}", ["max_pool4", "1x1"]),
        (f"max_pool: {{kernel: 2, padding: 2}}, {HEAD}", ["padding", "kernel"]),
        (f"flatten, max_pool: 2, {HEAD}", ["max_pool1", "360"]),
        (f"flatten, conv: 4, {HEAD}", ["conv1", "360"]),
        (f"conv: {{filters: 4, groups: 2}}, {HEAD}", ["conv1", "groups", "3"]),
        (f"conv: {{filters: 4, stride: 0}}, {HEAD}", ["stride", "0"]),
        (f"conv: {{filters: 4, kernel: [1, 2, 3]}}, {HEAD}", ["kernel"]),
        (f"residual: {{body: [conv: 3]}}, {HEAD}", ["3x10x8", "3x12x10", "shortcut"]),
        (f"concat: [[], [conv: 3]], {HEAD}", ["concat1", "3x12x10", "branch 2", "3x10x8"]),
        (f"concat: [[flatten], []], {HEAD}", ["concat1", "360", "3x12x10"]),
        (f"concat: [], {HEAD}", ["concat1", "branches"]),
        (f"concat: [[], [conv: 0]], {HEAD}", ["filters", "0"]),
        (f"multiply: relu, {HEAD}", ["multiply1", "branches", "relu"]),
        (f"multiply: [[], [flatten, dense: 4]], {HEAD}", ["multiply1", "3x12x10", "4", "channel"]),
        (f"multiply: [[], [max_pool: 2]], {HEAD}", ["3x12x10", "3x6x5"]),
        (f"conv_transpose: {{filters: 4, padding: 6}}, {HEAD}", ["conv_transpose1", "padding", "12"]),
        (f"conv_transpose: {{filters: 4, output_padding: 1}}, {HEAD}", ["output_padding", "stride"]),
        (f"upsample: 1.5, {HEAD}", ["scale", "1.5"]),
        (f"flatten, upsample, {HEAD}", ["upsample1", "360"]),
        (f"dropout: 1.5, {HEAD}", ["rate", "1.5"]),
        (f"conv: {{filters: 3, name: a}}, conv: {{filters: 3, name: a}}, {HEAD}", ["'a'", "taken"]),
        (f"conv: {{filters: 3, name: a, repeat: 2}}, {HEAD}", ["repeat", "number"]),
        (f"conv: {{filters: 3, name: .}}, {HEAD}", ["'.'", "none has a name"]),
        (f"relu: {{from: input, repeat: 0}}, {HEAD}", ["repeat: 0", "from"]),
        ("flatten, dense: {units: 3, per_pixel: true}", ["dense1", "image"]),
        (f"conv: {{filters: 3, name: state}}, {HEAD}", ["state"]),
        (f"conv: {{filters: 3, init: kaiming}}, {HEAD}", ["init", "kaiming_normal"]),
        ("global_avg_pool", ["model", "no weights"]),
        (f"relu: {{lr_scale: 2}}, {HEAD}", ["lr_scale", "no weights"]),
        ("flatten, dense: $clases", ["$clases", "classes"]),
        (f"unit, {HEAD}", ["$filters"]),
        (f"unit: {{filter: 4}}, {HEAD}", ["filter", "filters"]),
        (f"unti: {{filters: 4}}, {HEAD}", ["unti", "unit"]),
    ],
)
def test_a_model_that_cannot_be_built_is_explained(trainer: Trainer, layers: str, says: list[str]) -> None:
    config = model_config(layers, blocks="unit: {layers: [conv: $filters]}")
    trainer.refuses("check", config, says=["net.yaml:", *says])
