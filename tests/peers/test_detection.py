"""A detector beside torchvision's loss and suppression, pycocotools' scores, and onnxruntime."""

import json

import numpy as np
import onnxruntime
import peer_config
import peer_detection
import peer_layers
import pytest
import torch
from pairing import (
    CHANGE_TOLERANCE,
    LOSS_TOLERANCE,
    assert_same_changes,
    read_weights,
    seeded_network,
    tensors_of,
)
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import save_file

HEIGHT, WIDTH, PHOTOS, CLASSES, ROWS = 32, 48, 8, 3, 4
CONFIG = """
data: {type: detection, path: photos, boxes: boxes.json, val: {path: photos, boxes: boxes.json},
       size: [32, 48], shuffle: false, normalize: none}
model:
  - conv: {filters: 8, kernel: 4, stride: 4}
  - silu: {as: fine}
  - conv: {filters: 8, stride: 2, padding: 1, as: coarse}
  - detection_head: {name: head, from: [fine, coarse], anchor_size: 2, scales: 2,
                     tower: [conv: {filters: 8, padding: 1, bias: false}, batch_norm, silu]}
loss: {type: detection}
batch_size: 8
device: cpu
report: {every: 1 step}
"""


def write_photos(folder, crowds=False):
    """The photos [N, 3, H, W] and their rows of boxes. The first has none, and some boxes fit no anchor."""
    random = np.random.default_rng(0)
    pixels = random.integers(0, 64, (PHOTOS, HEIGHT, WIDTH, 3), np.uint8)
    rows, images, boxes = np.full((PHOTOS, ROWS, 5), -1.0), [], []
    (folder / "photos").mkdir()
    for number, photo in enumerate(pixels):
        for row in range(number % (ROWS + 1)):
            width, height = random.uniform(3, 24, 2)
            left, top = random.uniform(0, [WIDTH - width, HEIGHT - height])
            label = len(boxes) % CLASSES
            photo[int(top) : int(top + height), int(left) : int(left + width), label] = 255
            rows[number, row] = np.array([left, top, left + width, top + height, label]) / [
                WIDTH,
                HEIGHT,
                WIDTH,
                HEIGHT,
                1,
            ]
            boxes.append(
                {
                    "id": len(boxes) + 1,
                    "image_id": number,
                    "category_id": label,
                    "bbox": [left, top, width, height],
                }
            )
            boxes[-1] |= {"area": width * height, "iscrowd": int(crowds and len(boxes) % 5 == 0)}
        Image.fromarray(photo).save(folder / f"photos/{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": WIDTH, "height": HEIGHT})
    categories = [{"id": label, "name": str(label)} for label in range(CLASSES)]
    (folder / "boxes.json").write_text(
        json.dumps({"info": {}, "images": images, "annotations": boxes, "categories": categories})
    )
    return torch.tensor(pixels).permute(0, 3, 1, 2).double() / 255, torch.tensor(rows)


def train(lab, **settings):
    """The progress events, the network as it started, and its anchors."""
    config = peer_config.parse_config(CONFIG) | settings
    network = seeded_network(config, (3, HEIGHT, WIDTH), CLASSES)
    save_file(tensors_of(network), lab.folder / "start.safetensors")
    (lab.folder / "config.yaml").write_text(json.dumps(config | {"weights": "start.safetensors"}))
    events = lab.call("run", "config.yaml", "--out", "run")
    levels = [torch.empty(0, 0, HEIGHT // stride, WIDTH // stride) for stride in (4, 8)]
    anchors = peer_layers.make_anchors(levels, config["model"][-1]["detection_head"])
    return [event for event in events if event["event"] == "progress"], network.double(), anchors


def train_well(lab):
    _, network, anchors = train(lab, optimizer={"type": "adam", "lr": 0.01}, steps=40, validate_every="100%")
    network.load_state_dict(read_weights(lab.folder / "run/best.safetensors"), strict=False)
    return network.eval(), anchors


@pytest.mark.parametrize(
    "options", [{}, {"focal": 1.5, "alpha": 0.4, "delta": 0.5, "box_weight": 3, "match": 0.6, "ignore": 0.3}]
)
def test_loss_and_gradients_are_torchvisions(lab, options):
    photos, rows = write_photos(lab.folder)
    (step,), network, anchors = train(
        lab, loss={"type": "detection", **options}, optimizer={"type": "sgd", "lr": 1e4}, steps=1
    )
    start = tensors_of(network)
    loss = peer_detection.DetectionLoss(anchors, options)(network(photos), rows)
    loss.backward()
    torch.optim.SGD(network.parameters(), 1e4).step()
    assert step["train_loss"] == pytest.approx(loss.item(), rel=LOSS_TOLERANCE)
    assert_same_changes(
        start, read_weights(lab.folder / "run/last.safetensors"), tensors_of(network), 1, CHANGE_TOLERANCE
    )


def test_the_export_and_the_detections_are_torchvisions(lab):
    photos, _ = write_photos(lab.folder)
    network, anchors = train_well(lab)
    boxes, scores = peer_detection.decode(network(photos).detach(), anchors)
    lab.call("export", "run", "net.onnx")
    exported = onnxruntime.InferenceSession(lab.folder / "net.onnx").run(
        ["boxes", "scores"], {"input": photos.float().numpy()}
    )
    np.testing.assert_allclose(exported[0], boxes, atol=1e-5)
    np.testing.assert_allclose(exported[1], scores, atol=1e-5)

    answers = lab.call("predict", "run", "photos", "--min-score", "0.03")
    assert sum(len(answer["boxes"]) for answer in answers) > 2 * PHOTOS
    for answer, own_boxes, own_scores in zip(answers, boxes, scores, strict=True):
        sides, likelihoods, labels = peer_detection.suppress(own_boxes, own_scores, 0.03, 0.5)
        assert [int(box["label"]) for box in answer["boxes"]] == labels.tolist()
        np.testing.assert_allclose([box["score"] for box in answer["boxes"]], likelihoods, atol=1e-5)
        found = np.reshape([box["box"] for box in answer["boxes"]], (-1, 4))
        np.testing.assert_allclose(found / [WIDTH, HEIGHT, WIDTH, HEIGHT], sides, atol=1e-5)


def test_average_precision_is_pycocotools(lab):
    write_photos(lab.folder, crowds=True)
    train_well(lab)
    found = [
        {
            "image_id": number,
            "category_id": int(box["label"]),
            "score": box["score"],
            "bbox": [*box["box"][:2], *np.subtract(box["box"][2:], box["box"][:2])],
        }
        for number, answer in enumerate(lab.call("predict", "run", "photos", "--min-score", "0.001"))
        for box in answer["boxes"]
    ]
    truth = COCO(lab.folder / "boxes.json")
    judge = COCOeval(truth, truth.loadRes(found), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    (ours,) = lab.call("eval", "run")
    assert 0.1 < judge.stats[0] < 0.9
    assert [ours["map"], ours["map50"]] == pytest.approx(judge.stats[:2], abs=1e-9)
