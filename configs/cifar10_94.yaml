# Learns CIFAR-10 to about 94% with Muon, in a few epochs.
# It follows Keller Jordan's airbench94_muon. Score it with `trainer eval RUN --tta`.
data:
  type: cifar10
  val: 0 # nothing is chosen during the run, so every image can be trained on
  augment: [color_jitter: {brightness: 0.14, contrast: 0.13}, shift: {pixels: 2, mode: reflect}, flip: alternate]
vars: {width: 256}
blocks:
  norm: [batch_norm: {momentum: 0.4, eps: 1e-12, scale: false}, gelu]
  conv3: [conv: {filters: $filters, padding: same, bias: false, init: identity}]
  group: [conv3: {filters: $filters}, max_pool: 2, norm, conv3: {filters: $filters}, norm]
model:
  - conv: {name: whiten, filters: 24, kernel: 2, bias: false, init: whiten, lr_scale: 0}
  - gelu
  - group: {filters: 64}
  - group: {filters: $width, repeat: 2}
  - global_max_pool
  - dense: {units: $classes, bias: false, init: 0.28}
  - scale: 0.0139
loss: {type: cross_entropy, label_smoothing: 0.2}
optimizer:
  type: muon
  lr: 0.18
  momentum: 0.6
  ns_steps: 3
  rescale: true
  rest: {type: sgd, lr: 53, momentum: 0.85, nesterov: true, weight_decay: 3.8e-5}
schedule: linear
batch_size: 1000
epochs: 8
