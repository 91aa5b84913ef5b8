# Every setting of this run.
name: 'boxes'
seed: 0
device: cpu
threads: auto
precision: auto
tune: auto
data:
  type: detection
  path: /tmp/released.Him/photos
  val: 0.25
  limit: all
  shuffle: true
  drop_last: false
  normalize: auto
  augment: {flip: true}
  on_error: stop
  boxes: /tmp/released.Him/boxes.json
  size: [12, 16]
  channels: 3
  background: auto
  range: auto
  frames: auto
model:
- conv: {filters: 4, kernel: 4, stride: 4}
- tanh: {as: map}
- detection_head:
    from: [map]
    anchor_size: 2
    scales: 1
    ratios: [1]
weights: none
freeze: none
loss:
  type: detection
  focal: 2
  alpha: 0.25
  delta: 0.1
  box_weight: 1
  match: 0.5
  ignore: 0.4
  nms: 0.5
  max_boxes: 100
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
