"""The fine-tuning configs against timm's own models. The real weights come from the hub, or its cache."""

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from pairing import CLASSES, random_inputs, random_labels, shipped, tensors_of
from safetensors.torch import load_file

NAMES = ["pets_resnet18", "pets_resnet34", "pets_resnet50", "pets_resnet101", "pets_mobilenet_v3"]
NAMES += ["pets_efficientnet_b0", "pets_xception", "pets_convnext"]
RANDOM_TOLERANCE, REAL_TOLERANCE = 1e-4, 1e-3  # of logits


def hub_name(name):
    return shipped(name)["weights"]["from"].removeprefix("hf:")


def timm_model(name, **options):
    """It fails where timm knows no weights by the config's name."""
    return timm.create_model(hub_name(name).removeprefix("timm/"), **options)


def logits_of(lab, inputs):
    """`predict` gives probabilities, whose logarithms are the logits less a constant for each sample."""
    events = lab.call("predict", lab.out, lab.save("queries", inputs), "--probabilities")
    return centred(torch.tensor([event["probabilities"] for event in events]).double().log())


def centred(logits):
    return logits - logits.mean(1, keepdim=True)


def model_of(name):
    return {key: shipped(name)[key] for key in ("vars", "blocks", "model")}


def unchanging(name):
    """One step at a rate of 0, with all statistics frozen."""
    still = {"steps": 1, "batch_size": 2, "optimizer": {"type": "sgd", "lr": 0}}
    return model_of(name) | still | {"freeze": shipped(name)["freeze"]}


def compare_on_random_weights(lab, config, model):
    inputs = random_inputs(8, (3, 64, 64), seed=1)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith(".gamma"):
                parameter.uniform_(0.1, 0.5)
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.1, 0.5)  # timm starts some at 0, which would hide their branches
                layer.bias.uniform_(-0.5, 0.5)
                layer.momentum = 1
        model(torch.tensor(inputs))  # statistics that suit the weights keep the signal alive
        model.get_classifier().weight.normal_(std=0.1)
        start = tensors_of(model)
        expected = centred(model.double().eval()(torch.tensor(inputs).double()))
    _, ours = lab.train(config, inputs, random_labels(8), start)
    assert {key: value.shape for key, value in ours.items()} == {
        key: value.shape for key, value in start.items()
    }
    assert expected.std(0).min() > 100 * RANDOM_TOLERANCE
    np.testing.assert_allclose(logits_of(lab, inputs), expected, rtol=0, atol=RANDOM_TOLERANCE)


@pytest.mark.parametrize("name", NAMES)
def test_a_config_is_timms_model(lab, name):
    torch.manual_seed(0)
    compare_on_random_weights(lab, unchanging(name), timm_model(name, num_classes=CLASSES))


@pytest.mark.parametrize("number", range(1, 8))
def test_a_larger_efficientnet_is_timms_model(lab, number):
    torch.manual_seed(0)
    config = unchanging("pets_efficientnet_b0")
    config["vars"]["variant"] = f"b{number}"
    model = timm.create_model(f"{'tf_' * (number >= 5)}efficientnet_b{number}", num_classes=CLASSES)
    compare_on_random_weights(lab, config, model)


@pytest.mark.parametrize("name", ["pets_resnet18", "pets_mobilenet_v3", "pets_efficientnet_b0"])
def test_a_trained_checkpoint_loads_into_timm(lab, name):
    config = model_of(name) | {"steps": 3, "batch_size": 6, "data": {"val": 0.5}}
    inputs = random_inputs(12, (3, 64, 64))
    lab.train(config, inputs, random_labels(12))
    model = timm_model(name, num_classes=CLASSES)
    model.load_state_dict(load_file(lab.out / "best.safetensors"), strict=True)
    with torch.no_grad():
        expected = centred(model.double().eval()(torch.tensor(inputs).double()))
    np.testing.assert_allclose(logits_of(lab, inputs), expected, rtol=0, atol=RANDOM_TOLERANCE)


@pytest.mark.parametrize("name", ["pets_resnet18", "pets_resnet50", "pets_efficientnet_b0", "pets_convnext"])
def test_real_weights_give_pytorchs_logits(lab, name):
    """The inputs are smooth, like photos. The hub's own client finds the very file that trainer cached."""
    side, classes = 224, 1000
    noise = torch.tensor(random_inputs(4, (3, 28, 28)))
    inputs = torch.nn.functional.interpolate(noise, side, mode="bicubic").sigmoid()
    config = unchanging(name) | {"weights": f"hf:{hub_name(name)}", "data": {"normalize": "auto"}}
    lab.train(config, np.zeros((classes, 3, side, side), np.uint8), np.arange(classes))
    (lab.folder / "inputs.npy").unlink()
    model = timm_model(name)
    model.load_state_dict(
        load_file(hf_hub_download(hub_name(name), "model.safetensors", local_files_only=True))
    )
    mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    pixels = (255 * inputs).to(torch.uint8)
    with torch.no_grad():
        expected = centred(model.eval()((pixels / 255 - mean) / std).double())
    error = (logits_of(lab, pixels.numpy()) - expected).abs().max().item()
    print(f"{name}: logits of up to {expected.abs().max():.1f} differ by {error:.1e}")
    assert error < REAL_TOLERANCE
