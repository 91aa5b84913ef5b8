# Trains a small network from nothing on photos of your own.
# Each class has a folder:
#     trainer run images_cnn data.path=photos
data:
  type: images
  size: 64
  augment: [resized_crop: 0.5, flip]
vars: {width: 32}
blocks:
  stage:
    layers:
      - conv: {filters: $filters, padding: same, bias: false}
      - batch_norm
      - relu
model:
  - stage: {filters: $width}
  - max_pool: 2
  - stage: {filters: 64}
  - max_pool: 2
  - stage: {filters: 128}
  - max_pool: 2
  - stage: {filters: 128}
  - global_avg_pool
  - dropout: 0.2
  - dense: $classes
optimizer: {type: adamw, lr: 3e-3, weight_decay: 0.05}
schedule: one_cycle
batch_size: 32
epochs: 30
