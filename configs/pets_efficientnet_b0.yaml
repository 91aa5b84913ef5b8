# Fine-tunes EfficientNet-B0 on breeds of cats and dogs.
# The network has timm's weights, trained on ImageNet. For a larger one:
#   trainer run pets_efficientnet_b0 vars.variant=b3 weights.from=hf:timm/efficientnet_b3.ra2_in1k data.size=288
include: [parts/pets.yaml, parts/efficientnet.yaml]
weights: {from: 'hf:timm/efficientnet_b0.ra_in1k', skip: [classifier]}
freeze: {until: classifier, epochs: 2}
model:
  - efficientnet
  - conv: {name: conv_head, filters: $widths.7 * 4, kernel: 1, bias: false}
  - batch_norm: {name: bn2, eps: $eps}
  - silu
  - global_avg_pool
  - dense: {name: classifier, units: $classes, lr_scale: 10}
