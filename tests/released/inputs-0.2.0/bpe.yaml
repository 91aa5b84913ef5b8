data: {type: text, path: corpus.txt, context: 6, val: 0.25}
model: auto
weights: gpt2
optimizer: {type: sgd, lr: 0.05}
batch_size: 4
epochs: 3
report: {every: 2 steps}
