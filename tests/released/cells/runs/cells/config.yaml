# Every setting of this run.
name: 'cells'
seed: 0
device: auto
threads: auto
precision: fp32
data:
  type: csv
  path: /tmp/recorded/cells.csv
  val: 0.25
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment: none
  on_error: stop
  target: ['kind']
  categorical: ['zip', 'kind']
  header: auto
  separator: 'auto'
  decimal: auto
model:
- dense: $classes
weights: none
freeze: none
loss: {type: cross_entropy, label_smoothing: 0}
optimizer:
  type: adam
  lr: 0.02
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0
  decay: all
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 8
micro_batch: auto
memory_limit: auto
steps: 10
validate_every: 1 epochs
monitor: val_loss
early_stop: off
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 10s, validate: auto, samples: 1000}
