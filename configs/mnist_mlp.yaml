# Trains one small hidden layer on MNIST.
data: {type: mnist}
model: [flatten, dense: 32, relu, dense: $classes]
optimizer: {type: adam, lr: 3e-4}
batch_size: 1024
epochs: 100
