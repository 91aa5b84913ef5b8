# Finds objects in photos of your own, after a few hundred.
# It has a feature pyramid (Lin and others) and RetinaNet's head, on timm's ResNet-18, trained on ImageNet.
# The boxes are a folder of Pascal VOC or YOLO files, or a COCO file:
#     trainer run detect_resnet18 data.path=photos data.boxes=annotations
include: parts/resnet.yaml
data:
  type: detection
  size: 384 # each side a multiple of 32
  augment: [resized_crop: 0.6, flip, color_jitter: 0.2]
weights: {from: 'hf:timm/resnet18.a1_in1k', skip: [fc, pyramid, head]}
freeze: {until: layer2}
vars: {width: 96}
blocks:
  unit:
    - conv: {filters: $width, padding: same, bias: false}
    - batch_norm
    - relu
  # Adds the fine detail in `of` to the coarser level before it.
  finer:
    - upsample: {as: coarse}
    - conv: {filters: $width, kernel: 1, from: $of, as: fine}
    - add: {from: [coarse, fine]}
  pyramid:
    - conv: {filters: $width, kernel: 1, as: p5}
    - finer: {of: c4, as: p4}
    - finer: {of: c3, as: p3}
    - conv: {filters: $width, stride: 2, padding: 1, from: p5, as: p6}
model:
  - stem
  - basic: {name: layer1.0, filters: 64, repeat: 2}
  - basic_down: {name: layer2.0, filters: 128}
  - basic: {name: layer2.1, filters: 128, as: c3}
  - basic_down: {name: layer3.0, filters: 256}
  - basic: {name: layer3.1, filters: 256, as: c4}
  - basic_down: {name: layer4.0, filters: 512}
  - basic: {name: layer4.1, filters: 512}
  - pyramid: {name: pyramid}
  - detection_head: {name: head, from: [p3, p4, p5, p6], tower: [unit: {repeat: 2}], anchor_size: 3}
loss: {type: detection, box_weight: 2}
optimizer: {type: adamw, lr: 1e-3, weight_decay: 0.05, decay: weights}
schedule: one_cycle
monitor: val_map
validate_every: 2 epochs
batch_size: 4
epochs: 16
