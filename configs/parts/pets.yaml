# What the pets_* classifiers share: the Oxford-IIIT Pet photos, whose names hold the breed, and the recipe.
# The new last layer first learns alone, and then the rest joins it at a tenth of its rate.
data:
  type: images
  source: pets
  label: '(.+)_\d+'
  size: 224
  augment: [resized_crop: 0.35, flip]
  on_error: skip
optimizer: {type: adamw, lr: 5e-4, weight_decay: 0.01, decay: weights}
schedule: one_cycle
batch_size: 32
epochs: 6
