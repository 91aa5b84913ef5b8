"""The shipped networks, and checkpoints in PyTorch's hands."""

import json

import numpy as np
import peer
import peer_config
import pytest
import torch
import torch.nn.functional as F
from pairing import (
    CLASSES,
    LONG_STEP,
    LOSS_TOLERANCE,
    WIDER_TOLERANCE,
    metrics,
    random_inputs,
    random_labels,
    read_weights,
    rewritten,
    seeded_network,
    shipped,
)
from safetensors import safe_open

SHAPES = {
    "cifar10_vgg16": (3, 32, 32),
    "cifar10_resnet18": (3, 32, 32),
    "fashion_mnist_cnn": (1, 28, 28),
    "quickstart": (1, 28, 28),
    "mnist_mlp": (1, 28, 28),
}
NETWORKS = pytest.mark.parametrize("name", SHAPES)


def narrowed(name, width):
    """A shipped config with `width` in place of each of its widths, less its data and its length."""

    def narrow(node):
        if not isinstance(node, dict):
            return node
        sizes = [key for key in ("filters", "dense", "width") if isinstance(node.get(key), int)]
        return node | {key: width(node[key]) for key in sizes}

    config = rewritten(shipped(name), narrow)
    return {key: value for key, value in config.items() if key not in ("data", "epochs")}


def without_dropout(node):
    return {"dropout": 0} if isinstance(node, dict) and "dropout" in node else node


def smooth(node):
    if isinstance(node, dict) and "max_pool" in node:
        return {"avg_pool": node["max_pool"]}
    return "silu" if node == "relu" else node


@NETWORKS
def test_the_peer_has_as_many_parameters(lab, name):
    config, shape = shipped(name), SHAPES[name]
    inputs, labels = lab.save("inputs", random_inputs(20, shape)), lab.save("labels", random_labels(20, 10))
    config["data"] = {"type": "npy", "path": inputs, "labels": labels}
    (lab.folder / "config.yaml").write_text(json.dumps(config))
    with torch.device("meta"):
        network = peer.Network(config, shape, 10)
    assert lab.call("check", "config.yaml")[-1]["parameters"] == sum(p.numel() for p in network.parameters())


def clearance(network, inputs):
    """How near any value comes to a ReLU's kink or to a tie in a pool, where rounding decides a gradient."""
    gaps = []

    def look(layer, arguments):
        (x,) = arguments
        if isinstance(layer, torch.nn.MaxPool2d):
            windows = F.unfold(x.flatten(0, 1)[:, None], layer.kernel_size, stride=layer.stride)
            x = windows.topk(2, dim=1).values.diff(dim=1)
        if isinstance(layer, torch.nn.MaxPool2d | torch.nn.ReLU):
            gaps.append(x[x != 0].abs().min().item())

    with torch.no_grad(), torch.nn.modules.module.register_module_forward_pre_hook(look):
        network(torch.tensor(inputs))
    return min(gaps)


@NETWORKS
def test_a_narrow_copy_has_the_same_gradients(lab, name):
    config = rewritten(narrowed(name, lambda width: min(width // 16 + 2, 15)), without_dropout)
    config |= {"batch_size": 8, "steps": 1, "optimizer": LONG_STEP, "schedule": "constant"}
    network = seeded_network(config, SHAPES[name], CLASSES)
    batches = [random_inputs(8, SHAPES[name], seed) for seed in range(30)]
    inputs = max(batches, key=lambda batch: clearance(network, batch))
    assert clearance(network, inputs) > 5e-6
    lab.compare(config, SHAPES[name], inputs=inputs, tolerance=WIDER_TOLERANCE)


@NETWORKS
@pytest.mark.parametrize("micro_batch", [16, 8])
def test_a_wide_smooth_copy_trains_alike(lab, name, micro_batch):
    """Wide enough for Winograd. So many values leave no clearance, so the kinks and ties are taken out."""
    config = narrowed(name, lambda width: min(width // 8 + 24, 64))
    config = rewritten(rewritten(config, without_dropout), smooth)
    config |= {"batch_size": 16, "micro_batch": micro_batch, "schedule": "constant"}
    lab.compare_model(config, SHAPES[name], targets=random_labels(48, 10), tolerance=WIDER_TOLERANCE)


def load_for_inference(config, path, shape, classes):
    """The network, and the preprocessing that the checkpoint records."""
    network = peer.Network(config, shape, classes)
    network.load_state_dict(read_weights(path))
    with safe_open(path, "pt") as file:
        return network.double().eval(), json.loads(file.metadata()["preprocessing"])


@NETWORKS
def test_pytorch_scores_a_checkpoint_alike(lab, name):
    shape, labels = SHAPES[name], random_labels(100, 10)
    rng = np.random.default_rng(0)
    images = (rng.integers(0, 200, (10, *shape))[labels] + rng.integers(0, 56, (100, *shape))).astype(
        np.uint8
    )
    held_out = {"path": lab.save("val", images[60:]), "labels": lab.save("val_labels", labels[60:])}
    config = narrowed(name, lambda width: min(width // 16 + 12, 32)) | {"batch_size": 12, "epochs": 6}
    config["data"] = {"val": held_out, "normalize": "auto", "shuffle": True, "augment": ["flip"]}
    lab.train(config, images[:60], labels[:60])
    validations = [event["val_loss"] for event in lab.events if event["event"] == "epoch"]

    for file, validation in [("last.safetensors", validations[-1]), ("best.safetensors", min(validations))]:
        network, preprocessing = load_for_inference(config, lab.out / file, shape, 10)
        mean, std = (np.reshape(preprocessing["inputs"][key], (-1, 1, 1)) for key in ("mean", "std"))
        outputs, targets = network(torch.tensor((images[60:] / 255 - mean) / std)), torch.tensor(labels[60:])
        expected = metrics(peer.make_loss(config), outputs, targets)
        found = lab.call("eval", lab.out / file)[-1]
        assert {key: found[key] for key in expected} == pytest.approx(expected, rel=LOSS_TOLERANCE)
        assert validation == pytest.approx(expected["loss"], rel=LOSS_TOLERANCE)
        confusion = torch.bincount(10 * targets + outputs.argmax(1), minlength=100).reshape(10, 10)
        assert found["confusion"] == confusion.tolist()


def test_pytorch_scores_a_regression_checkpoint_alike(lab):
    config = peer_config.parse_config(
        "{model: [dense: 9, batch_norm, relu, dropout, dense: 2], loss: mse, epochs: 5}"
    )
    inputs = random_inputs(70, (4,))
    targets = inputs[:, :2] * np.float32([50, 3]) + 200
    lab.train(config, inputs, targets)
    network, preprocessing = load_for_inference(config, lab.out / "last.safetensors", (4,), 2)
    mean, std = (torch.tensor(preprocessing["targets"][key]) for key in ("mean", "std"))
    outputs = network(torch.tensor(inputs).double()) * std + mean
    expected = metrics(peer.make_loss(config), outputs, torch.tensor(targets).double())
    found = lab.call("eval", lab.out, "--split", "train")[-1]
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=LOSS_TOLERANCE)


@pytest.mark.parametrize("name", ["cifar10_resnet18", "fashion_mnist_cnn"])
def test_the_peer_compiles_to_one_graph(name):
    """Otherwise the benchmark would understate torch.compile."""
    network = peer.Network(narrowed(name, lambda _: 4), SHAPES[name], 10).to(
        memory_format=torch.channels_last
    )
    inputs = torch.randn(2, *SHAPES[name]).to(memory_format=torch.channels_last)
    assert torch.compile(network, backend="eager", fullgraph=True)(inputs).shape == (2, 10)
