# Fine-tunes MobileNetV3-Large on breeds of cats and dogs.
# The network (Howard and others) has timm's weights, trained on ImageNet.
include: parts/pets.yaml
weights: {from: 'hf:timm/mobilenetv3_large_100.ra_in1k', skip: [classifier]}
freeze: {until: classifier, epochs: 2}
blocks:
  squeeze_excite:
    layers:
      - multiply:
          name: se
          branches:
            - []
            - - global_avg_pool
              - conv: {name: conv_reduce, filters: $squeezed, kernel: 1}
              - relu
              - conv: {name: conv_expand, filters: $width, kernel: 1}
              - hardsigmoid
  inverted:
    defaults: {kernel: 3, padding: 1, stride: 1, activation: [hardswish], gate: []}
    layers:
      - conv: {name: conv_pw, filters: $width, kernel: 1, bias: false}
      - batch_norm: {name: bn1}
      - $activation
      - conv:
          {name: conv_dw, filters: $width, groups: depthwise, kernel: $kernel, stride: $stride, padding: $padding,
           bias: false}
      - batch_norm: {name: bn2}
      - $activation
      - $gate
      - conv: {name: conv_pwl, filters: $filters, kernel: 1, bias: false}
      - batch_norm: {name: bn3}
  gated:
    defaults: {kernel: 5, padding: 2, stride: 1, activation: [hardswish]}
    layers:
      - inverted:
          {width: $width, filters: $filters, kernel: $kernel, padding: $padding, stride: $stride,
           activation: $activation, gate: [squeeze_excite: {squeezed: $squeezed, width: $width}]}
model:
  - conv: {name: conv_stem, filters: 16, stride: 2, padding: 1, bias: false}
  - batch_norm: {name: bn1}
  - hardswish
  - residual:
      name: blocks.0.0
      body:
        - conv: {name: conv_dw, filters: 16, groups: depthwise, padding: 1, bias: false}
        - batch_norm: {name: bn1}
        - relu
        - conv: {name: conv_pw, filters: 16, kernel: 1, bias: false}
        - batch_norm: {name: bn2}
  - inverted: {name: blocks.1.0, width: 64, filters: 24, stride: 2, activation: [relu]}
  - residual: {name: blocks.1.1, body: [inverted: {width: 72, filters: 24, activation: [relu]}]}
  - gated: {name: blocks.2.0, width: 72, squeezed: 24, filters: 40, stride: 2, activation: [relu]}
  - residual:
      {name: blocks.2.1, repeat: 2, body: [gated: {width: 120, squeezed: 32, filters: 40, activation: [relu]}]}
  - inverted: {name: blocks.3.0, width: 240, filters: 80, stride: 2}
  - residual: {name: blocks.3.1, body: [inverted: {width: 200, filters: 80}]}
  - residual: {name: blocks.3.2, repeat: 2, body: [inverted: {width: 184, filters: 80}]}
  - gated: {name: blocks.4.0, width: 480, squeezed: 120, filters: 112, kernel: 3, padding: 1}
  - residual: {name: blocks.4.1, body: [gated: {width: 672, squeezed: 168, filters: 112, kernel: 3, padding: 1}]}
  - gated: {name: blocks.5.0, width: 672, squeezed: 168, filters: 160, stride: 2}
  - residual: {name: blocks.5.1, repeat: 2, body: [gated: {width: 960, squeezed: 240, filters: 160}]}
  - conv: {name: blocks.6.0.conv, filters: 960, kernel: 1, bias: false}
  - batch_norm: {name: blocks.6.0.bn1}
  - hardswish
  - global_avg_pool
  - conv: {name: conv_head, filters: 1280, kernel: 1}
  - hardswish
  - dense: {name: classifier, units: $classes, lr_scale: 10}
