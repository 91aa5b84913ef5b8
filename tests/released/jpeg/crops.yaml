data: {type: images, path: photos, size: 6, val: photos, augment: [resized_crop]}
model: [flatten, dense: $classes]
optimizer: {type: sgd, lr: 0.02}
batch_size: 2
epochs: 3
