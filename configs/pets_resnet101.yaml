# Fine-tunes ResNet-101 on breeds of cats and dogs.
# The network has timm's weights, trained on ImageNet.
include: [parts/pets.yaml, parts/resnet.yaml]
weights: {from: 'hf:timm/resnet101.a1h_in1k', skip: [fc]}
freeze: {until: fc, epochs: 2}
model:
  - stem
  - bottleneck_down: {name: layer1.0, width: 64, filters: 256, stride: 1}
  - bottleneck: {name: layer1.1, width: 64, filters: 256, repeat: 2}
  - bottleneck_down: {name: layer2.0, width: 128, filters: 512}
  - bottleneck: {name: layer2.1, width: 128, filters: 512, repeat: 3}
  - bottleneck_down: {name: layer3.0, width: 256, filters: 1024}
  - bottleneck: {name: layer3.1, width: 256, filters: 1024, repeat: 22}
  - bottleneck_down: {name: layer4.0, width: 512, filters: 2048}
  - bottleneck: {name: layer4.1, width: 512, filters: 2048, repeat: 2}
  - global_avg_pool
  - dense: {name: fc, units: $classes, lr_scale: 10}
