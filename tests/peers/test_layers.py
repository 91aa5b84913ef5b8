"""Every layer and option, between trained layers, so that all of its gradients show in the weights."""

import contextlib
import re
import subprocess

import peer_layers
import peer_tables
import pytest
from pairing import LONG_STEP, TRAINER, WIDER_TOLERANCE

IMAGE, SEQUENCE, VECTOR = (3, 11, 10), (5, 7), (13,)
FORMS = pytest.mark.parametrize("shape", [IMAGE, SEQUENCE, VECTOR], ids=["image", "sequence", "vector"])
ACTIVATIONS = [
    *("relu", "leaky_relu", "leaky_relu: 0.3", "elu", "elu: 0.4", "gelu", "gelu: tanh", "silu"),
    *("hardswish", "hardsigmoid", "sigmoid", "tanh", "softmax", "scale: -1.7"),
]


def around(layers, shape, width=6, init="kaiming_normal"):
    first = "conv: {kernel: 1, filters" if len(shape) == 3 else "dense: {units"
    return f"model: [{first}: {width}, init: {init}}}, {layers}, flatten, dense: $classes]\n"


def test_the_peer_has_every_layer():
    text = subprocess.run([TRAINER, "help", "config"], capture_output=True, text=True, check=True).stdout
    listing = text.partition("\nLayers")[2].partition("\n\n")[0]
    assert set(re.findall(r"^  (\w+)", listing, re.MULTILINE)) == set(peer_layers.FIRST_OPTIONS)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "bias: false",
        "kernel: 1",
        "kernel: 1, stride: 2",
        "kernel: 1, padding: 1",
        "kernel: 2",
        "kernel: [1, 5], padding: [0, 2]",
        "kernel: 7, stride: 2, padding: 3",
        "kernel: [11, 10]",
        "kernel: 2, stride: 3",
        "padding: 4",
        "padding: valid",
        "stride: [2, 1], padding: [0, 1]",
        "dilation: 2, padding: 2",
        "dilation: [3, 1], stride: 2",
        "groups: 2",
        "groups: 3, stride: 2, dilation: 2, padding: 1",
        "groups: depthwise, padding: 1",
        "groups: depthwise, kernel: 5, stride: 2, padding: same",
        "padding: same",
        "padding: same, kernel: 4",
        "padding: same, stride: 2",
        "padding: same, kernel: [2, 5], stride: [3, 2]",
        "padding: same, kernel: 2, dilation: 3",
        "padding: same, kernel: 1, stride: 4",
    ],
)
def test_conv(lab, options):
    lab.compare_model(around(f"conv: {{filters: 12, {options}}}, tanh", IMAGE), IMAGE)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "options", ["padding: 1", "kernel: 5, padding: 2", "kernel: 7, stride: 2, padding: same"]
)
def test_conv_on_the_input(lab, options, channels):
    model = f"model: [conv: {{filters: 35, {options}}}, tanh, flatten, dense: $classes]\n"
    lab.compare_model(model, (channels, 12, 9))


@pytest.mark.parametrize(
    "options",
    [
        "bias: false",
        "kernel: 4, padding: same",
        "kernel: 5, stride: 2, padding: same, groups: 2",
        "stride: 3, padding: 2",
        "dilation: 4, padding: causal",
        "kernel: 4, padding: causal, groups: depthwise",
    ],
)
@pytest.mark.parametrize("width", [6, 36])
def test_conv_over_time(lab, width, options):
    lab.compare_model(around(f"conv: {{filters: 36, {options}}}, tanh", (13, 7), width), (13, 7))


@pytest.mark.parametrize("kind", ["max_pool", "avg_pool"])
@pytest.mark.parametrize("options", ["2", "{kernel: 3, stride: 2, padding: 2}"])
def test_pool_over_time(lab, kind, options):
    lab.compare_model(around(f"{kind}: {options}", SEQUENCE, 19), SEQUENCE)


def test_conv_on_a_vector(lab):
    lab.compare_model(around("conv: {filters: 8, kernel: 1, groups: 2}, tanh", VECTOR), VECTOR)


