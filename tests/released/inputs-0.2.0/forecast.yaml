data: {type: csv, path: series.jsonl, target: sold, time: day, group: shop, window: 3, forecast: 2, val: 0.25}
model: [gru: 3, last, dense: $classes]
loss: huber
optimizer: {type: sgd, lr: 0.05}
batch_size: 3
epochs: 3
report: {every: 2 steps}
