# Trains EfficientDet-D1 to find COCO's objects.
# It starts from an EfficientNet-B1 that was trained on ImageNet.
include: parts/efficientdet.yaml
data.size: 640
weights.from: hf:timm/efficientnet_b1.ft_in1k
vars: {variant: b1, channels: 88, cells: 4, tower: 3}
