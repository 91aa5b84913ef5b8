data: {type: segmentation, path: photos, masks: masks, size: 4, val: 0.25, on_error: skip}
model: [conv: {filters: $classes, kernel: 1}]
optimizer: {type: sgd, lr: 0.02}
batch_size: 2
epochs: 3
