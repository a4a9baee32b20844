# VGG's configuration A (VGG-11), without dropout.
title: VGG-A
aliases: [VGG (ver.a), VGG-11, OxfordNet]
source: soumith/convnet-benchmarks at b458aab, torch7/imagenet_winners/vgg_a.lua
input: [3, 224, 224]
batch: 64
loss: softmax-cross-entropy
layers:
  - {name: conv1, type: conv, channels: 64, kernel: 3, padding: 1, activation: relu}
  - {name: pool1, type: max-pool, kernel: 2, stride: 2}
  - {name: conv2, type: conv, channels: 128, kernel: 3, padding: 1, activation: relu}
  - {name: pool2, type: max-pool, kernel: 2, stride: 2}
  - {name: conv3a, type: conv, channels: 256, kernel: 3, padding: 1, activation: relu}
  - {name: conv3b, type: conv, channels: 256, kernel: 3, padding: 1, activation: relu}
  - {name: pool3, type: max-pool, kernel: 2, stride: 2}
  - {name: conv4a, type: conv, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {name: conv4b, type: conv, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {name: pool4, type: max-pool, kernel: 2, stride: 2}
  - {name: conv5a, type: conv, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {name: conv5b, type: conv, channels: 512, kernel: 3, padding: 1, activation: relu}
  - {name: pool5, type: max-pool, kernel: 2, stride: 2}
  - {type: flatten}
  - {name: fc6, type: dense, units: 4096, activation: relu}
  - {name: fc7, type: dense, units: 4096, activation: relu}
  - {name: logits, type: dense, units: 1000}
