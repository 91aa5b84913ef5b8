# Trains EfficientDet-D4 to find COCO's objects.
# It starts from an EfficientNet-B4 that was trained on ImageNet.
include: parts/efficientdet.yaml
data.size: 1024
weights.from: hf:timm/efficientnet_b4.ra2_in1k
vars: {variant: b4, channels: 224, cells: 7, tower: 4}
