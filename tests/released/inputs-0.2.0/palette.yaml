data: {type: segmentation, path: photos, masks: masks, size: [6, 8], val: 0.25, augment: [flip]}
model: [conv: {filters: $classes, kernel: 1}]
optimizer: {type: sgd, lr: 0.05}
batch_size: 3
epochs: 3
report: {every: 2 steps}
