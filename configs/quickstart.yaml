# Learns Fashion-MNIST in about a minute on two cores.
data:
  type: fashion_mnist
  val: 0.05
vars: {width: 32}
blocks:
  unit:
    layers:
      - conv: {filters: $filters, padding: same, bias: false}
      - batch_norm
      - relu
model:
  - unit: {filters: $width}
  - max_pool: 2
  - unit: {filters: 64, repeat: 2}
  - max_pool: 2
  - flatten
  - dropout: 0.25
  - dense: 128
  - relu
  - dense: $classes
optimizer: {type: adamw, lr: 3e-3}
schedule: one_cycle
batch_size: 128
epochs: 4
