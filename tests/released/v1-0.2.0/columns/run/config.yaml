# Every setting of this run.
name: columns
seed: 0
device: cpu
threads: auto
precision: auto
tune: auto
data:
  type: csv
  path: /tmp/released.Him/table.csv
  val: 0.25
  seed: 3
  group: ['shop']
  limit: all
  shuffle: true
  drop_last: false
  normalize: robust
  augment: none
  on_error: stop
  target: ['kind']
  id: 'id'
  ignore: ['tags', 'note']
  header: auto
  separator: 'auto'
  decimal: auto
model:
- column_embedding: 2
- ensemble:
    members: 2
    layers:
    - member_scale
    - dense: 4
    - tanh
    - dense: $classes
weights: none
freeze: none
loss: {type: cross_entropy, class_weights: balanced, focal: 0, missing: error, label_smoothing: 0}
optimizer: {type: sgd, lr: 0.05, momentum: 0, nesterov: false, weight_decay: 0, decay: all}
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 6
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
