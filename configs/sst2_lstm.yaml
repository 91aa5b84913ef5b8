# Trains an LSTM from nothing to tell a sentence's sentiment.
# Any table with a column of texts will do:
#     trainer run sst2_lstm data.path=train.csv data.text=COLUMN data.target=COLUMN
data: {type: csv, text: sentence, target: sentiment}
model:
  - embedding: {size: 128, dropout: 0.2, init: 0.1}
  - dropout: 0.5
  - lstm: {units: 96, bidirectional: true}
  - global_max_pool
  - dropout: 0.5
  - dense: $classes
optimizer: {type: adamw, lr: 3e-3, clip_norm: 1}
schedule: {type: cosine, warmup: 5%}
monitor: val_accuracy
batch_size: 32
epochs: 5
