data: {type: images, path: photos, labels: photos.csv, file: file, target: colour, size: [6, 8], val: 0.25, augment: [resized_crop, mixup: 0.4]}
model: [conv: 2, tanh, global_avg_pool, dense: $classes]
optimizer: {type: sgd, lr: 0.05}
batch_size: 3
epochs: 3
report: {every: 2 steps}
