# The single-tower "one weird trick" AlexNet, without dropout or response normalisation.
title: AlexNet
aliases: [AlexNet (OWT), AlexNet (One Weird Trick)]
source: soumith/convnet-benchmarks at b458aab, torch7/imagenet_winners/alexnet.lua
input: [3, 224, 224]
batch: 128
loss: softmax-cross-entropy
layers:
  - {name: conv1, type: conv, channels: 64, kernel: 11, stride: 4, padding: 2, activation: relu}
  - {name: pool1, type: max-pool, kernel: 3, stride: 2}
  - {name: conv2, type: conv, channels: 192, kernel: 5, padding: 2, activation: relu}
  - {name: pool2, type: max-pool, kernel: 3, stride: 2}
  - {name: conv3, type: conv, channels: 384, kernel: 3, padding: 1, activation: relu}
  - {name: conv4, type: conv, channels: 256, kernel: 3, padding: 1, activation: relu}
  - {name: conv5, type: conv, channels: 256, kernel: 3, padding: 1, activation: relu}
  - {name: pool5, type: max-pool, kernel: 3, stride: 2}
  - {type: flatten}
  - {name: fc6, type: dense, units: 4096, activation: relu}
  - {name: fc7, type: dense, units: 4096, activation: relu}
  - {name: logits, type: dense, units: 1000}
