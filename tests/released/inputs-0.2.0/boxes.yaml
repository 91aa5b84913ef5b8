data: {type: detection, path: photos, boxes: boxes.json, size: [12, 16], val: 0.25, augment: [flip]}
model:
  - conv: {filters: 4, kernel: 4, stride: 4}
  - tanh: {as: map}
  - detection_head: {from: [map], anchor_size: 2, scales: 1, ratios: [1]}
loss: detection
optimizer: {type: sgd, lr: 0.05}
batch_size: 3
epochs: 3
report: {every: 2 steps}
