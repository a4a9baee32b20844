# For Grace Hopper and other Arm hosts under drivers before 580.
framework: jax
version: 0.12.1
released: 2026-11-18
python: "3.12"
platform: linux-aarch64
wheels:
  - jax[cuda12]==0.12.1
  - nvidia-cudnn-cu12==9.29.0.40
gpu:
  cuda: "12.9"
  cudnn: 9.29.0
  min_capability: "7.5"
  max_capability: "12.1"
  min_driver: 525.60.13
