data: {type: segmentation, path: photos, masks: masks, size: 6, val: 0, augment: [resized_crop: 0.3, shift: 2, flip]}
model: [conv: {filters: $classes, kernel: 1}]
optimizer: {type: sgd, lr: 0.02}
batch_size: 4
epochs: 3