@pytest.mark.parametrize(
    ("channels", "size", "options"),
    [
        (16, (8, 8), "filters: 16, padding: 1"),
        (19, (11, 7), "filters: 37, padding: 1"),
        (70, (8, 12), "filters: 17, padding: same, bias: false"),
        (16, (10, 9), "filters: 24"),
        (16, (6, 9), "filters: 16, padding: [2, 0]"),
        (16, (6, 6), "filters: 16, padding: 4"),
        (16, (8, 8), "filters: 16, kernel: 5, padding: 2"),
        (21, (7, 14), "filters: 34, kernel: 5, padding: same"),
        (16, (12, 11), "filters: 16, kernel: 5"),
        (16, (2, 2), "filters: 16, padding: 1"),
        (67, (2, 2), "filters: 45, padding: 1"),
        (32, (1, 1), "filters: 32, padding: 1"),
        (32, (16, 16), "filters: 32, stride: 2, padding: 1"),
        (35, (15, 7), "filters: 50, stride: 2, padding: 1"),
        (32, (16, 8), "filters: 32, stride: 2, padding: same"),
        (32, (9, 17), "filters: 40, stride: 2"),
    ],
    ids=str,
)
def test_conv_of_winograd_shape(lab, channels, size, options):
    shape = (5, *size)
    model = around(f"tanh, conv: {{{options}}}, tanh", shape, channels)
    lab.compare_model(model, shape, tolerance=WIDER_TOLERANCE)


@pytest.mark.parametrize("kind", ["max_pool", "avg_pool"])
@pytest.mark.parametrize(
    "options",
    [
        "2",
        "[3, 2]",
        "{kernel: 3, stride: 1, padding: 1}",
        "{kernel: 3, stride: 2, padding: 2}",
        "{kernel: 2, stride: 3}",
        "{kernel: [4, 2], stride: [1, 2], padding: [3, 0]}",
    ],
)
def test_pool(lab, kind, options):
    lab.compare_model(around(f"{kind}: {options}", IMAGE, 19), IMAGE)


@pytest.mark.parametrize("kind", ["global_max_pool", "global_avg_pool"])
@pytest.mark.parametrize("shape", [IMAGE, SEQUENCE], ids=["image", "sequence"])
def test_global_pool(lab, kind, shape):
    lab.compare_model(around(f"tanh, {kind}", shape, 19), shape)


@FORMS
@pytest.mark.parametrize("options", ["", "momentum: 0.7, eps: 0.3", "scale: false"])
def test_batch_norm(lab, shape, options):
    lab.compare_model(around(f"silu, batch_norm: {{{options}}}, tanh", shape, 19), shape)


@FORMS
@pytest.mark.parametrize("layers", ["layer_norm, tanh", "residual: [layer_norm: 0.3, gelu], relu"])
def test_layer_norm(lab, shape, layers):
    lab.compare_model(around(layers, shape, 19), shape)


@FORMS
@pytest.mark.parametrize("layers", ["rms_norm, tanh", "residual: [rms_norm: 0.3, gelu: tanh], relu"])
def test_rms_norm(lab, shape, layers):
    lab.compare_model(around(layers, shape, 19), shape)


@FORMS
def test_layer_scale(lab, shape):
    lab.compare_model(around("layer_scale: 0.7, residual: [tanh, layer_scale: 0.1]", shape, 19), shape)


@pytest.mark.parametrize(("shape", "options"), [(VECTOR, "8"), (SEQUENCE, "{size: 19, bins: 3}")])
def test_column_embedding(lab, shape, options):
    lab.compare_model(
        f"model: [column_embedding: {options}, tanh, flatten, dense: $classes]\nmicro_batch: 3", shape
    )


def test_ensemble(lab, monkeypatch):
    """Which member a step starts with is a random draw, so one of them must agree, and only one."""
    layers = ["member_scale", {"dense": 19}, "tanh", {"member_scale": {"init": 1}}, {"dense": "$classes"}]
    model = [{"dense": 6}, {"ensemble": {"members": 3, "layers": layers}}]
    agreeing = 0
    for first in range(3):
        monkeypatch.setattr(peer_tables.MemberScale, "first", first)
        with contextlib.suppress(AssertionError):
            lab.compare({"model": model, "steps": 1, "optimizer": LONG_STEP}, VECTOR)
            agreeing += 1
    assert agreeing == 1


@pytest.mark.parametrize(
    "end", ["first", "last", "global_avg_pool", "global_avg_pool: {without_first: true}"]
)
def test_an_image_as_a_sequence(lab, end):
    layers = f"max_pool: 3, to_sequence, class_token, position_embedding, residual: [attention: 2], {end}"
    lab.compare_model(around(layers, IMAGE) + "micro_batch: 3", IMAGE, tolerance=WIDER_TOLERANCE)


def test_a_gated_mlp(lab):
    layers = "rms_norm: {as: x}, dense: 9, silu: {as: gate}, dense: {units: 9, from: x, as: up}"
    lab.compare_model(around(f"{layers}, multiply: {{from: [gate, up]}}, dense: 6", SEQUENCE), SEQUENCE)


