# Every setting of this run.
name: 'text'
seed: 0
device: cpu
threads: auto
precision: fp32
data:
  type: text
  path: /tmp/released.5P7/corpus.txt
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
- lstm: {units: 4, weight_dropout: 0.1}
- dense: {units: $classes, tie: embedding1}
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
  clip_norm: 1
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 3
micro_batch: auto
memory_limit: auto
epochs: 3
validate_every: 1 epochs
monitor: val_loss
early_stop: off
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 2 steps, validate: auto, samples: 1000}
