data: {type: csv, path: cells.csv, target: kind, categorical: [zip, kind], val: 0.25}
model: [dense: $classes]
optimizer: {type: adam, lr: 0.02}
batch_size: 8
steps: 10