@pytest.mark.parametrize("layer", ["position_embedding", "segment_embedding: 3"])
@pytest.mark.parametrize("first", ["", "dense: 6,"], ids=["input", "dense"])
def test_added_embeddings(lab, first, layer):
    model = f"{{model: [{first} {layer}, tanh, flatten, dense: $classes], micro_batch: 4}}"
    lab.compare_model(model, SEQUENCE)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("time", "width", "heads"), [(1, 6, 2), (5, 6, 6), (37, 21, 3), (70, 40, 1)])
def test_attention(lab, time, width, heads, causal):
    layers = f"residual: [layer_norm, attention: {{heads: {heads}, causal: {causal}}}], tanh"
    lab.compare_model(around(layers, (time, 7), width), (time, 7), tolerance=WIDER_TOLERANCE)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "before", ["", "batch_norm, scale: 2,", "avg_pool: 2,"], ids=["conv", "scale", "pool"]
)
def test_activation_on_an_image(lab, before, activation):
    # Inputs reach past 3 on both sides, where the hard activations bend.
    lab.compare_model(around(f"{before} {activation}", IMAGE, init=2), IMAGE)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation_beside_dense_and_norm(lab, activation):
    layers = f"{activation}, batch_norm, {activation}, dense: 9, {activation}"
    lab.compare_model(around(layers, SEQUENCE, 21), SEQUENCE)


@FORMS
def test_softmax_inside_a_model(lab, shape):
    lab.compare_model(around("softmax, scale: 5", shape, 19), shape)


@pytest.mark.parametrize("shape", [SEQUENCE, VECTOR], ids=["sequence", "vector"])
@pytest.mark.parametrize("options", ["1", "130", "{units: 17, bias: false}"])
def test_dense(lab, shape, options):
    lab.compare_model(around(f"tanh, dense: {options}, tanh", shape, 33), shape)


@pytest.mark.parametrize(
    "layers",
    [
        "residual: [conv: {filters: 6, padding: 1}]",
        "residual: {body: []}",
        "residual: [relu], relu",
        "relu, residual: [conv: {filters: 6, padding: 1}, batch_norm], relu",
        "residual: {body: [conv: {filters: 9, stride: 2, padding: 1}, batch_norm], "
        "shortcut: [conv: {filters: 9, kernel: 1, stride: 2}, batch_norm]}, elu",
        "residual: {body: [max_pool: 2], shortcut: [avg_pool: 2]}",
        "residual: {repeat: 2, body: [residual: [batch_norm, gelu], scale: 0.3]}",
        "flatten, dense: 9, residual: [tanh, dense: 9], sigmoid",
    ],
)
def test_residual(lab, layers):
    lab.compare_model(around(layers, IMAGE), IMAGE)


@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (40, "filters: 40, groups: depthwise, padding: 1"),
        (24, "filters: 24, groups: depthwise, kernel: 5, stride: 2, padding: 2"),
        (19, "filters: 19, groups: depthwise, kernel: 7, padding: 3, bias: false"),
        (20, "filters: 20, groups: depthwise, stride: 2, dilation: 2, padding: same"),
        (32, "filters: 32, groups: 8, padding: 1"),
        (48, "filters: 40, groups: 2, stride: 2"),
        (16, "filters: 24, dilation: 2, padding: 2"),
        (16, "filters: 16, dilation: [3, 1], padding: 1"),
        (128, "filters: 72, kernel: 1"),
        (72, "filters: 128, kernel: 1, stride: 2"),
    ],
)
def test_conv_of_many_channels(lab, channels, options):
    shape = (5, 16, 15)
    model = around(f"tanh, conv: {{{options}}}, tanh", shape, channels)
    lab.compare_model(model, shape, tolerance=WIDER_TOLERANCE)


@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (6, "filters: 5"),
        (6, "filters: 5, kernel: 2, stride: 2"),
        (6, "filters: 4, kernel: 4, stride: 2, padding: 1, bias: false"),
        (6, "filters: 4, kernel: 2, stride: 3"),
        (6, "filters: 4, kernel: [1, 3], stride: [2, 1], padding: [3, 0], output_padding: [1, 0]"),
        (6, "filters: 9, groups: 3, stride: 2, dilation: 2, padding: 1"),
        (6, "filters: 12, groups: depthwise, kernel: 4, stride: 2, padding: 1"),
        (16, "filters: 20, padding: 1"),
        (32, "filters: 32, stride: 2, padding: 1, output_padding: 1"),
    ],
)
def test_conv_transpose(lab, channels, options):
    model = around(f"tanh, conv_transpose: {{{options}}}, tanh", IMAGE, channels)
    lab.compare_model(model, IMAGE, tolerance=WIDER_TOLERANCE)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("scale", ["1", "2", "3", "[4, 1]"])
