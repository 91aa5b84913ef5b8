"""The PyTorch equivalent of trainer's `loss: detection` and of its decoding, from torchvision's parts.

The head and its anchors are in peer_layers.py, which must do without torchvision.
Boxes are left, top, right and bottom, in fractions of the photo.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import batched_nms, box_area, box_iou, sigmoid_focal_loss

CODER = BoxCoder((1, 1, 1, 1))


def split_outputs(outputs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Logits [N, anchors, classes] and offsets [N, anchors, 4]."""
    logits, offsets = outputs.tensor_split([-4 * len(anchors)], 1)
    return logits.reshape(len(outputs), len(anchors), -1), offsets.reshape(len(outputs), len(anchors), 4)


class DetectionLoss(nn.Module):
    """RetinaNet's. The targets are [N, rows, 5]: a box and its class, which is -1 in an empty row."""

    def __init__(self, anchors: Tensor, options: dict[str, Any]) -> None:
        super().__init__()
        self.anchors = anchors
        self.options = {"focal": 2, "alpha": 0.25, "delta": 0.1, "box_weight": 1} | options
        self.matcher = Matcher(options.get("match", 0.5), options.get("ignore", 0.4), True)

    def of_photo(self, logits: Tensor, offsets: Tensor, rows: Tensor) -> Tensor:
        anchors, rows, o = self.anchors.to(logits), rows[rows[:, 4] >= 0].to(logits), self.options
        matches = torch.full((len(anchors),), Matcher.BELOW_LOW_THRESHOLD, device=logits.device)
        if len(rows):  # rounding keeps the anchors that fit a box equally well equal
            matches = self.matcher(box_iou(rows[:, :4], anchors).round(decimals=6))
        matched, counted = matches >= 0, matches != Matcher.BETWEEN_THRESHOLDS
        own, wanted = rows[matches[matched]], torch.zeros_like(logits)
        wanted[matched, own[:, 4].long()] = 1
        focal: Tensor = sigmoid_focal_loss(logits[counted], wanted[counted], o["alpha"], o["focal"], "sum")
        moves = CODER.encode_single(own[:, :4], anchors[matched])
        boxes = nn.functional.smooth_l1_loss(offsets[matched], moves, reduction="sum", beta=o["delta"])
        return (focal + float(o["box_weight"]) * boxes) / max(1, len(own))

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        photos = zip(*split_outputs(outputs, self.anchors), targets, strict=True)
        return torch.stack([self.of_photo(*photo) for photo in photos]).mean()


def decode(outputs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Every anchor's box [N, anchors, 4] and scores [N, anchors, classes]."""
    logits, offsets = split_outputs(outputs, anchors)
    boxes = torch.stack([CODER.decode_single(own, anchors) for own in offsets])
    return boxes.clamp(0, 1), logits.sigmoid()


def suppress(boxes: Tensor, scores: Tensor, least: float, iou: float) -> tuple[Tensor, Tensor, Tensor]:
    """One photo's boxes, scores and classes, the likeliest first."""
    places, labels = ((scores >= least) & (box_area(boxes) > 0)[:, None]).nonzero().T
    kept = batched_nms(boxes[places], scores[places, labels], labels, iou)
    return boxes[places[kept]], scores[places[kept], labels[kept]], labels[kept]
