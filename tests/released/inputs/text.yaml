data: {type: text, path: corpus.txt, context: 4, stateful: true, val: 0.25}
model: [embedding: 4, lstm: {units: 4, weight_dropout: 0.1}, dense: {units: $classes, tie: embedding1}]
optimizer: {type: adam, lr: 0.02, clip_norm: 1}
batch_size: 3
epochs: 3
report: {every: 2 steps}
