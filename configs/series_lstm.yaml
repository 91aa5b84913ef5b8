# Forecasts a column of a table with an LSTM.
# It looks one row ahead, from the 32 rows before:
#     trainer run series_lstm data.path=readings.csv data.target=COLUMN data.id=DATE_COLUMN
data: {type: csv, window: 32, horizon: 1, val: {last: 0.1}}
vars: {units: 64}
model:
  - lstm: {units: $units, output: last}
  - dense: $classes
loss: mse
optimizer: {type: adamw, lr: 5e-3, clip_norm: 1}
schedule: {type: cosine, warmup: 5%}
batch_size: 64
epochs: 20
