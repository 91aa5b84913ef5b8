# Trains ResNet-18 on CIFAR-10.
# It is the form for small images (He, Zhang, Ren and Sun), with torchvision's tensor names.
data:
  type: cifar10
  augment: [shift: 4, flip]
blocks:
  body:
    defaults: {stride: 1}
    layers:
      - conv: {name: conv1, filters: $filters, stride: $stride, padding: 1, bias: false}
      - batch_norm: {name: bn1}
      - relu
      - conv: {name: conv2, filters: $filters, padding: 1, bias: false}
      - batch_norm: {name: bn2}
  basic:
    layers:
      - residual: {body: [body: {filters: $filters}]}
      - relu
  down:
    layers:
      - residual:
          body: [body: {filters: $filters, stride: 2}]
          shortcut:
            - conv: {name: downsample.0, filters: $filters, kernel: 1, stride: 2, bias: false}
            - batch_norm: {name: downsample.1}
      - relu
model:
  - conv: {name: conv1, filters: 64, padding: 1, bias: false}
  - batch_norm: {name: bn1}
  - relu
  - basic: {name: layer1.0, filters: 64, repeat: 2}
  - down: {name: layer2.0, filters: 128}
  - basic: {name: layer2.1, filters: 128}
  - down: {name: layer3.0, filters: 256}
  - basic: {name: layer3.1, filters: 256}
  - down: {name: layer4.0, filters: 512}
  - basic: {name: layer4.1, filters: 512}
  - global_avg_pool
  - dense: {name: fc, units: $classes}
optimizer: {type: sgd, lr: 0.1, momentum: 0.9, nesterov: true, weight_decay: 5e-4}
schedule: {type: cosine, warmup: 1 epoch}
batch_size: 128
epochs: 30