def test_upsample(lab, mode, scale):
    lab.compare_model(around(f"tanh, upsample: {{scale: {scale}, mode: {mode}}}, tanh", IMAGE), IMAGE)


GATE = "[global_avg_pool, dense: 6, sigmoid]"


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        (IMAGE, "concat: [[tanh]]"),
        (IMAGE, "concat: [[], []], relu"),
        (IMAGE, "relu, concat: [[], [max_pool: [1, 2], upsample: [1, 2], conv: {filters: 19, kernel: 1}]]"),
        (
            IMAGE,
            "concat: [[conv: 2], [conv: 3, relu], [conv: 1], [avg_pool: {kernel: 3, stride: 1}], [conv: 4]]",
        ),
        (
            IMAGE,
            "concat: {repeat: 2, name: grow0, branches: [[], [batch_norm, conv: {filters: 4, kernel: 1}]]}",
        ),
        (SEQUENCE, "concat: [[dense: 3], [], [tanh]]"),
        (VECTOR, "concat: [[dense: 3, gelu], []], tanh"),
        (IMAGE, "multiply: [[], []]"),
        (IMAGE, "multiply: [[tanh], [conv: {filters: 6, padding: 1}, sigmoid]], relu"),
        (IMAGE, f"relu, multiply: [[], {GATE}]"),
        (IMAGE, f"multiply: [{GATE}, []]"),
        (IMAGE, f"multiply: [{GATE}, {GATE}, [tanh], {GATE}, []]"),
        (SEQUENCE, f"multiply: [{GATE}, [silu]]"),
        (VECTOR, "multiply: [[dense: 6, silu], [dense: 6]]"),
    ],
    ids=str,
)
def test_branches(lab, shape, layers):
    lab.compare_model(around(layers, shape), shape)


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        (IMAGE, "batch_norm, silu"),
        (IMAGE, f"batch_norm, silu, multiply: [[], {GATE}]"),
        (IMAGE, f"batch_norm: {{scale: false}}, hardswish, multiply: [[], {GATE}]"),
        (IMAGE, f"batch_norm: {{lr_scale: 0}}, silu, multiply: [{GATE}, []]"),
        (IMAGE, "batch_norm, silu, multiply: [[], [global_max_pool, dense: 6]]"),
        (IMAGE, "batch_norm, residual: [silu]"),
        (SEQUENCE, f"batch_norm, silu, multiply: [[], {GATE}]"),
        (VECTOR, "batch_norm, hardswish"),
    ],
    ids=str,
)
def test_a_norm_and_the_layers_that_its_gradient_may_take_in(lab, shape, layers):
    lab.compare_model(around(layers, shape) + "batch_size: 16\nmicro_batch: 8", shape)


def test_dense_on_each_pixel(lab):
    lab.compare_model(around("tanh, dense: {units: 9, per_pixel: true}, gelu", IMAGE), IMAGE)


@pytest.mark.parametrize("word", ["concat", "multiply"])
@pytest.mark.parametrize(
    "branches", ["[[], [conv: {filters: 3, kernel: 1}]]", "[[conv: {filters: 3, kernel: 1}], []]"]
)
def test_a_branch_that_needs_no_gradient(lab, word, branches):
    config = f"{{model: [{word}: {branches}, flatten, dense: $classes], micro_batch: 4}}"
    lab.compare_model(config, IMAGE)


def test_dropout_of_nothing(lab):
    lab.compare_model(around("dropout: 0, tanh", VECTOR), VECTOR)


def test_blocks_variables_and_names(lab):
    config = """
    vars: {width: 7, wide: $width, bend: tanh}
    blocks:
      unit:
        defaults: {width: $width, after: [], bias: true}
        layers: [dense: {units: $width, bias: $bias}, $bend, $after]
      twice:
        layers:
          - unit: {width: $size, after: [batch_norm]}
          - residual: {name: skip, body: [unit: {width: $size, repeat: 2}]}
    model:
      - unit
      - unit: {bias: false, after: [dense: $wide, silu]}
      - twice: {name: stage.9, size: 5, repeat: 2}
      - dense: {name: middle1, units: 6, repeat: 2}
      - residual: [unit: {width: 6}]
      - dense: $classes
    """
    lab.compare_model(config, VECTOR, tolerance=WIDER_TOLERANCE)
