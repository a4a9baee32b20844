# GoogLeNet v1 without auxiliary classifiers. Unlike the source, it has no ReLU on the logits.
title: GoogLeNet
aliases: [GoogLeNet v1, Inception v1]
source: soumith/convnet-benchmarks at b458aab, torch7/imagenet_winners/googlenet.lua
input: [3, 224, 224]
batch: 128
loss: softmax-cross-entropy
layers:
  - {name: conv1, type: conv, channels: 64, kernel: 7, stride: 2, padding: 3, activation: relu}
  - {name: pool1, type: max-pool, kernel: 3, stride: 2, padding: 1}
  - {name: conv2-reduce, type: conv, channels: 64, kernel: 1, activation: relu}
  - {name: conv2, type: conv, channels: 192, kernel: 3, padding: 1, activation: relu}
  - {name: pool2, type: max-pool, kernel: 3, stride: 2, padding: 1}
  - name: inception3a
    type: concat
    branches:
      - - {type: conv, channels: 64, kernel: 1, activation: relu}
      - - {type: conv, channels: 96, kernel: 1, activation: relu}
        - {type: conv, channels: 128, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 16, kernel: 1, activation: relu}
        - {type: conv, channels: 32, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 32, kernel: 1, activation: relu}
  - name: inception3b
    type: concat
    branches:
      - - {type: conv, channels: 128, kernel: 1, activation: relu}
      - - {type: conv, channels: 128, kernel: 1, activation: relu}
        - {type: conv, channels: 192, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 32, kernel: 1, activation: relu}
        - {type: conv, channels: 96, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 64, kernel: 1, activation: relu}
  - {name: pool3, type: max-pool, kernel: 3, stride: 2, padding: 1}
  - name: inception4a
    type: concat
    branches:
      - - {type: conv, channels: 192, kernel: 1, activation: relu}
      - - {type: conv, channels: 96, kernel: 1, activation: relu}
        - {type: conv, channels: 208, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 16, kernel: 1, activation: relu}
        - {type: conv, channels: 48, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 64, kernel: 1, activation: relu}
  - name: inception4b
    type: concat
    branches:
      - - {type: conv, channels: 160, kernel: 1, activation: relu}
      - - {type: conv, channels: 112, kernel: 1, activation: relu}
        - {type: conv, channels: 224, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 24, kernel: 1, activation: relu}
        - {type: conv, channels: 64, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 64, kernel: 1, activation: relu}
  - name: inception4c
    type: concat
    branches:
      - - {type: conv, channels: 128, kernel: 1, activation: relu}
      - - {type: conv, channels: 128, kernel: 1, activation: relu}
        - {type: conv, channels: 256, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 24, kernel: 1, activation: relu}
        - {type: conv, channels: 64, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 64, kernel: 1, activation: relu}
  - name: inception4d
    type: concat
    branches:
      - - {type: conv, channels: 112, kernel: 1, activation: relu}
      - - {type: conv, channels: 144, kernel: 1, activation: relu}
        - {type: conv, channels: 288, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 32, kernel: 1, activation: relu}
        - {type: conv, channels: 64, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 64, kernel: 1, activation: relu}
  - name: inception4e
    type: concat
    branches:
      - - {type: conv, channels: 256, kernel: 1, activation: relu}
      - - {type: conv, channels: 160, kernel: 1, activation: relu}
        - {type: conv, channels: 320, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 32, kernel: 1, activation: relu}
        - {type: conv, channels: 128, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 128, kernel: 1, activation: relu}
  - {name: pool4, type: max-pool, kernel: 3, stride: 2, padding: 1}
  - name: inception5a
    type: concat
    branches:
      - - {type: conv, channels: 256, kernel: 1, activation: relu}
      - - {type: conv, channels: 160, kernel: 1, activation: relu}
        - {type: conv, channels: 320, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 32, kernel: 1, activation: relu}
        - {type: conv, channels: 128, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 128, kernel: 1, activation: relu}
  - name: inception5b
    type: concat
    branches:
      - - {type: conv, channels: 384, kernel: 1, activation: relu}
      - - {type: conv, channels: 192, kernel: 1, activation: relu}
        - {type: conv, channels: 384, kernel: 3, padding: 1, activation: relu}
      - - {type: conv, channels: 48, kernel: 1, activation: relu}
        - {type: conv, channels: 128, kernel: 5, padding: 2, activation: relu}
      - - {type: max-pool, kernel: 3, stride: 1, padding: 1}
        - {type: conv, channels: 128, kernel: 1, activation: relu}
  - {name: pool5, type: average-pool, kernel: 7, stride: 1}
  - {type: flatten}
  - {name: logits, type: dense, units: 1000}
