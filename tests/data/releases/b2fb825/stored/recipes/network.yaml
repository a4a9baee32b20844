name: small
title: A small network
aliases: [little]
source: Made up for these tests
input: [3, 12, 12]
batch: 4
loss: softmax-cross-entropy
training:
  optimiser: {type: momentum, rate: 0.05, momentum: 0.8}
  clip_norm: 1
  l2: {"*.kernel": 0.01}
layers:
  - {name: stem, type: conv, channels: 8, kernel: 3, padding: [0, 1], activation: relu}
  - type: repeat
    times: 2
    layers:
      - type: residual
        layers:
          - {type: conv, channels: 8, kernel: 3, padding: 1, bias: false}
          - {type: batch-norm}
  - {type: max-pool, kernel: 2, stride: 2}
  - {type: flatten}
  - {type: dense, units: 10}
