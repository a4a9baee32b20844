# CUDA 13 has no code for GPUs before Turing, whatever the driver.
framework: pytorch
version: 2.16.0
released: 2026-12-17
python: "3.12"
conda:
  # For torch.compile and Triton.
  - gxx=14
  # For NCCL over InfiniBand.
  - rdma-core
wheels:
  - torch==2.16.0
  - numpy
gpu:
  cuda: "13.2"
  cudnn: 9.28.1
  min_capability: "7.5"
  max_capability: "12.0"
  min_driver: 580.65.06
