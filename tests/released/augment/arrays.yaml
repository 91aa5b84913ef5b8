data:
  type: npy
  path: x.npy
  labels: y.npy
  val: 0
  augment: [resized_crop, shift: {pixels: 2, mode: reflect}, flip: alternate, cutout: 3]
model: [flatten, dense: $classes]
optimizer: {type: sgd, lr: 0.02}
batch_size: 4
epochs: 3
