data: {type: csv, path: table.csv, target: kind, id: id, val: 0.25}
# A bias before batch_norm has a gradient of pure rounding, which Adam would blow up differently on each CPU.
model: [dense: {units: 4, bias: false}, batch_norm, relu, dropout: 0.1, dense: $classes]
optimizer: {type: adamw, lr: 0.02}
schedule: {type: cosine, warmup: 2 steps}
ema: 0.5
early_stop: {patience: 5}
batch_size: 6
epochs: 3
report: {every: 2 steps}
