title: Forward and backward pass of four ImageNet networks
source: >-
  John Murphy (Microway), "Deep Learning Benchmarks of NVIDIA Tesla P100 PCIe, Tesla K80,
  and Tesla M40 GPUs"
step: forward-backward
frameworks: [pytorch, tensorflow, jax]
workloads:
  - {network: alexnet, batches: [128]}
  - {network: overfeat, batches: [128]}
  - {network: googlenet, batches: [128]}
  - {network: vgg-a, batches: [64]}
