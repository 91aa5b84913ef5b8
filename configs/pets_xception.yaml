# Fine-tunes Xception on breeds of cats and dogs.
# The network (Chollet) has timm's weights, trained on ImageNet.
include: parts/pets.yaml
weights: {from: 'hf:timm/legacy_xception.tf_in1k', skip: [fc]}
freeze: {until: fc, epochs: 2}
blocks:
  separable:
    - conv: {name: conv1, filters: $inputs, groups: depthwise, padding: 1, bias: false}
    - conv: {name: pointwise, filters: $filters, kernel: 1, bias: false}
  # timm numbers a block's layers with their ReLUs, and the first block starts without one.
  down:
    defaults: {width: $filters, start: [relu], names: [rep.1, rep.2, rep.4, rep.5]}
    layers:
      - residual:
          body:
            - $start
            - separable: {name: $names.0, inputs: $inputs, filters: $width}
            - batch_norm: {name: $names.1}
            - relu
            - separable: {name: $names.2, inputs: $width, filters: $filters}
            - batch_norm: {name: $names.3}
            - max_pool: {kernel: 3, stride: 2, padding: 1}
          shortcut:
            - conv: {name: skip, filters: $filters, kernel: 1, stride: 2, bias: false}
            - batch_norm: {name: skipbn}
  middle:
    - residual:
        - relu
        - separable: {name: rep.1, inputs: 728, filters: 728}
        - batch_norm: {name: rep.2}
        - relu
        - separable: {name: rep.4, inputs: 728, filters: 728}
        - batch_norm: {name: rep.5}
        - relu
        - separable: {name: rep.7, inputs: 728, filters: 728}
        - batch_norm: {name: rep.8}
model:
  - conv: {name: conv1, filters: 32, stride: 2, bias: false}
  - batch_norm: {name: bn1}
  - relu
  - conv: {name: conv2, filters: 64, bias: false}
  - batch_norm: {name: bn2}
  - relu
  - down: {name: block1, inputs: 64, filters: 128, start: [], names: [rep.0, rep.1, rep.3, rep.4]}
  - down: {name: block2, inputs: 128, filters: 256}
  - down: {name: block3, inputs: 256, filters: 728}
  - middle: {name: block4, repeat: 8}
  - down: {name: block12, inputs: 728, width: 728, filters: 1024}
  - separable: {name: conv3, inputs: 1024, filters: 1536}
  - batch_norm: {name: bn3}
  - relu
  - separable: {name: conv4, inputs: 1536, filters: 2048}
  - batch_norm: {name: bn4}
  - relu
  - global_avg_pool
  - dense: {name: fc, units: $classes, lr_scale: 10}
