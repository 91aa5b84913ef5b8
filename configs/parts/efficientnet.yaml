# EfficientNet B0 to B7 (Tan and Le) without the classifier, with timm's tensor names. The results c3, c4 and c5 have
# strides of 8, 16 and 32.
vars:
  variant: b0
  # The channels of the stem and of the seven stages, and the blocks in each stage.
  variants:
    b0: {widths: [32, 16, 24, 40, 80, 112, 192, 320], depths: [1, 2, 2, 3, 3, 4, 1], style: pytorch}
    b1: {widths: [32, 16, 24, 40, 80, 112, 192, 320], depths: [2, 3, 3, 4, 4, 5, 2], style: pytorch}
    b2: {widths: [32, 16, 24, 48, 88, 120, 208, 352], depths: [2, 3, 3, 4, 4, 5, 2], style: pytorch}
    b3: {widths: [40, 24, 32, 48, 96, 136, 232, 384], depths: [2, 3, 3, 5, 5, 6, 2], style: pytorch}
    b4: {widths: [48, 24, 32, 56, 112, 160, 272, 448], depths: [2, 4, 4, 6, 6, 8, 2], style: pytorch}
    b5: {widths: [48, 24, 40, 64, 128, 176, 304, 512], depths: [3, 5, 5, 7, 7, 9, 3], style: tensorflow}
    b6: {widths: [56, 32, 40, 72, 144, 200, 344, 576], depths: [3, 6, 6, 8, 8, 11, 3], style: tensorflow}
    b7: {widths: [64, 32, 48, 80, 160, 224, 384, 640], depths: [4, 7, 7, 10, 10, 13, 4], style: tensorflow}
  widths: $variants.$variant.widths
  depths: $variants.$variant.depths
  # Weights whose names start with tf_ need TensorFlow's style. The paddings are by kernel.
  style: $variants.$variant.style
  styles:
    pytorch: {eps: 1e-5, paddings: {3: 1, 5: 2}}
    tensorflow: {eps: 1e-3, paddings: {3: same, 5: same}}
  eps: $styles.$style.eps
  paddings: $styles.$style.paddings
blocks:
  gated_depthwise:
    - conv:
        {name: conv_dw, filters: $width, groups: depthwise, kernel: $kernel, stride: $stride,
         padding: $paddings.$kernel, bias: false}
    - batch_norm: {name: $norm, eps: $eps}
    - silu
    - multiply:
        name: se
        branches:
          - []
          - - global_avg_pool
            - conv: {name: conv_reduce, filters: $inputs / 4, kernel: 1}
            - silu
            - conv: {name: conv_expand, filters: $width, kernel: 1}
            - sigmoid
  unexpanded:
    - gated_depthwise: {inputs: $inputs, width: $inputs, kernel: 3, stride: 1, norm: bn1}
    - conv: {name: conv_pw, filters: $widths.1, kernel: 1, bias: false}
    - batch_norm: {name: bn2, eps: $eps}
  mbconv:
    - conv: {name: conv_pw, filters: $inputs * 6, kernel: 1, bias: false}
    - batch_norm: {name: bn1, eps: $eps}
    - silu
    - gated_depthwise: {inputs: $inputs, width: $inputs * 6, kernel: $kernel, stride: $stride, norm: bn2}
    - conv: {name: conv_pwl, filters: $filters, kernel: 1, bias: false}
    - batch_norm: {name: bn3, eps: $eps}
  stage:
    defaults: {next: $index + 1, filters: $widths.$next}
    layers:
      - mbconv: {name: '0', inputs: $widths.$index, filters: $filters, kernel: $kernel, stride: $stride}
      - residual:
          name: '1'
          repeat: $depths.$index - 1
          body: [mbconv: {inputs: $filters, filters: $filters, kernel: $kernel, stride: 1}]
  efficientnet:
    - conv: {name: conv_stem, filters: $widths.0, stride: 2, padding: $paddings.3, bias: false}
    - batch_norm: {name: bn1, eps: $eps}
    - silu
    - unexpanded: {name: blocks.0.0, inputs: $widths.0}
    - residual: {name: blocks.0.1, repeat: $depths.0 - 1, body: [unexpanded: {inputs: $widths.1}]}
    - stage: {name: blocks.1, index: 1, kernel: 3, stride: 2}
    - stage: {name: blocks.2, index: 2, kernel: 5, stride: 2, as: c3}
    - stage: {name: blocks.3, index: 3, kernel: 3, stride: 2}
    - stage: {name: blocks.4, index: 4, kernel: 5, stride: 1, as: c4}
    - stage: {name: blocks.5, index: 5, kernel: 5, stride: 2}
    - stage: {name: blocks.6, index: 6, kernel: 3, stride: 1, as: c5}
