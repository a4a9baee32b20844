title: Fashion-MNIST
source: dlmarks' own, small enough to learn on one core in under a minute
input: [1, 28, 28]
batch: 128
training:
  optimiser: {type: adam, rate: 0.002}
layers:
  - {name: conv1, type: conv, channels: 16, kernel: 4, stride: 2, padding: 1, activation: relu}
  - {name: conv2, type: conv, channels: 32, kernel: 3, stride: 2, padding: 1, activation: relu}
  - {type: flatten}
  - {name: fc3, type: dense, units: 128, activation: relu}
  - {name: logits, type: dense, units: 10}
