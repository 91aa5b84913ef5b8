# Every setting of this run.
name: photos
seed: 0
device: cpu
threads: 1
precision: fp32
data:
  type: images
  path: /tmp/augment-rec/photos
  val: 0
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment:
    resized_crop: {min_area: 0.08}
    shift: {pixels: 1, mode: zero}
    flip: true
    cutout: 2
  on_error: stop
  size: 4
  channels: 3
model:
- flatten
- dense: $classes
weights: none
freeze: none
loss: {type: cross_entropy, label_smoothing: 0}
optimizer: {type: sgd, lr: 0.02, momentum: 0, nesterov: false, weight_decay: 0, decay: all}
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 4
micro_batch: auto
memory_limit: auto
epochs: 3
validate_every: 1 epochs
monitor: val_loss
early_stop: off
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 10s, validate: auto, samples: 1000}
