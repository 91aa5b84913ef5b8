# Every setting of this run.
name: outputs
seed: 0
device: cpu
threads: auto
precision: auto
tune: auto
data:
  type: npy
  path: /tmp/released.Him/games
  val: {path: /tmp/released.Him/held.npz}
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment: none
  on_error: stop
  follow: {keep: 24, reuse: 8}
  inputs: ['left', 'right']
  weight: 'trust'
model:
- dense: {units: 4, name: twin, from: left, as: a}
- dense: {units: 4, share: twin, from: right, as: b}
- multiply:
    from: [a, b]
- dense: 4
- tanh: {as: trunk}
- dense: {units: 3, as: policy}
- dense: {units: 1, from: trunk, as: value}
weights: none
freeze: none
loss: {type: cross_entropy, class_weights: none, focal: 0, missing: error, label_smoothing: 0}
outputs:
  policy:
    target: [visits]
    weight: 1
  value:
    target: [result]
    loss: {type: mse, standardize: true, missing: error}
    weight: 1
optimizer:
  type: muon
  lr: 0.02
  momentum: 0.95
  nesterov: true
  weight_decay: 0
  ns_steps: 5
  rescale: false
  rest:
    type: adamw
    lr: 0.001
    betas: [0.9, 0.999]
    eps: 1.0e-08
    weight_decay: 0.01
    decay: all
schedule: {type: constant, warmup: 0 steps}
ema: off
batch_size: 6
micro_batch: auto
memory_limit: auto
recompute: auto
shard: off
steps: 12
validate_every: 1 epochs
monitor: val_loss
early_stop: off
rank_timeout: 300s
checkpoint: {every: 600s}
report: {every: 2 steps, validate: auto, samples: 1000}
