data: {type: segmentation, path: photos, masks: masks, size: 6, val: 0.25}
model: [conv: {filters: $classes, kernel: 1}]
optimizer: {type: sgd, lr: 0.02}
batch_size: 2
epochs: 3
