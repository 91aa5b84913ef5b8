data: {type: images, path: photos, size: 6, val: 0.25}
model: [flatten, dense: $classes]
optimizer: {type: sgd, lr: 0.02}
batch_size: 2
epochs: 3
