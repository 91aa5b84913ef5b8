# Every setting of this run.
name: 'mixed'
seed: 0
device: cpu
threads: auto
precision: auto
tune: auto
data:
  type: images
  path: /tmp/released.Him/photos
  val: 0.25
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment:
    resized_crop: {min_area: 0.08}
    mixup: 0.4
  on_error: stop
  size: [6, 8]
  channels: 3
  resize: auto
  background: auto
  range: auto
  frames: auto
  labels: /tmp/released.Him/photos.csv
  file: 'file'
  target: [colour]
  header: auto
  separator: 'auto'
  decimal: auto
model:
- conv: 2
- tanh
- global_avg_pool
- dense: $classes
weights: none
freeze: none
loss: {type: cross_entropy, class_weights: none, focal: 0, missing: error, label_smoothing: 0}
optimizer: {type: sgd, lr: 0.05, momentum: 0, nesterov: false, weight_decay: 0, decay: all}
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 3
micro_batch: auto
memory_limit: auto
recompute: auto
shard: off
epochs: 3
validate_every: 1 epochs
monitor: val_loss
early_stop: off
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 2 steps, validate: auto, samples: 1000}
