# Every setting of this run.
name: memory
seed: 0
device: cpu
threads: auto
precision: auto
tune: auto
data:
  type: text
  path: /tmp/released.Him/corpus.txt
  val: 0.25
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment: none
  on_error: stop
  tokens: word
  context: 4
  vocabulary: 30000
  stateful: true
model:
- embedding: 4
- gru: 4
- attention: {heads: 2, causal: true, memory: 6, position: relative}
- dense: $classes
weights: none
freeze: none
loss: {type: cross_entropy, class_weights: none, focal: 0, missing: error, label_smoothing: 0}
optimizer: {type: sgd, lr: 0.5, momentum: 0, nesterov: false, weight_decay: 0, decay: all}
schedule: {type: plateau, warmup: 0 steps, factor: 0.5, patience: 0, min_lr: 0}
ema: off
batch_size: 4
micro_batch: auto
memory_limit: auto
recompute: auto
shard: off
epochs: 3
validate_every: 2 steps
monitor: val_accuracy
early_stop: off
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 2 steps, validate: auto, samples: 1000}
