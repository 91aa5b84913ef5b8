# Every setting of this run.
name: forecast
seed: 0
device: cpu
threads: auto
precision: auto
tune: auto
data:
  type: csv
  path: /tmp/released.Him/series.jsonl
  val: 0.25
  group: ['shop']
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment: none
  on_error: stop
  target: ['sold']
  header: auto
  separator: 'auto'
  decimal: auto
  window: 3
  horizon: 1
  forecast: 2
  stride: 1
  time: 'day'
model:
- gru: 3
- last
- dense: $classes
weights: none
freeze: none
loss: {type: huber, standardize: true, missing: error, delta: 1}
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
