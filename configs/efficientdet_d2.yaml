# Trains EfficientDet-D2 to find COCO's objects.
# It starts from an EfficientNet-B2 that was trained on ImageNet.
include: parts/efficientdet.yaml
data.size: 768
weights.from: hf:timm/efficientnet_b2.ra_in1k
vars: {variant: b2, channels: 112, cells: 5, tower: 3}
