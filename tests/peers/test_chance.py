"""What is random cannot match value for value, so these compare distributions. Every run is seeded."""

import math

import numpy as np
import peer
import peer_config
import pytest
import torch
import torch.nn.functional as F
from pairing import random_inputs, random_labels, tensors_of

SIGMAS = 4.5  # a sound generator strays this far in one check out of 150,000
SAMPLES = 800


def assert_share(events, chance):
    assert abs(events.double().mean() - chance) <= SIGMAS * math.sqrt(chance * (1 - chance) / events.numel())


def assert_uniform(choices, count):
    for choice in range(count):
        assert_share(choices == choice, 1 / count)


def assert_same_distribution(name, ours, theirs):
    """Kolmogorov and Smirnov's test, at a level of 1e-5, for two samples of one size."""
    ours, theirs = ours.flatten().sort().values, theirs.flatten().sort().values
    both = torch.cat([ours, theirs])
    gap = (torch.searchsorted(ours, both) - torch.searchsorted(theirs, both)).abs().max() / len(ours)
    assert gap <= math.sqrt(math.log(2 / 1e-5) / len(ours)), name


CONVNET = """
  - conv: {filters: 2000, kernel: [3, 2]}
  - batch_norm: {momentum: 0}
  - conv: {filters: 200, kernel: [1, 2], groups: 4}
  - batch_norm: {momentum: 0, init: zeros}
  - conv_transpose: {filters: 600, kernel: [2, 1], groups: 2}
  - flatten
  - dense: 3000
  - dense: $classes
"""
TRANSFORMER = (
    "[position_embedding, layer_norm, attention: 4, layer_norm: {init: zeros}, flatten, dense: $classes]"
)


@pytest.mark.parametrize(
    "init", [None, 0.05, "kaiming_normal", "kaiming_uniform", "xavier_normal", "xavier_uniform", "zeros"]
)
@pytest.mark.parametrize(
    ("layers", "shape"), [(CONVNET, (8, 3, 3)), (TRANSFORMER, (30, 96))], ids=["convnet", "transformer"]
)
def test_initial_weights(lab, layers, shape, init):
    config = {
        "blocks": {"all": peer_config.parse_config(f"layers: {layers}")},
        "model": [{"all": {"init": init} if init else {}}],
        "optimizer": {"type": "sgd", "lr": 0},
    }
    _, ours = lab.train(config, random_inputs(20, shape), random_labels(20, 20))
    torch.manual_seed(0)
    theirs = tensors_of(peer.Network(config, shape, 20))
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        if expected.std() == 0:
            assert torch.equal(ours[name], expected), name
        else:
            assert_same_distribution(name, ours[name], expected)
            assert abs(ours[name].std() / expected.std() - 1) <= SIGMAS / math.sqrt(expected.numel()), name


def test_initial_weights_differ_by_layer_and_by_seed(lab):
    config = peer_config.parse_config(
        "{model: [dense: {units: 99, repeat: 2}, dense: 3], optimizer: {lr: 0}}"
    )
    runs = [
        lab.train(config | {"seed": seed}, random_inputs(6, (99,)), random_labels(6))[1] for seed in (0, 1)
    ]
    draws = torch.stack([run[f"dense{i}.weight"].flatten() for run in runs for i in (1, 2)])
    assert (draws.corrcoef() - torch.eye(4)).abs().max() <= SIGMAS / 99


def seen_in_training(lab, sample, layers=(), steps=1, augment=None, start=None):
    """What `layers` make of SAMPLES copies of a sample, summed over the steps.

    Each copy is a class of its own, ahead of a dense layer of zeros, so a step adds the copy to its own row
    of the weights, and the same offset to every row. A blank last sample shows that offset. The rate is so
    low that the logits stay at zero.
    """
    rate, count = 2.0**-60, SAMPLES + 1
    inputs = torch.cat([sample.expand(SAMPLES, *sample.shape), torch.zeros(1, *sample.shape)])
    config = {
        "data": {"augment": augment} if augment else {},
        "model": [*layers, "flatten", {"dense": {"units": count, "bias": False, "init": "zeros"}}],
        "optimizer": {"type": "sgd", "lr": rate},
        "batch_size": count,
        "steps": steps,
    }
    rows = lab.train(config, inputs.numpy(), np.arange(count), start)[1]["dense1.weight"].double()
    seen = ((rows[:-1] - rows[-1]) * count / rate).reshape(SAMPLES, *sample.shape)
    assert (seen - seen.round()).abs().max() < 0.01
    return seen.round()


@pytest.mark.parametrize(("rate", "scaled"), [(0.25, 4), (0.5, 6), (0.9, 30)])
def test_dropout_keeps_its_share_and_scales_it(lab, rate, scaled):
    seen = seen_in_training(lab, torch.full((130,), 3.0), [{"dropout": rate}])
    assert seen.unique().tolist() == [0, scaled]
    dropped = seen == 0
    assert_share(dropped, rate)
    assert_share(dropped[::2] & dropped[1::2], rate**2)
    assert_share(dropped[:, ::2] & dropped[:, 1::2], rate**2)
    assert_share(dropped[:, :64] & dropped[:, 64:128], rate**2)


