# Every setting of this run.
name: 'bpe'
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
  tokens: pretrained
  context: 6
  stateful: false
model: auto
weights: {from: /tmp/released.Him/gpt2}
freeze: none
loss: {type: cross_entropy, class_weights: none, focal: 0, missing: error, label_smoothing: 0}
optimizer: {type: sgd, lr: 0.05, momentum: 0, nesterov: false, weight_decay: 0, decay: all}
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 4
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
