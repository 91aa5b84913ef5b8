# Learns CIFAR-10 in minutes.
# It follows Keller Jordan's airbench recipe ("94% on CIFAR-10 in 3.29 Seconds on a Single GPU", 2024).
# Score it with `trainer eval RUN --tta`. To aim at 94%: vars.width=256
data:
  type: cifar10
  val: 0 # nothing is chosen during the run, so every image can be trained on
  augment: [shift: {pixels: 2, mode: reflect}, flip: alternate]
vars: {width: 192}
blocks:
  # Norms learn only a bias, and learn it fast.
  norm: [batch_norm: {momentum: 0.4, eps: 1e-12, scale: false, lr_scale: 64}, gelu]
  conv3: [conv: {filters: $filters, padding: same, bias: false, init: identity}]
  group: [conv3: {filters: $filters}, max_pool: 2, norm, conv3: {filters: $filters}, norm]
model:
  - conv: {name: whiten, filters: 24, kernel: 2, bias: false, init: whiten, lr_scale: 0}
  - gelu
  - group: {filters: 64}
  - group: {filters: $width, repeat: 2}
  - global_max_pool
  - dense: {units: $classes, bias: false}
  - scale: 0.111111
loss: {type: cross_entropy, label_smoothing: 0.2}
optimizer: {type: sgd, lr: 0.75, momentum: 0.85, nesterov: true, weight_decay: 1.33e-3, decay: weights}
schedule: {type: linear, warmup: 20%}
batch_size: 500
epochs: 12
