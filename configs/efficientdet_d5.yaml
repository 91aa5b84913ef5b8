# Trains EfficientDet-D5 to find COCO's objects.
# It starts from an EfficientNet-B5 that was trained on ImageNet.
include: parts/efficientdet.yaml
data.size: 1280
weights.from: hf:timm/tf_efficientnet_b5.ra_in1k
vars: {variant: b5, channels: 288, cells: 7, tower: 4}
