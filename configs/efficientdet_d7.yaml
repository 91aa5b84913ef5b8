# Trains EfficientDet-D7 to find COCO's objects.
# It starts from an EfficientNet-B6 that was trained on ImageNet.
include: parts/efficientdet.yaml
data.size: 1536
weights.from: hf:timm/tf_efficientnet_b6.aa_in1k
vars: {variant: b6, channels: 384, cells: 8, tower: 5, anchor_size: 5}
