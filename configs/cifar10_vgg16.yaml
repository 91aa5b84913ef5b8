# Trains VGG16 with batch norm on CIFAR-10.
# The network is Simonyan and Zisserman's.
data:
  type: cifar10
  augment: [shift: 4, flip]
blocks:
  unit:
    layers:
      - conv: {filters: $filters, kernel: 3, padding: same}
      - relu
      - batch_norm
model:
  - unit: {filters: 64, repeat: 2}
  - max_pool: 2
  - unit: {filters: 128, repeat: 2}
  - max_pool: 2
  - unit: {filters: 256, repeat: 3}
  - max_pool: 2
  - unit: {filters: 512, repeat: 3}
  - max_pool: 2
  - unit: {filters: 512, repeat: 3}
  - max_pool: 2
  - flatten
  - dense: 4096
  - relu
  - dropout: 0.5
  - dense: 4096
  - relu
  - dropout: 0.5
  - dense: $classes
optimizer: {type: adam, lr: 3e-4}
batch_size: 128
epochs: 50
