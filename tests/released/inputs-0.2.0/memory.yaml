data: {type: text, path: corpus.txt, context: 4, stateful: true, val: 0.25}
model: [embedding: 4, gru: 4, attention: {heads: 2, causal: true, memory: 6, position: relative}, dense: $classes]
optimizer: {type: sgd, lr: 0.5}
schedule: {type: plateau, patience: 0, factor: 0.5}
monitor: val_accuracy
validate_every: 2 steps
batch_size: 4
epochs: 3
report: {every: 2 steps}
