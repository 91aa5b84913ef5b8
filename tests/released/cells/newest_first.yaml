data: {type: csv, path: newest_first.csv, target: level, id: date, window: 3, val: 0.25}
model: [flatten, dense: 1]
loss: mse
optimizer: {type: adam, lr: 0.02}
batch_size: 8
steps: 10