def test_dropout_draws_anew_for_each_layer_and_step(lab):
    assert_share(seen_in_training(lab, torch.ones(50), ["dropout", "dropout"]) == 0, 0.75)
    assert_share(seen_in_training(lab, torch.ones(50), ["dropout"], steps=2) == 0, 0.25)


@pytest.mark.parametrize(
    ("shape", "shared"), [((5, 20), (1,)), ((20, 3, 2), (2, 3))], ids=["sequence", "image"]
)
def test_locked_dropout_drops_whole_channels(lab, shape, shared):
    seen = seen_in_training(lab, torch.ones(shape), [{"dropout": {"rate": 0.5, "locked": True}}])
    assert torch.equal(seen.amin(shared), seen.amax(shared))
    assert_share(seen.amax(shared) == 0, 0.5)


def test_attention_drops_its_weights_one_by_one(lab):
    """Every step attends evenly, and each head's value is its step's place, so the result is the weights."""
    time, heads, width = 8, 2, 16
    start = {
        "attention1.in_proj_weight": torch.cat([torch.zeros(2 * width, width), torch.eye(width)]),
        "attention1.out_proj.weight": time * torch.eye(width),
        "attention1.in_proj_bias": torch.zeros(3 * width),
        "attention1.out_proj.bias": torch.zeros(width),
        "dense1.weight": torch.zeros(SAMPLES + 1, time * width),
    }
    layers = [{"attention": {"heads": heads, "dropout": 0.75, "lr_scale": 0}}]
    seen = seen_in_training(lab, torch.eye(time).repeat(1, heads), layers, start=start)
    assert seen.unique().tolist() == [0, 4]
    dropped = (seen == 0).unflatten(2, (heads, time))
    assert_share(dropped, 0.75)
    for axis in range(4):  # samples, queries, heads and keys
        assert_share(dropped.unflatten(axis, (-1, 2)).all(axis + 1), 0.75**2)


def test_dropout_masks_its_gradient_alike(lab):
    """With the mask read from the second layer's change, PyTorch reproduces the first layer's."""
    config = peer_config.parse_config("""
    model: [dense: 200, dropout: 0.25, dense: 2]
    optimizer: {type: sgd, lr: 1}
    batch_size: 1
    steps: 1
    """)
    torch.manual_seed(0)
    network, inputs = peer.Network(config, (4,), 2), random_inputs(2, (4,))
    start = tensors_of(network)
    _, ours = lab.train(config, inputs, np.arange(2), start)
    kept = (ours["dense2.weight"] != start["dense2.weight"]).any(0)
    assert_share(kept, 0.75)
    F.cross_entropy(
        network.dense2(network.dense1(torch.tensor(inputs[0])) * kept / 0.75), torch.tensor(0)
    ).backward()
    for name, parameter in network.named_parameters():
        torch.testing.assert_close(ours[name], parameter - parameter.grad, rtol=0, atol=1e-6)


IMAGE = torch.arange(1.0, 2 * 7 * 6 + 1).reshape(2, 7, 6)


def which_of(seen, views):
    """The index of the one view that each sample is."""
    matches = (seen[:, None] == torch.stack(views)).flatten(2).all(2)
    assert (matches.sum(1) == 1).all()
    return matches.int().argmax(1)


def crops(mode):
    padded = F.pad(IMAGE, (2, 2, 2, 2), mode)
    return [padded[:, top : top + 7, left : left + 6] for top in range(5) for left in range(5)]


def test_flip_mirrors_half_of_the_images(lab):
    assert_uniform(which_of(seen_in_training(lab, IMAGE, augment=["flip"]), [IMAGE, IMAGE.flip(2)]), 2)


def test_augmentation_draws_anew_for_each_epoch(lab):
    seen = seen_in_training(lab, IMAGE, steps=2, augment=["flip"])
    assert_share(which_of(seen, [2 * IMAGE, IMAGE + IMAGE.flip(2), 2 * IMAGE.flip(2)]) == 1, 0.5)


@pytest.mark.parametrize(("mode", "padding"), [("zero", "constant"), ("reflect", "reflect")])
def test_shift_is_a_random_crop_of_the_padded_image(lab, mode, padding):
    seen = seen_in_training(lab, IMAGE, augment=[{"shift": {"pixels": 2, "mode": mode}}])
    assert_uniform(which_of(seen, crops(padding)), 25)


def test_shift_and_flip_are_independent(lab):
    views = crops("constant") + [crop.flip(2) for crop in crops("constant")]
    assert_uniform(which_of(seen_in_training(lab, IMAGE, augment=[{"shift": 2}, "flip"]), views), 50)


def test_cutout_blanks_a_square_around_any_pixel(lab):
    views = [IMAGE.clone() for _ in range(7 * 6)]
    for index, view in enumerate(views):
        row, column = divmod(index, 6)
        view[:, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = 0
    assert_uniform(which_of(seen_in_training(lab, IMAGE, augment=[{"cutout": 3}]), views), 7 * 6)
