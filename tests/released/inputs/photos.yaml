data: {type: images, path: photos, size: 6, val: 0.25, augment: [shift: 1, flip]}
model: [conv: 3, tanh, avg_pool: 2, flatten, dense: $classes]
optimizer: {type: sgd, lr: 0.05, momentum: 0.9}
batch_size: 2
epochs: 3
report: {every: 2 steps}
