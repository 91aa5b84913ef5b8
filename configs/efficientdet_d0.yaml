# Trains EfficientDet-D0 to find COCO's objects.
# It starts from an EfficientNet-B0 that was trained on ImageNet.
include: parts/efficientdet.yaml
data.size: 512
