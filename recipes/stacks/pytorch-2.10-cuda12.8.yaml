# The last PyTorch wheel in the main index for CUDA 12, and so for drivers before 580.
framework: pytorch
version: 2.10.0
released: 2026-01-21
python: "3.12"
conda:
  # For torch.compile and Triton.
  - gxx=14
  # For NCCL over InfiniBand.
  - rdma-core
wheels:
  - torch==2.10.0
  - numpy
gpu:
  cuda: "12.8"
  cudnn: 9.10.2
  min_capability: "7.0"
  max_capability: "12.0"
  min_driver: 525.60.13
