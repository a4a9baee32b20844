# Overfeat's "fast" model, without dropout.
title: Overfeat
aliases: [Overfeat (fast)]
source: soumith/convnet-benchmarks at b458aab, torch7/imagenet_winners/overfeat.lua
input: [3, 231, 231]
batch: 128
loss: softmax-cross-entropy
layers:
  - {name: conv1, type: conv, channels: 96, kernel: 11, stride: 4, activation: relu}
  - {name: pool1, type: max-pool, kernel: 2, stride: 2}
  - {name: conv2, type: conv, channels: 256, kernel: 5, activation: relu}
  - {name: pool2, type: max-pool, kernel: 2, stride: 2}
  - {name: conv3, type: conv, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {name: conv4, type: conv, channels: 1024, kernel: 3, padding: 1, activation: relu}
  - {name: conv5, type: conv, channels: 1024, kernel: 3, padding: 1, activation: relu}
  - {name: pool5, type: max-pool, kernel: 2, stride: 2}
  - {type: flatten}
  - {name: fc6, type: dense, units: 3072, activation: relu}
  - {name: fc7, type: dense, units: 4096, activation: relu}
  - {name: logits, type: dense, units: 1000}
