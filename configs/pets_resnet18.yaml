# Fine-tunes ResNet-18 on breeds of cats and dogs.
# The network has timm's weights, trained on ImageNet.
# For photos of your own, with a folder for each class:
#     trainer run pets_resnet18 data.path=photos data.label=none
include: [parts/pets.yaml, parts/resnet.yaml]
weights: {from: 'hf:timm/resnet18.a1_in1k', skip: [fc]}
freeze: {until: fc, epochs: 2}
model:
  - stem
  - basic: {name: layer1.0, filters: 64, repeat: 2}
  - basic_down: {name: layer2.0, filters: 128}
  - basic: {name: layer2.1, filters: 128}
  - basic_down: {name: layer3.0, filters: 256}
  - basic: {name: layer3.1, filters: 256}
  - basic_down: {name: layer4.0, filters: 512}
  - basic: {name: layer4.1, filters: 512}
  - global_avg_pool
  - dense: {name: fc, units: $classes, lr_scale: 10}
