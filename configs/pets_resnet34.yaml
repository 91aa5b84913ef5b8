# Fine-tunes ResNet-34 on breeds of cats and dogs.
# The network has timm's weights, trained on ImageNet.
include: [parts/pets.yaml, parts/resnet.yaml]
weights: {from: 'hf:timm/resnet34.a1_in1k', skip: [fc]}
freeze: {until: fc, epochs: 2}
model:
  - stem
  - basic: {name: layer1.0, filters: 64, repeat: 3}
  - basic_down: {name: layer2.0, filters: 128}
  - basic: {name: layer2.1, filters: 128, repeat: 3}
  - basic_down: {name: layer3.0, filters: 256}
  - basic: {name: layer3.1, filters: 256, repeat: 5}
  - basic_down: {name: layer4.0, filters: 512}
  - basic: {name: layer4.1, filters: 512, repeat: 2}
  - global_avg_pool
  - dense: {name: fc, units: $classes, lr_scale: 10}
