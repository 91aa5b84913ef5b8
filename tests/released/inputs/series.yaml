data: {type: csv, path: table.csv, target: size, ignore: [id, weight], window: 3, val: {last: 0.25}}
model: [dense: 4, position_embedding, attention: 2, layer_norm, last, dense: $classes]
loss: mse
optimizer: {type: rmsprop, lr: 0.01, momentum: 0.5}
batch_size: 6
epochs: 3
report: {every: 2 steps}
