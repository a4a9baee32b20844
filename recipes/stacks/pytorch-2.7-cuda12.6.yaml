# The last PyTorch wheel in the main index with code for Maxwell and Pascal. It holds no PTX.
framework: pytorch
version: 2.7.1
released: 2025-06-04
python: "3.12"
conda:
  # For torch.compile and Triton.
  - gxx=14
  # For NCCL over InfiniBand.
  - rdma-core
wheels:
  - torch==2.7.1
  - numpy
gpu:
  cuda: "12.6"
  cudnn: 9.5.1
  min_capability: "5.0"
  max_capability: "9.0"
  min_driver: 525.60.13
