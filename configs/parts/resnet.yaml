# The blocks of the ResNets (He, Zhang, Ren and Sun), with the tensor names of timm and torchvision.
blocks:
  stem:
    layers:
      - conv: {name: conv1, filters: 64, kernel: 7, stride: 2, padding: 3, bias: false}
      - batch_norm: {name: bn1}
      - relu
      - max_pool: {kernel: 3, stride: 2, padding: 1}
  projection:
    defaults: {stride: 2}
    layers:
      - conv: {name: downsample.0, filters: $filters, kernel: 1, stride: $stride, bias: false}
      - batch_norm: {name: downsample.1}
  basic:
    defaults: {stride: 1, shortcut: []}
    layers:
      - residual:
          body:
            - conv: {name: conv1, filters: $filters, stride: $stride, padding: 1, bias: false}
            - batch_norm: {name: bn1}
            - relu
            - conv: {name: conv2, filters: $filters, padding: 1, bias: false}
            - batch_norm: {name: bn2}
          shortcut: $shortcut
      - relu
  basic_down:
    layers:
      - basic: {filters: $filters, stride: 2, shortcut: [projection: {filters: $filters}]}
  bottleneck:
    defaults: {stride: 1, shortcut: []}
    layers:
      - residual:
          body:
            - conv: {name: conv1, filters: $width, kernel: 1, bias: false}
            - batch_norm: {name: bn1}
            - relu
            - conv: {name: conv2, filters: $width, stride: $stride, padding: 1, bias: false}
            - batch_norm: {name: bn2}
            - relu
            - conv: {name: conv3, filters: $filters, kernel: 1, bias: false}
            - batch_norm: {name: bn3}
          shortcut: $shortcut
      - relu
  bottleneck_down:
    defaults: {stride: 2}
    layers:
      - bottleneck:
          width: $width
          filters: $filters
          stride: $stride
          shortcut: [projection: {filters: $filters, stride: $stride}]
