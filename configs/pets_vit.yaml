# Fine-tunes a Vision Transformer on breeds of cats and dogs.
# For photos of your own, with a folder for each class:
#     trainer run pets_vit data.path=photos data.label=none
# weights=hf:facebook/dinov2-small takes a third of the time.
include: parts/pets.yaml
model: auto
weights: hf:google/vit-base-patch16-224
freeze: {until: classifier, epochs: 1}
vars: {head_lr_scale: 100}
optimizer: {type: adamw, lr: 2e-5, weight_decay: 0.01, decay: weights, clip_norm: 1}
epochs: 3
