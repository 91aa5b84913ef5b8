data: {type: images, path: photos, size: 4, val: 0.25, on_error: skip}
model: [flatten, dense: $classes]
optimizer: {type: sgd, lr: 0.02}
batch_size: 2
epochs: 3
