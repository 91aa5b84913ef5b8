# Fine-tunes ConvNeXt-Tiny on breeds of cats and dogs.
# The network (Liu and others) has timm's weights, trained on ImageNet.
# ConvNeXt-Small has vars.depth=27, and Base has vars.width=128 as well.
include: parts/pets.yaml
weights: {from: 'hf:timm/convnext_tiny.fb_in1k', skip: [head.fc]}
freeze: {until: head.fc, epochs: 2}
vars: {width: 96, depth: 9} # the first stage's channels, and the third's blocks
blocks:
  stage:
    - residual:
        name: blocks.0
        repeat: $blocks
        body:
          - conv: {name: conv_dw, filters: $filters, groups: depthwise, kernel: 7, padding: 3}
          - layer_norm: {name: norm, eps: 1e-6}
          - dense: {name: mlp.fc1, units: $filters * 4, per_pixel: true}
          - gelu
          - dense: {name: mlp.fc2, units: $filters, per_pixel: true}
          - layer_scale: {name: ., init: 1e-6}
  stage_down:
    - layer_norm: {name: downsample.0, eps: 1e-6}
    - conv: {name: downsample.1, filters: $filters, kernel: 2, stride: 2}
    - stage: {filters: $filters, blocks: $blocks}
model:
  - conv: {name: stem.0, filters: $width, kernel: 4, stride: 4}
  - layer_norm: {name: stem.1, eps: 1e-6}
  - stage: {name: stages.0, filters: $width, blocks: 3}
  - stage_down: {name: stages.1, filters: $width * 2, blocks: 3}
  - stage_down: {name: stages.2, filters: $width * 4, blocks: $depth}
  - stage_down: {name: stages.3, filters: $width * 8, blocks: 3}
  - global_avg_pool
  - layer_norm: {name: head.norm, eps: 1e-6}
  - dense: {name: head.fc, units: $classes, lr_scale: 10}
