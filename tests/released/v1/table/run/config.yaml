# Every setting of this run.
name: 'table'
seed: 0
device: cpu
threads: auto
precision: fp32
data:
  type: csv
  path: /tmp/released.v4a/table.csv
  val: 0.25
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment: none
  on_error: stop
  target: ['kind']
  id: 'id'
  header: auto
  separator: 'auto'
  decimal: auto
model:
- dense: {units: 4, bias: false}
- batch_norm
- relu
- dropout: 0.1
- dense: $classes
weights: none
freeze: none
loss: {type: cross_entropy, label_smoothing: 0}
optimizer:
  type: adamw
  lr: 0.02
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0.01
  decay: all
schedule: {type: cosine, warmup: 2 steps, min_lr: 0}
ema: 0.5
batch_size: 6
micro_batch: auto
memory_limit: auto
epochs: 3
validate_every: 1 epochs
monitor: val_loss
early_stop: {patience: 5, min_delta: 0}
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 2 steps, validate: auto, samples: 1000}
