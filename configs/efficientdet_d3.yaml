# Trains EfficientDet-D3 to find COCO's objects.
# It starts from an EfficientNet-B3 that was trained on ImageNet.
include: parts/efficientdet.yaml
data.size: 896
weights.from: hf:timm/efficientnet_b3.ra2_in1k
vars: {variant: b3, channels: 160, cells: 6, tower: 4}
