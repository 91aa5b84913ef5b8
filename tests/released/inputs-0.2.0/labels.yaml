data: {type: csv, path: table.csv, target: tags, label_separator: space, id: id, text: note, tokens: {punctuation: true}, context: 4, val: 0.25}
model:
  - embedding: {size: 3, from: text}
  - global_avg_pool: {as: words}
  - concat: {from: [words, columns]}
  - dense: $classes
loss: binary_cross_entropy
optimizer: {type: sgd, lr: 0.05}
batch_size: 6
epochs: 3
report: {every: 2 steps}
