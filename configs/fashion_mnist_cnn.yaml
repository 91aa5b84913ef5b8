# Three 5x5 convolutions with ELU, batch norm and dropout, on Fashion-MNIST.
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
