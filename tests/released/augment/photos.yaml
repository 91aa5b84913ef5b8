data: {type: images, path: photos, size: 4, val: 0, augment: [resized_crop, shift: 1, flip, cutout: 2]}
model: [flatten, dense: $classes]
optimizer: {type: sgd, lr: 0.02}
batch_size: 4
epochs: 3
