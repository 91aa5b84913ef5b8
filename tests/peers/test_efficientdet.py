"""A narrow EfficientDet, from its photos to its gradients, beside PyTorch."""

import json

import numpy as np
import peer
import pytest
import torch
from pairing import (
    CLASSES,
    LONG_STEP,
    LOSS_TOLERANCE,
    WIDER_TOLERANCE,
    assert_same_changes,
    read_weights,
    seeded_network,
    shipped,
    tensors_of,
)
from PIL import Image
from safetensors.torch import save_file
from workloads import Data, random_boxes, write_data

SCENES = Data("scenes", (3, 256, 384), CLASSES, 4, 4, boxes=5)
NARROW = {"channels": 10, "cells": 2, "tower": 2, "widths": [8] * 8, "depths": [1, 1, 2, 1, 1, 1, 1]}


def with_fusions_joined(tensors):
    """The gradient of a pair of weights is one difference, perhaps near zero, so all are judged as one."""
    fusions = sorted(name for name in tensors if ".fusion." in name)
    others = {name: value for name, value in tensors.items() if name not in fusions}
    return others | {"fusions": torch.cat([tensors[name] for name in fusions])}


@pytest.mark.parametrize("micro_batch", [4, 2])
def test_a_narrow_copy_has_the_same_gradients(lab, micro_batch):
    config = {key: shipped("efficientdet_d0")[key] for key in ("vars", "blocks", "model", "loss")}
    config["vars"] |= NARROW
    config["blocks"]["halve"] = [{"avg_pool": {"kernel": 3, "stride": 2, "padding": 1}}]  # which has no ties
    network = seeded_network(config, SCENES.shape, CLASSES)
    start = tensors_of(network)
    save_file(start, lab.folder / "start.safetensors")
    photos = write_data(SCENES, lab.folder)
    config |= {"weights": "start.safetensors", "optimizer": LONG_STEP, "steps": 1, "device": "cpu"}
    config |= {"batch_size": 4, "micro_batch": micro_batch, "report": {"every": "1 step"}}
    config["data"] = {"type": "detection", "size": SCENES.shape[1:], "val": 0, "shuffle": False}
    config["data"]["normalize"] = {"mean": 0.5, "std": 0.25}
    (lab.folder / "config.yaml").write_text(json.dumps(config))
    events = lab.call("run", "config.yaml", *photos, "--out", "run")

    pixels = np.stack([Image.open(path) for path in sorted(lab.folder.glob("*/*.ppm"))])
    inputs = (torch.tensor(pixels / 255).movedim(3, 1) - 0.5) / 0.25
    boxes = torch.tensor([random_boxes(SCENES, photo) for photo in range(4)], dtype=torch.float64)
    criterion, optimizer = peer.make_loss(config, network.double()), peer.make_optimizer(config, network)
    passes = zip(inputs.split(micro_batch), boxes.split(micro_batch), strict=True)
    loss = torch.stack([criterion(network(x), targets) for x, targets in passes]).mean()
    loss.backward()
    optimizer.step()
    (progress,) = [event for event in events if event["event"] == "progress"]
    assert progress["train_loss"] == pytest.approx(loss.item(), rel=LOSS_TOLERANCE)
    ours = read_weights(lab.folder / "run/last.safetensors")
    assert_same_changes(*map(with_fusions_joined, (start, ours, tensors_of(network))), 1, WIDER_TOLERANCE)
