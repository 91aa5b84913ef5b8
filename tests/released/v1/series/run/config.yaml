# Every setting of this run.
name: series
seed: 0
device: cpu
threads: auto
precision: fp32
data:
  type: csv
  path: /tmp/released.5P7/table.csv
  val: {last: 0.25}
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment: none
  on_error: stop
  target: ['size']
  ignore: ['id', weight]
  header: auto
  separator: 'auto'
  decimal: auto
  window: 3
  horizon: 1
  stride: 1
model:
- dense: 4
- position_embedding
- attention: 2
- layer_norm
- last
- dense: $classes
weights: none
freeze: none
loss: {type: mse}
optimizer:
  type: rmsprop
  lr: 0.01
  momentum: 0.5
  alpha: 0.99
  eps: 1.0e-08
  weight_decay: 0
  decay: all
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 6
micro_batch: auto
memory_limit: auto
epochs: 3
validate_every: 1 epochs
monitor: val_loss
early_stop: off
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 2 steps, validate: auto, samples: 1000}
