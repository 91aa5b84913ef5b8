# Trains two small hidden layers on a table of your own.
#     trainer run tabular_mlp data.path=table.csv data.target=COLUMN
# To predict a number rather than a class, add loss=mse.
data: {type: csv}
vars: {width: 32}
model: [dense: $width, relu, dense: $width, relu, dense: $classes]
optimizer: {type: adamw, lr: 1e-2}
schedule: {type: cosine, warmup: 5%}
batch_size: 32
epochs: 30
