"""Exported models must pass ONNX's checker, and give PyTorch's outputs in onnxruntime and in OpenVINO."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import peer_config
import peer_layers
import pytest
import torch
from pairing import CLASSES, random_inputs, random_labels, read_weights, rewritten, seeded_network, tensors_of
from PIL import Image
from safetensors import safe_open

IMAGE, SEQUENCE, VECTOR = (4, 11, 10), (5, 6), (6,)
HEAD = "flatten, dense: $classes"
GATE = "[global_avg_pool, conv: {filters: 3, kernel: 1}, relu, conv: {filters: 4, kernel: 1}, hardsigmoid]"
ACTIVATIONS = "relu, leaky_relu: 0.3, elu: 0.4, gelu, silu, hardswish, hardsigmoid, sigmoid, tanh, softmax"
MODELS = [
    *((IMAGE, f"scale: 3, {activation}") for activation in ACTIVATIONS.split(", ")),
    (
        IMAGE,
        "conv: 5, batch_norm, dropout, conv: {filters: 3, bias: false}, batch_norm: {scale: false, eps: 0.2}",
    ),
    (IMAGE, "conv: {filters: 6, kernel: [2, 5], stride: [3, 2], padding: same, groups: 2}"),
    (IMAGE, "conv: {filters: 8, groups: depthwise, dilation: [2, 1], padding: [1, 3]}"),
    (IMAGE, "conv_transpose: {filters: 5, kernel: 2, stride: 2}"),
    (IMAGE, "conv_transpose: {filters: 6, groups: 2, stride: [3, 2], padding: [2, 1], output_padding: 1}"),
    (IMAGE, "conv_transpose: {filters: 4, groups: depthwise, kernel: [2, 3], dilation: 2, bias: false}"),
    (IMAGE, "upsample, upsample: [3, 7]"),
    (IMAGE, "upsample: {mode: bilinear}, upsample: {scale: [3, 1], mode: bilinear}"),
    (
        IMAGE,
        "max_pool: {kernel: 3, stride: 2, padding: 1}, avg_pool: {kernel: [3, 2], stride: 1, padding: 1}",
    ),
    (IMAGE, "max_pool: {kernel: 3, padding: 2}, avg_pool: {kernel: 3, stride: 2, padding: 2}"),
    (IMAGE, "max_pool: [11, 10], upsample"),
    (IMAGE, "global_max_pool, batch_norm"),
    (
        IMAGE,
        "residual: {body: [conv: 3], shortcut: [conv: {filters: 3, dilation: 1}, tanh]}, residual: [relu]",
    ),
    (IMAGE, "residual: {body: [global_avg_pool], shortcut: [flatten, dense: 4]}"),
    (IMAGE, "concat: [[], [conv: {filters: 2, padding: 1}], [tanh]]"),
    (IMAGE, "concat: [[flatten, relu], [global_avg_pool]]"),
    (IMAGE, "tanh: {as: a}, relu: {as: b}, add: {from: [input, a, b], weighted: true}"),
    (IMAGE, f"multiply: [[], {GATE}, [tanh]]"),
    (IMAGE, "multiply: [[global_max_pool, dense: 4], []]"),
    (SEQUENCE, "dense: 7, batch_norm, gelu, dense: {units: 6, bias: false}, softmax"),
    (SEQUENCE, "residual: [dense: 6], concat: [[], [dense: 2]], multiply: [[], [global_max_pool]]"),
    (
        SEQUENCE,
        "position_embedding, layer_norm, dense: 4, segment_embedding, position_embedding, layer_norm: 0.3",
    ),
    (SEQUENCE, "dense: 4, global_avg_pool"),
    (SEQUENCE, "global_max_pool"),
    (SEQUENCE, "last"),
    (SEQUENCE, "class_token, layer_scale: 0.3, rms_norm, drop_path: 0.5, concat: [[first], [last]]"),
    (IMAGE, "layer_scale: 3, gelu: tanh"),
    (
        VECTOR,
        "column_embedding: 3, ensemble: {layers: [member_scale, dense: 5, gelu, member_scale, dense: 4]}",
    ),
    (SEQUENCE, "column_embedding: {size: 2, bins: 1}"),
    (SEQUENCE, "lstm: 7, dense: 4, lstm: {units: 3, bidirectional: true, weight_dropout: 0.5}"),
    (SEQUENCE, "lstm: {units: 5, bidirectional: true, output: last}"),
    (VECTOR, "conv: {filters: 4, kernel: 1, groups: 2}, batch_norm, softmax, multiply: [[], [dense: 4]]"),
]

TRANSPOSING_MODELS = [
    (SEQUENCE, "conv: {filters: 4, groups: 2, dilation: 2, padding: causal}, relu, conv: 1, dense: 3"),
    (SEQUENCE, "residual: [conv: {filters: 6, padding: 1}], batch_norm, conv: {filters: 5, stride: 2}"),
    (SEQUENCE, "max_pool: {kernel: 2, padding: 1}, conv: {filters: 4, kernel: 2}, avg_pool: 2, max_pool: 1"),
    (IMAGE, "to_sequence, conv: 4, layer_norm, avg_pool: 9, softmax, gru: 3"),
    (SEQUENCE, "gru: 7, gru: {units: 3, bidirectional: true, output: last}"),
    (IMAGE, "rms_norm: 0.1, conv: 4, to_sequence, gelu, class_token, position_embedding, attention: 2"),
    (IMAGE, "to_sequence"),
    (IMAGE, "conv: 4, layer_norm, dense: {units: 5, per_pixel: true}, gelu, layer_scale: 2, conv: 3"),
    (IMAGE, "layer_norm, conv: 3, layer_norm, global_avg_pool, layer_norm"),
    (SEQUENCE, "attention: 3, residual: [layer_norm, attention: {heads: 2, causal: true, dropout: 0.5}]"),
]


def export(lab, config, shape, targets=None):
    """The file of a model that has hardly trained, and the same model in PyTorch."""
    config = peer_config.parse_config(config) | {"steps": 1, "optimizer": {"type": "sgd", "lr": 0.01}}
    network = seeded_network(config, shape, CLASSES)
    targets = random_labels(6) if targets is None else targets
    _, weights = lab.train(config, random_inputs(6, shape), targets, tensors_of(network))
    network.load_state_dict(weights, strict=False)
    lab.call("export", lab.out, "model.onnx")
    onnx.checker.check_model(lab.folder / "model.onnx", full_check=True)
    return lab.folder / "model.onnx", network.double().eval()


def in_onnxruntime(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: session.run(["output"], {"input": inputs})[0]


def in_openvino(path):
    sys.modules["openvino_telemetry"] = None  # importing it now fails, so OpenVINO reports to no one
    import openvino

    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda inputs: compiled({"input": inputs})["output"]


@pytest.fixture(params=[in_onnxruntime, pytest.param(in_openvino, marks=pytest.mark.release)])
def runtime(request):
    """Loads a file, and gives the function from its inputs to its outputs."""
    return request.param


def assert_same_outputs(runtime, path, network, shape):
    exported = runtime(path)
    for batch in (1, 5):
        inputs = random_inputs(batch, shape, seed=batch)
        found, expected = exported(inputs), network(torch.tensor(inputs).double()).detach().numpy()
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def node_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


def test_an_ensemble_of_classifiers_averages_probabilities(lab, runtime):
    path, network = export(lab, "model: [ensemble: {layers: [member_scale, dense: $classes]}]", VECTOR)
    assert_same_outputs(runtime, path, network, VECTOR)


def test_every_layer_is_exported_here():
    """test_layers.py sees to it that the peer knows every layer."""
    words = set()

    def collect(node):
        words.update(node if isinstance(node, dict) else [node] if isinstance(node, str) else [])
        return node

    for _, layers in MODELS + TRANSPOSING_MODELS:
        rewritten(peer_config.parse_config(f"model: [{layers}]")["model"], collect)
    # test_recurrent.py and test_detection.py export these.
    assert set(peer_layers.FIRST_OPTIONS) - words == {"embedding", "detection_head"}


@pytest.mark.parametrize(("shape", "layers"), MODELS, ids=str)
def test_runtimes_agree_with_pytorch(lab, runtime, shape, layers):
    path, network = export(lab, f"model: [{layers}, {HEAD}]", shape)
    assert_same_outputs(runtime, path, network, shape)
    assert node_types(path).count("Transpose") == 2 * node_types(path).count("LSTM")  # its time comes first


@pytest.mark.parametrize(("shape", "layers"), TRANSPOSING_MODELS, ids=str)
def test_runtimes_agree_where_axes_move(lab, runtime, shape, layers):
    assert_same_outputs(runtime, *export(lab, f"model: [{layers}, {HEAD}]", shape), shape)


def test_a_gated_block_needs_no_reshaping_and_a_last_softmax_is_left_out(lab, runtime):
    path, network = export(lab, f"model: [multiply: [[], {GATE}], dropout, {HEAD}, softmax]", IMAGE)
    assert_same_outputs(runtime, path, network, IMAGE)
    assert node_types(path) == [
        "GlobalAveragePool",
        "Conv",
        "Relu",
        "Conv",
        "HardSigmoid",
        "Mul",
        "Reshape",
        "Gemm",
    ]


def test_a_segmentation_model_gives_logits_for_each_pixel(lab, runtime):
    shape, values, random = (3, 8, 8), np.array([2, 10, 200], np.uint8), np.random.default_rng(0)
    photos, labels = random.integers(0, 256, (4, 8, 8, 3), np.uint8), random.integers(0, CLASSES, (4, 8, 8))
    for folder, images in [("photos", photos), ("masks", values[labels])]:
        (lab.folder / folder).mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(lab.folder / folder / f"{number}.png")
    config = peer_config.parse_config(
        "model: [conv: {filters: 4, padding: 1}, batch_norm, relu,"
        " concat: [[], [max_pool: 2, conv_transpose: {filters: 2, kernel: 2, stride: 2}]],"
        " conv: {filters: $classes, kernel: 1}, softmax]"
    )
    data = {"type": "segmentation", "path": "photos", "masks": "masks", "size": 8, "val": 0}
    (lab.folder / "config.yaml").write_text(json.dumps(config | {"data": data, "steps": 2, "device": "cpu"}))
    lab.call("run", "config.yaml", "--out", "out")
    lab.call("export", "out", "model.onnx")
    path = lab.folder / "model.onnx"
    onnx.checker.check_model(path, full_check=True)
    network = seeded_network(config, shape, CLASSES)
    network.load_state_dict(read_weights(lab.folder / "out/last.safetensors"), strict=False)
    assert_same_outputs(runtime, path, network.double().eval(), shape)

    assert json.loads(metadata(path)["classes"]) == ["2", "10", "200"]
    fitted = json.loads(metadata(path)["preprocessing"])["inputs"]
    inputs = ((photos / 255 - fitted["mean"]) / fitted["std"]).transpose(0, 3, 1, 2).astype(np.float32)
    (logits,) = onnxruntime.InferenceSession(path).run(None, {"input": inputs})
    (scores,) = lab.call("eval", "out", "--split", "train")
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(labels))
    assert scores["loss"] == pytest.approx(loss.item(), rel=1e-5)


def test_metadata_has_the_classes_and_the_preprocessing(lab):
    path, _ = export(lab, f"{{model: [{HEAD}], data: {{normalize: auto}}}}", IMAGE)
    assert json.loads(metadata(path)["classes"]) == ["0", "1", "2"]
    with safe_open(lab.out / "last.safetensors", "np") as checkpoint:
        assert metadata(path)["preprocessing"] == checkpoint.metadata()["preprocessing"]


def test_metadata_turns_a_regression_back_into_its_units(lab):
    targets = 50 + 9 * random_inputs(6, (CLASSES,), seed=3)
    path, _ = export(lab, "{model: [dense: $classes], loss: mse, data: {normalize: auto}}", VECTOR, targets)
    assert "output * targets.std + targets.mean" in metadata(path)["output"]
    fitted = json.loads(metadata(path)["preprocessing"])
    inputs = (random_inputs(6, VECTOR) - fitted["inputs"]["mean"]) / fitted["inputs"]["std"]
    (outputs,) = onnxruntime.InferenceSession(path).run(None, {"input": inputs.astype(np.float32)})
    errors = outputs * fitted["targets"]["std"] + fitted["targets"]["mean"] - targets
    (scores,) = lab.call("eval", lab.out, "--split", "train")
    assert np.abs(errors).mean() == pytest.approx(scores["mae"], rel=1e-5)
