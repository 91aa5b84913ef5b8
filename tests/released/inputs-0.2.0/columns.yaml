data: {type: csv, path: table.csv, target: kind, id: id, group: shop, ignore: [tags, note], normalize: robust, seed: 3, val: 0.25}
model: [column_embedding: 2, ensemble: {members: 2, layers: [member_scale, dense: 4, tanh, dense: $classes]}]
loss: {type: cross_entropy, class_weights: balanced}
optimizer: {type: sgd, lr: 0.05}
batch_size: 6
epochs: 3
report: {every: 2 steps}
