# Trains an ensemble on a table of your own, and needs no tuning.
#     trainer run tabular data.path=table.csv data.target=COLUMN
# To predict a number rather than a class, add loss=mse. For a surer score and a better model, add folds=5.
data: {type: csv, normalize: robust, val: {fraction: 0.1, most: 20000}}
vars: {width: 128}
blocks:
  hidden: [member_scale, dense: $width, relu, dropout: 0.1]
model:
  - column_embedding: 8
  - flatten # the rows of a series' window
  - ensemble:
      members: 16
      layers: [hidden: {repeat: 2}, member_scale, dense: $classes]
optimizer: {type: adamw, lr: 3e-3, weight_decay: 0.01}
schedule: {type: constant, warmup: 1%}
ema: 0.995
batch_size: 256
epochs: auto
validate_every: 1%
early_stop: 20
