# Every setting of this run.
name: newest_first
seed: 0
device: auto
threads: auto
precision: fp32
data:
  type: csv
  path: /tmp/recorded/newest_first.csv
  val: 0.25
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment: none
  on_error: stop
  target: ['level']
  id: 'date'
  header: auto
  separator: 'auto'
  decimal: auto
  window: 3
  horizon: 1
  stride: 1
model:
- flatten
- dense: 1
weights: none
freeze: none
loss: {type: mse}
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
