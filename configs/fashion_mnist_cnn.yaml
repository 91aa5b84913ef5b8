# Trains three 5x5 convolutions on Fashion-MNIST.
# They have ELU, batch norm and dropout.
data: {type: fashion_mnist}
blocks:
  unit:
    layers:
      - conv: {filters: $filters, kernel: 5, padding: 2}
      - elu
      - batch_norm
model:
  - unit: {filters: 64}
  - max_pool: {kernel: 3, stride: 2, padding: 2}
  - dropout: 0.25
  - unit: {filters: 128}
  - max_pool: 2
  - dropout: 0.25
  - unit: {filters: 256}
  - max_pool: 2
  - dropout: 0.25
  - flatten
  - dense: 256
  - elu
  - dropout: 0.5
  - dense: $classes
  - softmax
optimizer: {type: adam, lr: 1e-3}
batch_size: 100
epochs: 20
