# EfficientDet D0 to D7 (Tan, Pang and Le): EfficientNet, a BiFPN over five levels, and a head of separable convolutions.
# The level p3 has a stride of 8, and each next one twice that, so the sides of a photo must be multiples of 128.
include: [coco.yaml, efficientnet.yaml]
weights: {from: 'hf:timm/efficientnet_b0.ra_in1k', skip: [conv_head, bn2, classifier, fpn, head]}
vars:
  channels: 64 # of every level
  cells: 3 # of the BiFPN
  tower: 3 # convolutions before the head's last
  anchor_size: 4
blocks:
  lateral:
    - conv: {name: conv, filters: $channels, kernel: 1, bias: false}
    - batch_norm: {name: bn, eps: 1e-3}
  depthwise:
    - conv: {name: conv_dw, filters: $channels, groups: depthwise, padding: 1, bias: false}
  separable:
    - depthwise
    - conv: {name: conv_pw, filters: $channels, kernel: 1, bias: false}
    - batch_norm: {name: bn, eps: 1e-3}
  halve:
    - max_pool: {kernel: 3, stride: 2, padding: 1}
  node:
    - add: {name: fusion, from: $parts, weighted: true}
    - silu
    - separable
  # From the top down and then from the bottom up. On the way up, the middle levels take in their input again.
  cell:
    defaults: {again4: p4, again5: p5}
    layers:
      - upsample: {from: p7, as: above}
      - node: {name: down6, parts: [p6, above], as: middle6}
      - upsample: {as: above}
      - node: {name: down5, parts: [p5, above], as: middle5}
      - upsample: {as: above}
      - node: {name: down4, parts: [p4, above], as: middle4}
      - upsample: {as: above}
      - node: {name: down3, parts: [p3, above], as: p3}
      - halve: {as: below}
      - node: {name: up4, parts: [$again4, middle4, below], as: p4}
      - halve: {as: below}
      - node: {name: up5, parts: [$again5, middle5, below], as: p5}
      - halve: {as: below}
      - node: {name: up6, parts: [p6, middle6, below], as: p6}
      - halve: {as: below}
      - node: {name: up7, parts: [p7, below], as: p7}
  bifpn:
    - lateral: {name: lateral3, from: c3, as: p3}
    - lateral: {name: lateral4, from: c4, as: p4}
    - lateral: {name: lateral5, from: c5, as: p5}
    - lateral: {name: lateral6, from: c5}
    - halve: {as: p6}
    - halve: {as: p7}
    - lateral: {name: again4, from: c4, as: again4}
    - lateral: {name: again5, from: c5, as: again5}
    - cell: {name: cells.0, again4: again4, again5: again5}
    - cell: {name: cells.1, repeat: $cells - 1}
  tower_step: [separable, silu]
model:
  - efficientnet
  - bifpn: {name: fpn}
  - detection_head:
      name: head
      from: [p3, p4, p5, p6, p7]
      tower: [tower_step: {name: '0', repeat: $tower}, depthwise]
      kernel: 1
      anchor_size: $anchor_size
loss: detection
optimizer: {type: adamw, lr: 1e-3, weight_decay: 0.01, decay: weights, clip_norm: 10}
schedule: {type: cosine, warmup: 5%}
monitor: val_map
batch_size: 16
epochs: 30
