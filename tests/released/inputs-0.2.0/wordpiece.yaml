data: {type: csv, path: table.csv, target: kind, text: note, context: 8, val: 0.25}
model: auto
weights: distilbert
optimizer: {type: sgd, lr: 0.05}
batch_size: 6
epochs: 3
report: {every: 2 steps}
