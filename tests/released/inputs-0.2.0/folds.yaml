data: {type: csv, path: table.csv, target: kind, id: id, group: shop, ignore: [tags, note]}
model: [dense: $classes]
folds: 2
optimizer: {type: sgd, lr: 0.05}
batch_size: 4
epochs: 3
report: {every: 2 steps}
