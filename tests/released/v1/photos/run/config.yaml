# Every setting of this run.
name: photos
seed: 0
device: cpu
threads: auto
precision: fp32
data:
  type: images
  path: /tmp/released.5P7/photos
  val: 0.25
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment:
    shift: {pixels: 1, mode: zero}
    flip: true
  on_error: stop
  size: 6
  channels: 3
model:
- conv: 3
- tanh
- avg_pool: 2
- flatten
- dense: $classes
weights: none
freeze: none
loss: {type: cross_entropy, label_smoothing: 0}
optimizer: {type: sgd, lr: 0.05, momentum: 0.9, nesterov: false, weight_decay: 0, decay: all}
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 2
micro_batch: auto
memory_limit: auto
epochs: 3
validate_every: 1 epochs
monitor: val_loss
early_stop: off
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 2 steps, validate: auto, samples: 1000}
