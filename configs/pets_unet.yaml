# Trains a small U-Net to outline pets in photos.
# It learns, from nothing, which pixels are pet, background and edge.
data:
  type: segmentation
  source: pets
  size: 64
  augment: [resized_crop: 0.5, flip]
  on_error: skip
blocks:
  pair:
    layers:
      - conv: {filters: $filters, padding: same, bias: false}
      - batch_norm
      - relu
      - conv: {filters: $filters, padding: same, bias: false}
      - batch_norm
      - relu
  # Works at one size, and joins what `inner` finds at half of it.
  level:
    layers:
      - pair: {filters: $filters}
      - concat:
          - []
          - [max_pool: 2, $inner, conv_transpose: {filters: $filters, kernel: 2, stride: 2}]
      - pair: {filters: $filters}
model:
  - level:
      filters: 16
      inner:
        - level:
            filters: 32
            inner:
              - level:
                  filters: 64
                  inner: [level: {filters: 96, inner: [pair: {filters: 128}]}]
  - conv: {filters: $classes, kernel: 1}
optimizer: {type: adamw, lr: 4e-3, weight_decay: 0.05}
schedule: one_cycle
monitor: val_miou
batch_size: 12
epochs: 40
