# Fine-tunes DistilBERT to tell a sentence's sentiment.
# Any table with a column of texts will do:
#     trainer run sst2_distilbert data.path=train.csv data.text=COLUMN data.target=COLUMN
data: {type: csv, text: sentence, target: sentiment}
model: auto
weights: hf:distilbert/distilbert-base-uncased
optimizer: {type: adamw, lr: 4e-5, weight_decay: 0.01, decay: weights, clip_norm: 1}
schedule: {type: linear, warmup: 10%}
monitor: val_accuracy
batch_size: 32
epochs: 2
